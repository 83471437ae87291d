import os

import numpy as np
import pytest
import torch

from kgxai.core.runtime import seeded
from kgxai.text.concepts.encoder import DEFAULT_ENCODER, Encoder
from kgxai.text.concepts.levels import Bottlenecks, Trial, best_trial, bottleneck, vae_levels
from kgxai.text.concepts.vectors import word_vectors
from tests.text.tiny import tiny_bert

CPU = torch.device("cpu")
OTHERS = """the and it is very great awful guitar string price sound case box red small old music
cable light week house broken love room paper road water green"""


def ranking(encoder, cache, seed, scale=(1, 5), reviews=300, steps=250, share=0.5):
    """Reviews are random words, and those with `table` have the higher rating."""
    rng = np.random.default_rng(seed)
    texts = rng.choice(OTHERS.split(), (reviews, 8))
    high = rng.random(reviews) < share
    texts[high, rng.integers(8, size=high.sum())] = "table"
    found = word_vectors(encoder, [" ".join(text) for text in texts], cache)
    with seeded(seed, CPU):
        trial = bottleneck(found, torch.tensor(scale)[1 * high] * 1.0, steps, CPU)
    return [found.words[n] for n in trial.levels.argsort(descending=True)], trial


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return Encoder(tiny_bert(tmp_path_factory.mktemp("bert"), [*OTHERS.split(), "table"]), CPU)


@pytest.mark.parametrize(
    ("seed", "scale", "share"), [(0, (1, 5), 0.5), (1, (0, 1), 0.5), (2, (100, 0), 0.1)]
)
def test_the_word_that_sets_the_rating_ranks_first(tiny, tmp_path, seed, scale, share):
    words, trial = ranking(tiny, tmp_path, seed, scale, share=share)
    assert words[0] == "table"
    assert trial.explained > 0.5


@pytest.mark.skipif(os.environ.get("KGXAI_PRETRAINED") != "1", reason="set KGXAI_PRETRAINED=1")
def test_it_also_ranks_first_with_real_bert(tmp_path):
    assert ranking(Encoder(DEFAULT_ENCODER, CPU), tmp_path, seed=0)[0][0] == "table"


def test_one_draw_for_a_review_is_like_one_for_each_word():
    torch.manual_seed(0)
    model, words = Bottlenecks(2), torch.tensor([[2.0, 0], [0, 4], [-1, 1]])
    torch.nn.init.normal_(model.gate.weight)
    model.heads = torch.nn.ModuleList([torch.nn.Identity()])
    with torch.no_grad():
        drawn, leak = model(words.repeat(20_000, 1), torch.full((20_000,), 3))
        sigma = model.sigma(words)
    plain = ((1 - sigma[:, :1]) * words + sigma[:, :1] * torch.randn(20_000, 3, 2)).mean(1)
    assert torch.allclose(drawn.mean(0), plain.mean(0), atol=0.02)
    assert torch.allclose(drawn.std(0), plain.std(0), atol=0.02)
    assert torch.allclose(leak[0], -sigma.log().mean(0))


def test_the_strongest_bottleneck_that_tells_the_rating_is_chosen():
    def chosen(*trials):
        best = best_trial([Trial(tau, told, torch.tensor(levels)) for tau, told, levels in trials])
        return best and best.tau

    assert chosen((0.01, 0.5, [0.2, 0.9]), (0.1, 0.48, [0.1, 0.8]), (1, 0.2, [0.0, 0.5])) == 0.1
    assert chosen((0.01, 0.9, [0.99, 1.0]), (0.1, 0.3, [0.1, 0.8]), (1, 0.3, [0.0, 0.01])) == 0.1
    assert chosen((0.01, -0.1, [0.2, 0.9]), (1, 0.1, [0.0, 0.01])) is None


def test_the_vae_spreads_levels_from_0_to_1(tiny, tmp_path):
    found = word_vectors(tiny, [OTHERS], tmp_path)
    with seeded(0, CPU):
        levels = vae_levels(found, 20, CPU)
    assert (len(levels), levels.min(), levels.max()) == (len(found.words), 0, 1)
