"""Choosing each model's settings on validation, from the same number of trials."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice, product
from typing import Any, NamedTuple

from kgxai.core.progress import log
from kgxai.core.settings import Settings
from kgxai.errors import UsageError
from kgxai.text.pretrained import MissingModel
from kgxai.workflows.experiments.store import Store
from kgxai.workflows.models import Models
from kgxai.workflows.registry import Kind, entry_of

Space = Mapping[str, Sequence[Any]]


def candidates(
    model: str, fixed: Mapping[str, Any], space: Space | None, trials: int
) -> list[Settings]:
    """Return the settings to try: each list's first value, then those that change the least.

    With no `space` given, the lists are the model's own, and each starts with its default.
    """
    settings_class = entry_of(model).settings_class
    if space is None:
        space = {
            name: (settings_class.model_fields[name].default, *others)
            for name, others in settings_class.search.items()
            if name not in fixed
        }
    elif trials == 1 and any(len(values) > 1 for values in space.values()):
        raise UsageError(f"[search.{model}] lists several values, but `trials` is 1; raise it")
    for name, values in space.items():
        if name in fixed:
            raise UsageError(f"{model}'s {name} is under both `settings` and `search`; keep one")
        for value in values:
            settings_class.parse({name: value}, model)
    points = islice(_nearest_first(space), trials)
    found = list(dict.fromkeys(settings_class.parse({**fixed, **p}, model) for p in points))
    if len(found) < trials:
        raise UsageError(
            f"every model gets {trials} trials, and {model} has only {len(found)} "
            f"to try; lower `trials`, or list more values under [search.{model}]"
        )
    return found


def _nearest_first(space: Space) -> Iterator[dict[str, Any]]:
    """Order a grid by how many settings leave their first value, and then by how far they go.

    >>> [tuple(point.values()) for point in _nearest_first({"a": [1, 2, 3], "b": [7, 8]})]
    [(1, 7), (2, 7), (1, 8), (3, 7), (2, 8), (3, 8)]
    """
    start = {name: values[0] for name, values in space.items()}
    yield start
    for changes in range(1, len(space) + 1):
        for depth in range(1, max(map(len, space.values()))):
            for names in combinations(space, changes):
                for places in product(*(range(1, min(depth + 1, len(space[n]))) for n in names)):
                    if max(places) == depth:
                        yield start | {n: space[n][p] for n, p in zip(names, places, strict=True)}


class Arm(NamedTuple):
    """A trained model. `teacher` is set if it learns from one, and `kind` if it can give either."""

    name: str
    teacher: str | None = None
    kind: Kind | None = None


def tune(models: Models, store: Store, arm: Arm, tried: Sequence[Settings]) -> list[float | None]:
    """Return each candidate's validation score. The best one trained is kept in the workspace."""
    scores: list[float | None] = []
    for settings in tried:
        origin = models.origin(arm.name, arm.teacher, settings)
        label = f"{arm.name}-{arm.kind}" if arm.kind else arm.name
        key = store.key(label, origin, settings.model_dump(mode="json"), models.seed)
        if (known := store.read("trials", key)) is not None:
            scores.append(known["score"])
            continue
        try:
            ready = models.try_out(arm.name, arm.teacher, settings, arm.kind)
        except MissingModel:  # which says nothing about these settings
            raise
        except UsageError as error:  # it diverged, and another trial may not
            log.info("Trial %d of %s failed: %s.", len(scores) + 1, arm.name, error)
            scores.append(None)
        else:
            assert ready.record is not None
            scores.append(ready.record.training.best)
            if best_trial(scores) == len(scores) - 1:
                models.store(ready)
        store.write("trials", key, {"score": scores[-1]})
    return scores


def best_trial(scores: Sequence[float | None]) -> int:
    """Return the first with the highest score. None is a trial that failed or has no score."""
    values = [-math.inf if score is None else score for score in scores]
    return values.index(max(values))
