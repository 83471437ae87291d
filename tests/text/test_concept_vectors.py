import shutil

import pytest
import torch

import kgxai
from kgxai.text.concepts import vectors
from kgxai.text.concepts.encoder import MOST_PIECES, Encoder
from kgxai.text.concepts.vectors import review_vectors, usable, word_vectors
from kgxai.text.pretrained import load_pretrained
from kgxai.text.reading import EMPTY, FOREIGN
from tests.text.tiny import WORDS, planted_tables, planted_workspace, tiny_bert

CPU = torch.device("cpu")
TEXTS = ["The price is great.", "Sound", "honestly, the strap is awful", "the battery", "price"]


@pytest.fixture(autouse=True)
def small_exact_shards(monkeypatch):
    monkeypatch.setattr(vectors, "SHARD", 2)
    monkeypatch.setattr("kgxai.text.concepts.encoder.quick_dtype", lambda device: torch.float32)


@pytest.fixture
def encoded(monkeypatch):
    """The texts that went through the model."""
    seen, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda e, texts: seen.extend(texts) or encode(e, texts))
    return seen


def test_a_word_is_the_mean_of_its_pieces_whatever_shares_its_batch(tmp_path):
    folder = tiny_bert(tmp_path, [*WORDS, "##s", "well", "-", "made"])
    text = "The straps, well-made."
    tokeniser, model = load_pretrained("AutoModel", folder, "encoder")
    layers = model(**tokeniser(text, return_tensors="pt"), output_hidden_states=True).hidden_states
    last = layers[-1][0]  # [CLS] the strap ##s , well - made . [SEP]

    found = Encoder(folder, CPU).encode([text, "the " * 30])[0]

    assert found.words == ["the", "straps", "well-made"]
    wanted = torch.stack([last[1], last[2:4].mean(0), last[5:8].mean(0)])
    assert torch.allclose(found.vectors.float(), wanted, atol=5e-3)
    assert torch.allclose(found.mean, (last + layers[-2][0]).mean(0) / 2, atol=1e-5)


def test_a_long_review_is_cut_and_a_letter_that_grows_in_lower_case_shifts_nothing(encoder):
    model = Encoder(encoder, CPU)
    long, dotted, plain = model.encode(["price " * 1000, "İİİİİİ price", "i̇i̇i̇i̇i̇i̇ price"])
    assert (len(long.words), long.cut) == (MOST_PIECES - 2, True)
    assert dotted.words[-1] == "price"
    assert not dotted.cut
    assert torch.allclose(dotted.vectors, plain.vectors, atol=5e-3)


def test_markup_is_removed_and_unusable_reviews_are_counted():
    reviews = ["", "<br/> 5", "La funda es muy buena", "It&#39;s <b>good</b>", "很好的产品"]
    assert usable(reviews) == ([3], ["It's good"], {FOREIGN: 2, EMPTY: 2})


def test_only_a_sample_depends_on_the_seed():
    reviews = [f"review number {n}" for n in range(50)]
    assert usable(reviews, 50, seed=0) == usable(reviews, 50, seed=1) == usable(reviews)
    assert usable(reviews, 10, seed=0) == usable(reviews, 10, seed=0) != usable(reviews, 10, seed=1)
    assert len(usable(reviews, 10).rows) == 10


def test_one_pass_serves_words_and_reviews(encoder, tmp_path, encoded):
    model = Encoder(encoder, CPU)
    assert review_vectors(model, TEXTS, tmp_path).shape == (5, 32)
    found = word_vectors(model, TEXTS, tmp_path)
    assert [found.words[n] for n in found.numbers[2]] == ["honestly", "the", "strap", "is", "awful"]
    assert dict(zip(found.words, found.review_counts().tolist(), strict=True))["the"] == 3
    assert encoded == TEXTS


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-9], lambda b: b"", lambda b: b[:-200] + bytes([b[-200] ^ 1]) + b[-199:], None],
    ids=["cut short", "empty", "one bit", "missing"],
)
def test_only_a_damaged_shard_is_made_again(encoder, tmp_path, encoded, damage):
    model = Encoder(encoder, CPU)
    before = torch.cat(word_vectors(model, TEXTS[:4], tmp_path).reviews)
    file = min(tmp_path.glob("*.words.*"))
    file.write_bytes(damage(file.read_bytes())) if damage else file.rename(tmp_path / "incoming")
    encoded.clear()
    assert torch.cat(word_vectors(model, TEXTS[:4], tmp_path).reviews).equal(before)
    assert len(encoded) == 2


def test_the_cache_follows_the_weights_and_not_the_folder(encoder, tmp_path, encoded):
    folder = shutil.copytree(encoder, tmp_path / "moved")
    for name in (encoder, str(folder)):
        word_vectors(Encoder(name, CPU), TEXTS, tmp_path)
    assert encoded == TEXTS

    model = load_pretrained("AutoModel", encoder, "encoder")[1]
    model.embeddings.word_embeddings.weight.data[5, 0] += 1
    model.save_pretrained(folder)
    word_vectors(Encoder(str(folder), CPU), TEXTS, tmp_path)
    assert encoded == TEXTS * 2


def test_a_folder_without_a_tokeniser_is_refused(encoder, tmp_path):
    shutil.copytree(encoder, tmp_path / "bare", ignore=shutil.ignore_patterns("tok*", "vocab*"))
    with pytest.raises(kgxai.KgxaiError, match="--set encoder="):
        Encoder(str(tmp_path / "bare"), CPU)


def test_each_record_gets_the_vector_of_its_own_review_or_zero(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "SHARD", 64)
    tables = planted_tables(users=20)
    tables["aspects"] = tables["aspects"].query("user != 'u00'")
    text = kgxai.Models(planted_workspace(tmp_path / "w", tables), device="cpu").text
    found, reviews = text.review_vectors(encoder), text.corpus.reviews
    assert found.any(1).tolist() == list(map(bool, reviews))
    wanted = torch.stack([e.mean for e in Encoder(encoder, CPU).encode(reviews[-9:])])
    assert torch.allclose(found[-9:], wanted, atol=1e-5)
