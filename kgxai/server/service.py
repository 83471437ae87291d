"""What the API answers, from models that stay loaded. Nothing here knows of HTTP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Literal

from kgxai.errors import UsageError
from kgxai.graphs import ASPECT, USER
from kgxai.server.people import People
from kgxai.workflows.explain import Explaining, Style
from kgxai.workflows.feedback.store import Scope
from kgxai.workflows.models import Models, Teacher
from kgxai.workflows.pairing import can_mask, kind_given
from kgxai.workflows.quotes import Quote, Quotes
from kgxai.workflows.registry import Kind
from kgxai.workflows.repair.pair import Repair, Repairer
from kgxai.workflows.repair.words import outcome_text


class NothingToStore(UsageError):
    """A dislike that would change no list."""


@dataclass(frozen=True)
class Health:
    """`maskable`: reasons can be verified on the teacher. `estimate`: repairs are the student's.

    `stale`: the workspace's graph or one of these models has been replaced since they were loaded.
    """

    status: Literal["ok"]
    version: str
    teacher: str
    by: str
    kind: Kind
    style: Style
    users: int
    items: int
    verb: str
    maskable: bool
    estimate: bool
    stale: bool


@dataclass(frozen=True)
class WordedRepair(Repair):
    """`text` is the outcome as a sentence."""

    text: str = ""


class Service:
    """It is for one thread at a time, as a user's own teacher may be. Only `health` is for any."""

    def __init__(
        self, models: Models, teacher: Teacher | None, by: str | None, style: Style
    ) -> None:
        self.models, graph = models, models.graph
        self.explaining = Explaining(models, teacher, by, style)
        self.people, self._quotes = People(models), Quotes(graph)
        teacher, by = self.explaining.names
        self._repairer = cache(lambda hide: Repairer(models, teacher, by, hide))
        kind = kind_given(by, teacher)
        self._health = Health(
            *("ok", version("kgxai"), teacher, by, kind, style),
            *(graph.num_users, graph.num_items, models.dataset.verb),
            maskable=can_mask(teacher, models.maskable(teacher), kind),
            estimate=models.estimates(teacher, by),
            stale=False,
        )
        self._warm_up()
        records = (models.obtain(name, teacher).record for name in (teacher, by))
        self._keys = [record.model for record in records if record]
        self._stamp = models.workspace.stamp(self._keys)

    def health(self) -> Health:
        return replace(self._health, stale=self.models.workspace.stamp(self._keys) != self._stamp)

    def scrutinize(self, user: str, item: str, scope: Scope, top: int, hide: bool) -> WordedRepair:
        return _worded(self._repairer(hide).repair(user, item, scope, top))

    def dislike(self, user: str, item: str, scope: Scope, top: int, hide: bool) -> WordedRepair:
        """Return only once the dislike is on disk, whether it was stored now or before."""
        while (result := self._repairer(hide).apply(user, item, scope, top)).stored is None:
            if result.outcome != "already_disliked":
                fix = " To hide it, set `hide`." * (result.outcome == "no_small_set")
                raise NothingToStore(f"{outcome_text(result)} Nothing was stored.{fix}")
            # If it is not found, another command has undone it meanwhile.
            for dislike in self.models.feedback.read(user):
                if dislike.item == item:
                    kept = {
                        name: getattr(dislike, name) for name in ("scope", "top", "masked_nodes")
                    }
                    return _worded(replace(result, stored=dislike.number, **kept))
        return _worded(result)

    def quotes(self, item: str, aspects: Sequence[str]) -> dict[str, Quote]:
        if ASPECT not in self.models.graph.ids:
            raise UsageError("this graph has no review aspects, so there is nothing to quote")
        return {name: quote for name in aspects if (quote := self._quotes.about(item, name))}

    def _warm_up(self) -> None:
        """Train what is missing and compile the kernels, so that no request waits for that."""
        user = self.models.graph.ids[USER].ids[0]
        self.explaining.of(user, top=1, verify=self._health.maskable)
        _ = self.explaining.recommending.steerable


def _worded(repair: Repair) -> WordedRepair:
    return WordedRepair(**vars(repair), text=outcome_text(repair))
