import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from kgxai.text.corpus import WordList
from kgxai.text.models.features import Features
from kgxai.text.models.nete import FusedGRU
from kgxai.text.models.parts import SigmoidRater
from kgxai.text.records import Reason, Records
from kgxai.workflows.experiments.tuning import candidates
from kgxai.workflows.models import Models
from kgxai.workflows.registry import entry_of
from tests.text.planted_answers import assert_learned, assert_restored
from tests.text.tiny import planted_tables, planted_workspace

SMALL = {"dim": 16, "hidden": 32, "batch": 64, "learning_rate": 0.02, "dropout": 0, "l2": 0.1}
STAGED = {**SMALL, "text_l2": 0.01}
QUICK = {
    "nrt": {**SMALL, "rating_learning_rate": 0.005, "epochs": 12},
    "nete": {**STAGED, "epochs": 12, "rating_learning_rate": 0.005},
    "saer": {**STAGED, "epochs": 12, "rating_learning_rate": 0.005, "rating_dropout": 0},
}


def trained(workspace, name, **changes):
    settings = entry_of(name).settings_class(**{**QUICK[name], **changes})
    return Models(workspace, device="cpu").obtain(name, settings={name: settings})


@pytest.mark.parametrize("name", QUICK)
def test_a_baseline_learns_the_planted_answers_and_keeps_them_when_stored(planted, name):
    ready = trained(planted, name)
    assert ready.record.training.metric == "validation -(NLL + MSE)"
    assert_learned(ready.model)
    assert_restored(planted, name, ready.model)


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """Ratings of 0 and 1, and so few sentences that most batches have none."""
    tables = planted_tables(users=8, items=8, each=5)
    tables["interactions"]["rating"] = (tables["interactions"]["rating"] > 3) * 1.0
    first = tables["interactions"]["timestamp"].nsmallest(4).index
    tables["aspects"] = tables["aspects"].loc[first]
    return planted_workspace(tmp_path_factory.mktemp("sparse"), tables)


@pytest.mark.parametrize("name", QUICK)
def test_a_baseline_copes_with_few_sentences_and_another_scale(sparse, name):
    model = trained(sparse, name, epochs=1, batch=4, learning_rate=0.001).model
    users, items = model.corpus.train.users, model.corpus.train.items
    assert abs(model.rate(users, items).mean() - 0.5) < 0.5
    assert all(model.write(users, items))


@pytest.mark.parametrize("name", QUICK)
def test_without_validation_rows_a_baseline_trains_and_has_no_score(sparse, name):
    corpus = Models(sparse, device="cpu").text.corpus
    nobody = corpus.train.users[:0]
    corpus.valid = Records(nobody, nobody, nobody.float(), [], {})
    settings = entry_of(name).settings_class(**{**QUICK[name], "epochs": 1})
    assert entry_of(name).model_class(None)(corpus, settings).fit().best is None


@pytest.mark.parametrize("name", ["nrt", "nete", "saer", "pepler", "rgcl"])
def test_tuning_has_eight_settings_to_try(name):
    assert len(candidates(name, {}, None, 8)) == 8


def test_a_deep_rater_starts_at_the_mean_and_still_hears_its_input(planted):
    corpus = Models(planted, device="cpu").text.corpus
    torch.manual_seed(0)
    rater = SigmoidRater(corpus, 32, 32, 5)
    assert rater(torch.zeros(1, 32)).item() == pytest.approx(corpus.train.ratings.mean().item())
    assert rater(0.1 * torch.randn(100, 32)).std() > 0.02


@pytest.fixture
def features():
    """Users 0 and 1 name price and strap, 2 to 4 sound, 5 price, and 6 nothing.

    Item 0 has sound twice and strap once, item 1 price twice and sound once, and item 2 none.
    """
    said = [(0, 1, "price"), (0, 0, "strap"), (1, 1, "price"), (1, 3, "strap"), (2, 0, "sound")]
    said += [(3, 0, "sound"), (4, 1, "sound"), (4, 3, "sound"), (5, 3, "price")]
    users, items, named = zip(*said, strict=True)
    reasons = [Reason((word,), (word,)) for word in named]
    corpus = SimpleNamespace(
        train=Records(torch.tensor(users), torch.tensor(items), torch.ones(9), reasons, {}),
        graph=SimpleNamespace(num_users=7, num_items=4, device="cpu"),
        vocabulary=WordList([named]),
    )
    return Features(corpus), corpus.vocabulary


def test_pmi_counts_the_users_who_name_both_features_plus_one(features):
    table, vocabulary = features
    columns = [
        table.words.tolist().index(vocabulary.number(w)) for w in ("price", "strap", "sound")
    ]
    # The rows are price (4, 3, 1), strap (3, 3, 1) and sound (1, 1, 4): margins 8, 7, 6 of 21.
    price = [math.log(4 * 21 / 64), math.log(3 * 21 / 56), math.log(21 / 48)]
    strap = [math.log(3 * 21 / 56), math.log(3 * 21 / 49), math.log(21 / 42)]
    found = table.pmi_sums(np.array([5, 0]))[:, columns]
    assert found == pytest.approx(np.array([price, np.add(price, strap)]))


def test_the_predicted_feature_is_the_items_own_that_best_suits_the_user(features):
    table, vocabulary = features
    cases = {(5, 0): "strap", (2, 1): "sound", (6, 1): "price", (6, 0): "sound", (5, 2): "sound"}
    found = table.predict(*torch.tensor(list(cases)).T)
    assert [vocabulary.words[number] for number in found] == list(cases.values())
    assert table.held_by(torch.tensor([2, 0, 3, 0])).sum(1).tolist() == [0, 2, 3, 2]


def test_a_record_cannot_copy_a_feature_that_it_alone_names(features):
    table, _ = features
    strap, sound = 1, 4  # two of the records on item 0
    assert table.held_by(torch.tensor([0, 0]), torch.tensor([strap, sound])).sum(1).tolist() == [
        1,
        2,
    ]


def test_an_undecided_gate_gives_the_mean_of_the_two_cells():
    cell, (word, feature, hidden) = FusedGRU(4, 4), torch.randn(3, 2, 4)
    torch.nn.init.zeros_(cell.gate.weight)
    both = cell.of_words(word, hidden) + cell.of_features(feature, hidden)
    assert torch.allclose(cell(word, feature, hidden), both / 2)


@pytest.mark.parametrize("name", ["nete", "saer"])
def test_held_out_features_and_sentiments_reach_no_model(planted, name):
    answers = []
    for blind in (False, True):
        corpus = Models(planted, device="cpu").text.corpus
        if blind:
            corpus.valid.reasons[:] = [Reason(sentence) for sentence in corpus.valid.sentences]
        torch.manual_seed(0)
        settings = entry_of(name).settings_class(**{**QUICK[name], "epochs": 1, "batch": 256})
        model = entry_of(name).model_class(None)(corpus, settings)
        answers.append((model.fit().best, model.write(corpus.valid.users, corpus.valid.items)))
    assert answers[0] == answers[1]
