"""The adapters against the real libraries."""

import cornac
import implicit
import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.sparse import csr_matrix

import kgxai
from kgxai.adapters import TrainingData, from_implicit
from kgxai.adapters.bpr import BPRFoldIn
from kgxai.core.protocols import Maskable
from kgxai.core.ranking import top_items
from kgxai.errors import UsageError
from kgxai.graphs import ITEM
from kgxai.testing import check_teacher

pytestmark = pytest.mark.filterwarnings("ignore:::implicit")

IMPLICIT = {
    "als": lambda: implicit.als.AlternatingLeastSquares(16, 1.0, 5.0, random_state=0),
    "bpr": lambda: implicit.bpr.BayesianPersonalizedRanking(
        16, 0.05, iterations=200, num_threads=1, random_state=0
    ),
    "knn": lambda: implicit.nearest_neighbours.BM25Recommender(30),
}
USERS = torch.arange(0, 300, 20)


@pytest.fixture
def opened(copied):
    return kgxai.Models(copied, device="cpu")


@pytest.fixture
def shuffled(opened):
    """The training data with weights, and in an order of its own."""
    data, random = TrainingData.of(opened.graph), np.random.default_rng(0)
    users, items = random.permutation(300), random.permutation(400)
    matrix = csr_matrix(data.interactions[users][:, items])
    matrix.data = random.integers(1, 4, matrix.nnz).astype("float32")
    return matrix, [data.user_ids[n] for n in users], [data.item_ids[n] for n in items]


def fitted(name, matrix):
    model = IMPLICIT[name]()
    model.fit(matrix, show_progress=False)
    return model


def best(opened, scores):
    rows = top_items(scores, opened.dataset.seen(USERS, "valid"), 5)
    return scores.gather(1, rows), [
        opened.graph.ids[ITEM].ids[row].tolist() for row in rows.numpy()
    ]


@pytest.mark.parametrize("name", IMPLICIT)
def test_an_implicit_model_recommends_what_the_library_does(opened, shuffled, name):
    matrix, user_ids, item_ids = shuffled
    model = fitted(name, matrix)
    wrapped = from_implicit(model, matrix, user_ids, item_ids)
    scores, lists = best(opened, opened.teacher(wrapped).score(USERS))
    for user, ours, listed in zip(
        opened.graph.ids["user"].ids[USERS.numpy()], scores, lists, strict=True
    ):
        row = user_ids.index(user)
        items, theirs = model.recommend(row, matrix[row], N=5)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
        assert listed[0] == item_ids[items[0]] or theirs[0] == pytest.approx(theirs[1])
    check_teacher(wrapped, opened.workspace.path)


@pytest.mark.parametrize("name", ["als", "knn"])
def test_a_mask_changes_a_score_as_the_librarys_own_fold_in_does(opened, shuffled, name):
    matrix, user_ids, item_ids = shuffled
    model, graph = fitted(name, matrix), opened.graph
    teacher = opened.teacher(from_implicit(model, matrix, user_ids, item_ids))
    whole = matrix[0]
    less = whole.copy()
    less.data[0] = 0
    less.eliminate_zeros()
    before, after = (
        dict(zip(*model.recommend(0, row, 400, recalculate_user=True), strict=True))
        for row in (whole, less)
    )
    item = max((n for n in before if before[n] > 0), key=lambda n: before[n] - after.get(n, 0))
    user, (target, removed) = (
        graph.ids["user"].find(user_ids[:1]),
        graph.ids[ITEM].find([item_ids[item], item_ids[whole.indices[0]]]),
    )
    change = teacher.score_change(user, target[None], (removed + graph.start[ITEM]).view(1, 1, 1))
    assert change.item() == pytest.approx(after.get(item, 0) - before[item], rel=1e-3)


def test_bprs_fold_in_ranks_much_like_its_own_user_vectors(opened, shuffled):
    matrix = shuffled[0]
    wrapped = from_implicit(fitted("bpr", matrix), *shuffled)
    own, folded = wrapped.score(torch.arange(300)), wrapped.score_histories(matrix)
    assert np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(own, folded, strict=True)]) > 0.9


def test_bprs_fold_in_is_the_minimum_of_its_loss():
    random = np.random.default_rng(0)
    items, biases, draws = random.normal(size=(9, 3)), random.normal(size=9), np.arange(1, 10)

    def loss(user):
        scores = items @ user + biases
        pairs = np.logaddexp(0, scores[2:] - scores[:2, None]) @ draws[2:] / draws[2:].sum()
        return pairs.mean() + 0.01 / 2 * user @ user

    found = BPRFoldIn(items, biases, draws, 0.01)(csr_matrix([[1, 1] + [0] * 7, [0] * 9]))
    wanted = [items @ minimize(loss, np.zeros(3), tol=1e-10).x + biases, biases]
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_an_unfitted_implicit_model_is_fitted_on_a_copy_and_a_bare_fitted_one_refused(
    opened, shuffled
):
    model = IMPLICIT["als"]()
    assert isinstance(opened.teacher(model), Maskable)
    assert model.item_factors is None
    with pytest.raises(UsageError, match="does not know which IDs"):
        opened.teacher(fitted("als", shuffled[0]))
    with pytest.raises(UsageError, match="different numbers of users and items"):
        from_implicit(fitted("als", shuffled[0].T.tocsr()), *shuffled)


def test_held_out_rows_that_a_model_was_trained_on_are_reported_and_never_hits(opened):
    data = TrainingData.of(opened.graph)
    users, items = opened.dataset.held_out["test"].of(torch.arange(300))
    matrix = data.interactions.tolil()
    matrix[users.tolist(), items.tolist()] = 1
    wrapped = from_implicit(fitted("als", matrix.tocsr()), matrix, data.user_ids, data.item_ids)
    notes = kgxai.distill(wrapped, workspace=opened.workspace.path).notes
    assert f"trained on {len(users):,} interactions that are held out" in notes[0]
    assert kgxai.evaluate(users=30, workspace=opened.workspace.path).teacher.hr == 0


def cornac_model(name, shop, opened):
    data = TrainingData.of(opened.graph)
    cells = list(zip(*data.interactions.nonzero(), strict=True))[::-1]
    rows = [(data.user_ids[user], data.item_ids[item], 5.0) for user, item in cells]
    training = cornac.data.Dataset.from_uir(rows)
    if name == "efm":
        reviews = shop.source.aspects.groupby(["user", "item"])
        sentiment = cornac.data.SentimentModality(
            data=[
                (*pair, [(a, "", s) for a, s in zip(r.aspect, r.sentiment, strict=True)])
                for pair, r in reviews
            ]
        )
        sentiment.build(training.uid_map, training.iid_map, training.dok_matrix)
        training.add_modalities(sentiment=sentiment)
    model = {
        "efm": lambda: cornac.models.EFM(num_most_cared_aspects=5, max_iter=10, seed=0),
        "bpr": lambda: cornac.models.BPR(k=16, max_iter=100, learning_rate=0.05, seed=0),
        "ease": lambda: cornac.models.EASE(lamb=20, verbose=False),
        "mf": lambda: cornac.models.MF(k=8, seed=0),
    }[name]()
    return model.fit(training)


@pytest.mark.parametrize("name", ["efm", "bpr", "ease", "mf"])
def test_a_cornac_model_recommends_what_the_library_does(opened, shop, name):
    model = cornac_model(name, shop, opened)
    teacher = opened.teacher(model)
    lists = best(opened, teacher.score(USERS))[1]
    for user, ours in zip(USERS.tolist(), lists, strict=True):
        had = opened.graph.ids[ITEM].ids[opened.graph.history(torch.tensor([user]))[1].numpy()]
        theirs = model.recommend(opened.graph.ids["user"].ids[user])
        assert ours[:2] == [item for item in theirs if item not in had][:2]
    assert isinstance(teacher, Maskable) == (name in ("bpr", "ease"))
    check_teacher(model, opened.workspace.path)


def test_cornacs_efm_does_not_rank_by_its_score(opened, shop):
    model = cornac_model("efm", shop, opened)
    assert model.rank(0)[0][:20].tolist() != np.argsort(-model.score(0))[:20].tolist()
