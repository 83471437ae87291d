import pytest
import torch

from kgxai.core.ranking import top_items
from kgxai.core.runtime import seeded
from kgxai.graphs import ALL_ITEMS, ITEM, Mask
from kgxai.teachers.pgpr import PGPR, PGPRSettings
from kgxai.teachers.transe import affinity
from kgxai.workflows.accuracy import validation_ndcg

USERS = torch.arange(0, 300, 3)


@pytest.fixture
def pgpr(models):
    return models.teacher("pgpr")


def reached(pgpr, blocked=None):
    paths, _ = pgpr.search(USERS, blocked)
    table = torch.zeros((len(USERS), pgpr.graph.num_items), dtype=torch.bool)
    table[paths.queries, paths.nodes[:, -1] - pgpr.graph.start[ITEM]] = True
    return table


def test_both_teachers_find_the_planted_tastes_that_popularity_misses(models):
    rate = validation_ndcg(models.dataset)
    floor = rate(models.teacher("popularity"))
    assert rate(models.teacher("transe")) > 5 * floor
    assert rate(models.teacher("pgpr")) > 5 * floor


def test_reinforce_raises_the_reward(models):
    settings = PGPRSettings(hidden=(64, 32), epochs=4, beam=(1, 1, 1))

    def reward(model):
        g, ends = models.teacher("transe").score(USERS).detach(), model.search(USERS)[0]
        rewards = model._rewards(ends, g.amax(1))
        shares = (g / g.amax(1, True))[ends.queries, ends.nodes[:, -1] - models.graph.start[ITEM]]
        torch.testing.assert_close(rewards[ends.queries], shares.clamp(min=0))
        return rewards.mean()

    with seeded(0, models.device):
        model = PGPR(models.graph, settings, models.teacher("transe"))
        before = reward(model)
        model.fit(lambda _: torch.nan)  # nothing to validate on, so every epoch counts
    assert reward(model) > before + 0.1


def test_the_slot_head_prefers_an_action_by_its_place(models):
    graph, settings = models.graph, PGPRSettings(head="slots", hidden=(8, 8), beam=(1, 1, 1))
    with seeded(0, models.device):
        model = PGPR(graph, settings, models.teacher("transe"))
    model.policy.actor.bias.data[2] = 100  # slot 0 is staying, so this is the user's second item
    paths, _ = model.search(USERS)
    second = graph.csr.indices[graph.csr.indptr[USERS] + 1]
    assert len(paths.nodes) > 50
    assert torch.equal(paths.nodes[:, 1], second[paths.queries])


def test_reached_items_come_first_and_each_tier_is_in_the_embeddings_order(pgpr):
    scores, tier = pgpr.score(USERS), reached(pgpr)
    g = affinity(pgpr.graph, pgpr.nodes, pgpr.relations, USERS)
    order = scores.argsort(dim=1, descending=True)
    steps = tier.gather(1, order).int().diff()
    assert (steps <= 0).all()
    assert (g.gather(1, order).diff()[steps == 0] < 1e-5).all()


def test_an_items_mask_changes_that_items_score_alone(pgpr, models):
    before = pgpr.score(USERS)
    items = top_items(before, models.dataset.seen(USERS), 8)[:, -1]
    interior = pgpr.explain(USERS, items, 1).interior[:, 0]
    after = pgpr.masked(Mask.of(USERS, items, interior)).score(USERS)

    rows = torch.arange(len(USERS))
    lost = reached(pgpr)[rows, items] & ~reached(pgpr, interior)[rows, items]
    assert lost.sum() > 10
    assert (after != before).nonzero().tolist() == torch.stack([rows, items], 1)[lost].tolist()
    assert (after <= before).all()
    assert torch.equal(pgpr.score(USERS), before)


def test_changes_under_many_masks_equal_a_whole_search_for_each(pgpr, models):
    users = USERS[:15].repeat(3)
    items = top_items(pgpr.score(USERS[:15]), models.dataset.seen(USERS[:15]), 40)[
        :, ::19
    ].T.flatten()
    own = pgpr.explain(users, items, 2).interior
    hidden = torch.cat([own, own.roll(15, 0), torch.full_like(own[:, :1], -1)], 1)
    plain = PGPR(
        models.graph, pgpr.settings.model_copy(update={"dropout": 0.0}), models.teacher("transe")
    )
    plain.load_state_dict(pgpr.state_dict())
    score = plain.train().score  # in training it shares nothing between searches
    changes = [
        (score(users, mask) - score(users)).gather(1, items[:, None]) for mask in hidden.unbind(1)
    ]

    found = pgpr.score_change(users, items, hidden)
    torch.testing.assert_close(found, torch.cat(changes, 1))
    assert (found < 0).sum() > 5
    assert pgpr.score_change(users[:0], items[:0], hidden[:0]).shape == (0, 5)


def test_masking_a_users_whole_neighbourhood_leaves_the_embeddings_ranking(pgpr):
    user = torch.tensor([3])
    everything = torch.arange(pgpr.graph.num_nodes)[None]
    scores = pgpr.masked(Mask.of(user, torch.tensor([ALL_ITEMS]), everything)).score(user)
    assert torch.equal(scores, affinity(pgpr.graph, pgpr.nodes, pgpr.relations, user))


def test_masking_by_zero_equals_a_search_with_those_embeddings_at_zero(pgpr, models):
    def variant(embeddings):
        model = PGPR(models.graph, pgpr.settings.model_copy(update={"masking": "zero"}), embeddings)
        model.load_state_dict(pgpr.state_dict())
        return model

    transe, user = models.teacher("transe"), torch.tensor([5])
    blocked = pgpr.search(user)[0].nodes[:1, 1:3]
    zeroed = type(transe)(models.graph, transe.settings)
    zeroed.load_state_dict(transe.state_dict())
    zeroed.nodes.data[blocked[0]] = 0

    masked, plain = variant(transe).search(user, blocked), variant(zeroed).search(user)
    assert torch.equal(masked[0].nodes, plain[0].nodes)
    torch.testing.assert_close(masked[1], plain[1])
    assert not torch.equal(masked[0].nodes, pgpr.search(user)[0].nodes)


def test_the_searchs_shared_projections_equal_the_plain_layer_of_training(pgpr, models):
    settings = pgpr.settings.model_copy(update={"dropout": 0.0})
    model = PGPR(models.graph, settings, models.teacher("transe"))
    model.load_state_dict(pgpr.state_dict())
    fast, plain = model.eval().search(USERS[:20]), model.train().search(USERS[:20])
    assert torch.equal(fast[0].nodes, plain[0].nodes)
    torch.testing.assert_close(fast[1], plain[1], atol=1e-4, rtol=1e-4)
