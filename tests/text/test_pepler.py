import pytest
import torch
from torch.nn.functional import cross_entropy

from kgxai.errors import UsageError
from kgxai.text.corpus import PAD
from kgxai.text.models import pepler
from kgxai.text.models.base import Batch
from kgxai.text.models.pepler import PEPLER, PEPLERSettings
from kgxai.text.words import MAX_WORDS, words
from kgxai.workflows.models import Models
from tests.text.planted_answers import assert_learned, assert_restored
from tests.text.tiny import WORDS

hf = pytest.importorskip("transformers")


def tiny_language_model(folder, config=None, end="<end>"):
    """Save an untrained GPT-2, or the model of `config`, whose pieces are the planted words."""
    from tokenizers import ByteLevelBPETokenizer

    pieces = ByteLevelBPETokenizer()
    texts = [f" {word}" for word in [*WORDS, "The", "Honestly"]]
    pieces.train_from_iterator(
        texts, min_frequency=1, special_tokens=["<end>"], show_progress=False
    )
    tokeniser = hf.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token=end)
    tokeniser.save_pretrained(folder)
    drops = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = config or hf.GPT2Config(n_embd=32, n_layer=1, n_head=2, n_positions=64, **drops)
    config.update({"vocab_size": len(tokeniser), "bos_token_id": 0, "eos_token_id": 0})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        hf.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return tiny_language_model(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """Another kind of model, with an output layer of its own."""
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = hf.LlamaConfig(num_hidden_layers=1, initializer_range=0.5, **sizes)
    return tiny_language_model(tmp_path_factory.mktemp("llama"), config)


@pytest.fixture(params=["gpt2", "llama"])
def untrained(request, planted):
    """PEPLER, and the whole language model as the library runs it."""
    folder, corpus = (
        request.getfixturevalue(request.param),
        Models(planted, device="cpu").text.corpus,
    )
    torch.manual_seed(0)
    model = PEPLER(corpus, PEPLERSettings(base=folder)).eval()
    return model, hf.AutoModelForCausalLM.from_pretrained(folder).eval()


def test_pepler_learns_the_planted_answers_and_keeps_them_when_stored(planted, gpt2):
    rates = {"learning_rate": 0.01, "base_learning_rate": 0.01}
    settings = PEPLERSettings(
        base=gpt2, rating_hidden=16, epochs=20, patience=20, batch=64, l2=0.1, **rates
    )
    models = Models(planted, device="cpu")
    model = models.obtain("pepler", settings={"pepler": settings}).model
    assert_learned(model)
    assert_restored(planted, "pepler", model)


@pytest.mark.parametrize(("dtype", "within"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_buckets_give_the_nll_of_one_sentence_at_a_time(untrained, monkeypatch, dtype, within):
    model, plain = untrained
    monkeypatch.setattr(pepler, "quick_dtype", lambda device: dtype)
    monkeypatch.setitem(pepler._PIECES_AT_ONCE, "cpu", 17)
    batch = Batch.of(model.corpus.train, model.corpus).take(torch.arange(5, 25))
    pieces, total = model.pieces(model.corpus.train), 0
    for one in batch.split(1):
        targets = pieces[one.rows][pieces[one.rows] >= 0]
        text = plain.get_input_embeddings()(targets[None, :-1])
        logits = plain(
            inputs_embeds=torch.cat([model.prompt(one.users, one.items), text], 1)
        ).logits
        total += cross_entropy(logits[0, 2:], targets, reduction="sum").item()
    expected = total / (batch.tokens[:, 1:] != PAD).sum().item()
    assert model.nll(batch, pieces).item() == pytest.approx(expected, rel=within)


@torch.no_grad()
def test_cached_decoding_writes_what_rereading_each_sentence_does(untrained):
    model, plain = untrained
    users, items = torch.arange(4), torch.arange(4)
    for prompt, found in zip(model.prompt(users, items), model.write(users, items), strict=True):
        pieces, said = [], ()
        while len(pieces) < pepler.MAX_PIECES and model.end not in pieces:
            text = plain.get_input_embeddings()(torch.tensor(pieces, dtype=torch.long))
            logits = plain(inputs_embeds=torch.cat([prompt, text])[None]).logits[0, -1]
            logits[model.end] -= 0 if said else torch.inf
            pieces.append(int(logits.argmax()))
            said = words(model.tokeniser.decode(pieces, skip_special_tokens=True))
        assert found == said[:MAX_WORDS]


def test_sequential_tuning_first_leaves_the_language_model_as_it_is(planted, gpt2, monkeypatch):
    corpus = Models(planted, device="cpu").text.corpus
    model = PEPLER(corpus, PEPLERSettings(base=gpt2, sequential=True, epochs=1, rating_hidden=8))
    before, changed, run = model.body.wte.weight.clone(), [], pepler.run_epochs

    def watched(*arguments):
        training = run(*arguments)
        changed.append(not torch.equal(before, model.body.wte.weight))
        return training

    monkeypatch.setattr(pepler, "run_epochs", watched)
    assert model.fit().epochs == 2
    assert changed == [False, True]


def test_a_model_that_cannot_end_a_text_is_refused(planted, tmp_path):
    settings = PEPLERSettings(base=tiny_language_model(tmp_path / "endless", end=None))
    with pytest.raises(UsageError, match=r"causal language model.*--set base=NAME"):
        PEPLER(Models(planted, device="cpu").text.corpus, settings)
