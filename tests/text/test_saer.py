import math

import pytest
import torch

from kgxai.graphs.hashing import hash32
from kgxai.text.corpus import EOS, PAD, UNK
from kgxai.text.models import saer_search
from kgxai.text.models.saer import SAER, Rivals, SAERSettings
from kgxai.text.models.saer_networks import Outlook
from kgxai.text.models.saer_search import Search, draw
from kgxai.workflows.models import Models

PAIRS = torch.arange(12), torch.arange(12) % 5


@pytest.fixture
def untrained(planted):
    """It has no favourite sentence, and looks ahead at every word."""
    settings = SAERSettings(dim=8, hidden=8, search_gate=0, rollouts=2)
    corpus = Models(planted, device="cpu").text.corpus
    torch.manual_seed(0)
    return SAER(corpus, settings).eval()


def test_the_copy_gate_mixes_the_vocabulary_with_the_items_features():
    words, features = torch.tensor([[0.1, 0.2, 0.3, 0.4]]), torch.tensor([[0.75, 0.25]])
    outlook = Outlook(words.log(), features.log(), torch.zeros(1), torch.tensor([0.2]))
    feature_words, expected = torch.tensor([3, 1]), [0.08, 0.16 + 0.05, 0.24, 0.32 + 0.15]
    assert outlook.mixture(feature_words)[0].tolist() == pytest.approx(expected)
    for word, chance in enumerate(expected):
        nll = outlook.nll(feature_words, torch.tensor([word]))
        assert nll.item() == pytest.approx(-math.log(chance))


def test_only_the_items_own_features_are_copied(untrained):
    hidden, context = untrained._begin(*PAIRS)
    chances = untrained.generator.outlook(hidden, context).features.softmax(1)
    assert context.held.sum(1).tolist() == [1] * 12
    assert torch.equal(chances, context.held.float())


def test_words_are_drawn_from_the_five_likeliest_in_proportion():
    chances = torch.tensor([[0.04, 0.4, 0.1, 0.06, 0.2, 0.1, 0.1]])
    shares = draw(chances, hash32(0, torch.arange(9000))[None])[0].bincount(minlength=7) / 9000
    assert shares.tolist() == pytest.approx([0, 4 / 9, 1 / 9, 0, 2 / 9, 1 / 9, 1 / 9], abs=0.02)


def test_a_sampled_sentence_depends_on_its_pair_alone(untrained, monkeypatch):
    together = untrained.write(*PAIRS)
    assert len(set(together)) > 6
    assert together != untrained.write_greedily(*PAIRS)
    monkeypatch.setattr(saer_search, "_CELLS", {"cpu": 300})
    some = torch.tensor([7, 2, 9])
    assert untrained.write(*(t[some] for t in PAIRS)) == [together[n] for n in some]


def test_roll_outs_steer_a_sentence_toward_the_predicted_rating(untrained):
    def regressor(tokens):
        """The longer a sentence, the higher its rating."""
        return (tokens > UNK).sum(1).float()

    def mean_length(rating):
        hidden, context = untrained._begin(*PAIRS)
        search = Search(untrained.generator, regressor, context, torch.full((12,), rating), 0, 3)
        return regressor(search.run(hidden, torch.arange(12))).mean().item()

    assert mean_length(3.0) <= 3
    assert mean_length(9.0) > 5


def test_the_regressors_gradient_reaches_the_generator_through_sampled_words(untrained):
    tokens, one_hot = untrained.generator.sample(*untrained._begin(*PAIRS))
    assert torch.equal(tokens[:, 1:] == PAD, (tokens == EOS).cumsum(1)[:, :-1] > 0)
    rated = untrained.regressor(tokens, one_hot)
    assert torch.allclose(rated, untrained.regressor(tokens), atol=1e-5)
    rated.sum().backward()
    assert untrained.generator.output.weight.grad.any()
    assert all(weight.grad is None for weight in untrained.rater.parameters())


def test_a_rating_is_ranked_against_each_of_the_same_users():
    users, rows = torch.tensor([3, 0, 3, 1, 0, 3]), torch.arange(6).repeat(200)
    found = set(zip(rows.tolist(), Rivals(users).draw(rows).tolist(), strict=True))
    assert found == {(a, b) for a in range(6) for b in range(6) if users[a] == users[b]}
