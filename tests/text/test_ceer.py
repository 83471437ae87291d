"""CEER and PETER, their Transformer, and the records that they learn from."""

import pandas as pd
import pytest
import torch

import kgxai
from kgxai.errors import UsageError
from kgxai.text.concepts.table import Concepts
from kgxai.text.corpus import BOS, EOS, PAD, UNK, WordList
from kgxai.text.models.base import Batch
from kgxai.text.models.ceer import CEER, CEERSettings
from kgxai.text.models.concept_tasks import ConceptTasks
from kgxai.text.models.floors import BiasedMeanSettings, fit_biases
from kgxai.text.models.profiles import Biases, Profiles
from kgxai.text.models.transformer import Transformer, TransformerSettings
from kgxai.text.records import Reason, records_of
from kgxai.text.words import MAX_WORDS, words
from tests.text.tiny import CONCEPTS, QUICK, planted_tables, planted_workspace, sentence_of, sign_of


def corpus_of(workspace):
    return kgxai.Models(workspace, device="cpu").text.corpus


def tasks_of(**known):
    vocabulary = WordList([(*known, "the")] * 2)
    rows = [(concept, word, level) for word, (concept, level) in known.items()]
    table = pd.DataFrame(rows, columns=["concept", "word", "level"])
    return ConceptTasks(Concepts(table), vocabulary), vocabulary


@pytest.mark.parametrize(
    ("name", "settings"),
    [("peter", {"rating": 1}), ("ceer", {"l2": 1}), ("ceer", {"variant": "p", "biases": False})],
)
def test_the_planted_sentences_and_ratings_are_learned_and_stored(planted, name, settings):
    kgxai.concepts(source=CONCEPTS, workspace=planted)
    kgxai.train(name, workspace=planted, settings=QUICK | settings)
    models = kgxai.Models(planted)
    model, test = models.teacher(name), records_of(models.dataset, "test")
    users, items = (
        models.graph.ids[k].ids[r.tolist()] for k, r in [("user", test.users), ("item", test.items)]
    )

    written = [" ".join(sentence) for sentence in model.write(test.users, test.items)]
    assert sum(map(str.__eq__, written, map(sentence_of, users, items))) >= 0.9 * len(test)
    expected = [3.5 + 1.5 * sign_of(item) for item in items]
    assert model.rate(test.users, test.items).tolist() == pytest.approx(expected, abs=0.6)


@pytest.mark.parametrize(
    ("variant", "added"),
    [
        ("p", set()),
        ("c", {"matching"}),
        ("cw", {"matching", "substitution"}),
        ("full", {"matching", "substitution", "preference"}),
    ],
)
def test_each_ablation_has_its_own_losses(planted, variant, added):
    corpus = corpus_of(planted)
    model = CEER(corpus, CEERSettings(variant=variant), Concepts(CONCEPTS))
    batch = Batch.of(corpus.train, corpus)
    losses = model.losses(batch)
    assert set(losses) == {"rating", "penalty", "text"} | added
    assert all(loss > 0 for loss in losses.values())
    assert model.prompt(batch.users, batch.items)[0].shape[1] == 2 + (variant == "full")


def test_the_preference_loss_of_a_worked_example():
    tasks, vocabulary = tasks_of(cheap=("A", 0.9), cost=("A", 0.3), tone=("B", 0.6))
    tokens = vocabulary.encode([("cheap", "the", "tone", "cost"), ("the",)])
    # w = (2/3, 1/3) against (1/2, 1/2); the second sentence has no concept, and does not count.
    assert tasks.preference_loss(tokens, torch.zeros(2, 2)).item() == pytest.approx(0.056633, 1e-4)


def test_the_matching_loss_is_the_mean_over_words_that_have_a_concept():
    tasks, vocabulary = tasks_of(cheap=("A", 1), tone=("B", 1))
    words, concepts = torch.nn.Embedding(len(vocabulary), 3), torch.randn(2, 3)
    tokens = vocabulary.encode([("cheap", "the", "tone", "cheap")])
    plain = torch.nn.functional.cross_entropy(
        words(tokens[0, [1, 3, 4]]) @ concepts.T, torch.tensor([0, 1, 0])
    )
    torch.testing.assert_close(tasks.matching_loss(tokens, words, concepts), plain)


def test_a_substitute_is_any_other_word_of_the_concept():
    tasks, vocabulary = tasks_of(cheap=("A", 1), cost=("A", 1), bucks=("A", 1), tone=("B", 1))
    tokens = torch.tensor([*map(vocabulary.number, ["cost", "tone", "the"]), EOS])
    drawn = tasks.substitutes(tokens.repeat(100, 1))
    assert {vocabulary.words[n] for n in drawn[:, 0]} == {"cheap", "bucks"}
    assert (drawn[:, 1:] == PAD).all()


@pytest.mark.parametrize("peek", [False, True])
def test_cached_decoding_equals_running_each_prefix_again(planted, peek):
    torch.manual_seed(0)
    model = Transformer(corpus_of(planted), TransformerSettings(), peek).eval()
    model.output.weight.data *= 5
    prompts = torch.randn(12, 3, 64)
    found = model.continue_from(prompts)
    assert len({int((row != PAD).sum()) for row in found}) > 1  # so rows leave the batch
    for prompt, row in zip(prompts, found, strict=True):
        tokens = [BOS]
        while tokens[-1] != EOS and len(tokens) <= MAX_WORDS:
            logits = model.output(model(prompt[None], torch.tensor([tokens]))[0, -1])
            logits[[PAD, BOS, UNK, *[EOS] * (len(tokens) == 1)]] = -torch.inf
            tokens.append(int(logits.argmax()))
        assert row[row != PAD].tolist() == tokens[1:]


@pytest.mark.parametrize("peek", [False, True])
def test_only_peters_user_sees_ahead(planted, peek):
    model = Transformer(corpus_of(planted), TransformerSettings(), peek).eval()
    prompt, tokens = torch.randn(1, 2, 64), torch.tensor([[BOS, 5, 6]])
    before = model(prompt, tokens)
    assert torch.allclose(model(prompt, torch.tensor([[BOS, 5, 7]]))[0, :4], before[0, :4])
    prompt[0, 1] += torch.randn(64)
    assert torch.allclose(model(prompt, tokens)[0, 0], before[0, 0]) != peek


def test_a_training_pairs_profile_holds_nothing_of_its_own_review(planted):
    corpus = corpus_of(planted)
    pair = corpus.train.users[:1], corpus.train.items[:1]
    # All its item's reviews but the first are silent, and the first has a concept of its own.
    others = (corpus.train.items == pair[1]).tolist()
    corpus.reviews = ["sound", *("" if same else "price" for same in others[1:])]
    profiles = Profiles(corpus, Concepts(CONCEPTS), 4, 0)
    assert profiles.of(*pair)[1].abs().max() < 1e-6
    stranger = next(u for u in range(60) if u not in corpus.train.users[others])
    assert profiles.of(torch.tensor([stranger]), pair[1])[1].max() > 0.3


def test_a_training_pairs_biases_are_near_those_fitted_without_it(planted):
    corpus = corpus_of(planted)
    train = corpus.train
    pair, mean = (train.users[:1], train.items[:1]), train.ratings.mean()
    train.ratings[0] = 7 - train.ratings[0]  # an outlier, which pulls its own fit
    found = Biases(corpus).of(*pair) + mean
    with_it = sum(
        b[row] for b, row in zip(fit_biases(corpus, BiasedMeanSettings()), pair, strict=True)
    )
    corpus.train = type(train)(train.users[1:], train.items[1:], train.ratings[1:], [], {})
    without = sum(
        b[row] for b, row in zip(fit_biases(corpus, BiasedMeanSettings()), pair, strict=True)
    )
    assert abs(found - without) < 0.1 * abs(with_it - without)


def test_test_reviews_and_ratings_change_no_model(tmp_path):
    tables = planted_tables()
    first = planted_workspace(tmp_path / "first", tables)
    late = tables["interactions"]["timestamp"] >= 540
    tables["interactions"].loc[late, "rating"] = 1
    tables["aspects"].loc[late, ["aspect", "sentence"]] = "zebra", "The zebra is a zebra."
    second, marks = planted_workspace(tmp_path / "second", tables), set()
    for workspace in (first, second):
        kgxai.concepts(source=CONCEPTS, workspace=workspace)
        marks.add(kgxai.train("ceer", workspace=workspace, settings={"epochs": 2}).fingerprint)
    assert len(marks) == 1
    assert records_of(kgxai.Models(second).dataset, "test").features == [("zebra",)] * 60


def test_ceer_is_trained_again_when_the_concepts_or_the_sentences_change(planted):
    def reused():
        return kgxai.train("ceer", workspace=planted).reused

    kgxai.concepts(source=CONCEPTS, workspace=planted)
    kgxai.train("ceer", workspace=planted, settings={"epochs": 1})
    assert reused()
    kgxai.concepts(source=CONCEPTS[1:], workspace=planted)
    assert not reused()
    tables = planted_tables()
    valid = tables["interactions"]["timestamp"].between(480, 539)
    tables["aspects"].loc[valid, "sentence"] += " Truly."
    planted_workspace(planted, tables)
    assert not reused()


def test_a_record_takes_the_first_sentence_that_names_an_aspect(tmp_path, parser):
    texts = [
        "It is well built. The strings are awful. The price is great.",
        "<p>The price is great &amp; the strings are good!</p>",
        "Las cuerdas son muy buenas y el precio es bueno",
        "",
        f"{'I play it. ' * 2000}The price is great.",
        "I hate the strings. The zipper is great.",
    ]
    rows = pd.DataFrame({"user": [*"abcdea"], "item": [*"xxxxyy"], "rating": 4, "text": texts})
    rows["split"] = [*["train"] * 5, "test"]
    kgxai.build_graph(rows, workspace=tmp_path, settings={"valid": 0, "extractor.min_reviews": 1})
    dataset = kgxai.Models(tmp_path).dataset
    assert records_of(dataset, "train").reasons == [
        Reason(("the", "strings", "are", "awful"), ("strings",), -1),
        Reason(words("the price is great the strings are good"), ("price", "strings"), 1),
        Reason(),
        Reason(),
        Reason(("the", "price", "is", "great"), ("price",), 1),
    ]
    assert records_of(dataset, "test").features == [("strings",)]
    assert "zipper" not in set(dataset.texts["sentences"]["aspect"])


@pytest.mark.parametrize(
    ("table", "column", "cause"),
    [("interactions", "rating", "learn from ratings"), ("aspects", "sentence", "sentences of")],
)
def test_data_that_lacks_what_a_writer_needs_is_refused(tmp_path, table, column, cause):
    tables = planted_tables()
    del tables[table][column]
    with pytest.raises(UsageError, match=cause):
        kgxai.train("ceer", workspace=planted_workspace(tmp_path, tables))


@pytest.mark.parametrize("name", ["ceer", "peter", "nrt", "nete", "biased-mean"])
def test_the_scale_of_the_ratings_changes_no_loss(tmp_path, name):
    tables, losses = planted_tables(), []
    for factor in (1, 16):
        tables["interactions"]["rating"] *= factor
        workspace = planted_workspace(tmp_path / str(factor), tables)
        kgxai.concepts(source=CONCEPTS, workspace=workspace)
        settings = {} if name == "biased-mean" else {"epochs": 1}
        losses.append(kgxai.train(name, workspace=workspace, settings=settings).training.best)
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_later_review_of_a_validation_pair_is_not_its_reference(tmp_path):
    tables = planted_tables()
    rows = tables["interactions"]
    said = tables["aspects"].assign(timestamp=rows["timestamp"])
    late = said[rows["timestamp"] == 500].assign(
        timestamp=599, sentence="A zebra's price.", aspect="price"
    )
    tables["aspects"] = pd.concat([said, late])
    valid = corpus_of(planted_workspace(tmp_path, tables)).valid
    assert all(sentence[-2] == "is" for sentence in valid.sentences)


def test_without_validation_rows_a_part_of_training_stops_it(tmp_path):
    kgxai.build_graph(planted_tables(), workspace=tmp_path, settings={"valid": 0, "test": 0})
    corpus = corpus_of(tmp_path)
    train, valid = (
        {*zip(r.users.tolist(), r.items.tolist(), strict=True)}
        for r in (corpus.train, corpus.valid)
    )
    assert (len(train | valid), len(train & valid)) == (600, 0)
    assert 30 < len(valid) < 80
    assert set(zip(corpus.judgements["user"], corpus.judgements["item"], strict=True)) == train
    assert kgxai.train("peter", workspace=tmp_path, settings={"epochs": 1}).training.best < 0
