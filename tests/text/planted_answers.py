"""What every baseline must do once it is trained on `tiny.planted_tables`."""

import torch

from kgxai.graphs import ITEM, USER
from kgxai.text.models.base import Writer
from kgxai.workflows.models import Models
from tests.text.tiny import sentence_of


def assert_learned(model):
    """The planted ratings are 2 and 5, so their mean is off by 1.5."""
    valid, ids = model.corpus.valid, model.graph.ids
    assert (model.rate(valid.users, valid.items) - valid.ratings).abs().mean() < 0.3
    if isinstance(model, Writer):
        pairs = zip(valid.users.tolist(), valid.items.tolist(), strict=True)
        expected = [sentence_of(ids[USER].ids[user], ids[ITEM].ids[item]) for user, item in pairs]
        found = map(" ".join, model.write(valid.users, valid.items))
        assert sum(a == b for a, b in zip(found, expected, strict=True)) >= 0.9 * len(expected)


def assert_restored(workspace, name, model):
    ready = Models(workspace, seed=7, device="cpu").obtain(name)
    users, items = model.corpus.valid.users, model.corpus.valid.items
    assert ready.reused
    assert torch.equal(ready.model.rate(users, items), model.rate(users, items))
    if isinstance(model, Writer):
        assert ready.model.write(users, items) == model.write(users, items)
        assert ready.model.write(users[:0], items[:0]) == []
