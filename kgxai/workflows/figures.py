"""From metrics by user to figures with intervals, and to what they mean in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from kgxai.metrics.removal import LOWER_IS_BETTER
from kgxai.metrics.statistics import ByUser
from kgxai.workflows.measure import CHANCE
from kgxai.workflows.registry import CEILINGS, EXPLAINERS, REFERENCES, entry_of, is_foreign

TITLES = {"aao": "AAO", "ngld": "nGLD", "apc": "APC", "pos": "POS", "deletion": "DEL"}
# Below this APC of occlusion, in places, no single reason matters to the teacher.
LEAST_DEPENDENCE = 1.0


@dataclass(frozen=True)
class Bounded:
    """A figure and its 95% interval, which needs two users."""

    mean: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, values: ByUser | None) -> "Bounded | None":
        if values is None or values.mean is None:
            return None
        return cls(values.mean, *(values.interval() or ()))


class Figures:
    """One teacher's measurements, as `Measurements.table` has them, from one seed or several."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._rows = dict(iter(table.set_index("user").groupby(["model", "metric"], sort=False)))
        self._by_user = {key: ByUser(rows) for key, rows in self._rows.items()}

    def of(self, model: str) -> dict[str, ByUser]:
        """Return the metrics that are defined for a model."""
        return {metric: values for (name, metric), values in self._by_user.items() if name == model}

    def mean(self, model: str, metric: str, ceiling: str = "occlusion") -> float | None:
        if metric == "apc_median":
            rows = self._rows.get((model, "apc"))
            return None if rows is None else float(rows["sum"].median())
        if metric == "apc_share":
            if self.masks_more(model):
                return None
            own, most = self.mean(model, "apc"), self.mean(ceiling, "apc")
            return own / most if own is not None and most and most > 0 else None
        return self._by_user[model, metric].mean if (model, metric) in self._by_user else None

    def bounded(self, model: str, metric: str) -> Bounded | None:
        return Bounded.of(self._by_user.get((model, metric)))

    def apc_share(self, model: str, ceiling: str = "occlusion") -> Bounded | None:
        """Return APC as a share of the ceiling's on the same cases, with the ratio's interval."""
        if (share := self.mean(model, "apc_share", ceiling)) is None:
            return None
        own, most = self._rows[model, "apc"], self._rows[ceiling, "apc"]
        # To first order, the error of Σa / Σb is that of the mean of (a - share·b) / mean(b).
        error = (own["sum"] - share * most["sum"].to_numpy()) / most["sum"].mean()
        return Bounded(share, *(ByUser(own.assign(sum=error + share)).interval() or ()))

    def masks_more(self, model: str) -> bool:
        """Tell whether its reasons are aspects or paths, in a teacher that folds users in."""
        name = model.partition(" ")[0]  # a probed student's second row has a longer label
        folds = (model, "pos") in self._by_user and name in EXPLAINERS
        return folds and "items" not in entry_of(name).classes

    def without_reason(self, model: str) -> tuple[int, int] | tuple[None, None]:
        """Count the listed items that get no reason, and the users who get none at all."""
        rows = self._rows.get((model, "coverage"))
        if rows is None:
            return None, None
        return int((rows["count"] - rows["sum"]).sum()), int((rows["sum"] == 0).sum())

    def unbeaten(self, model: str, metric: str, rivals: Sequence[str]) -> list[str]:
        """Return the rivals that have this metric and are not significantly worse at it."""
        own = self._by_user[model, metric]
        fit = [name for name in rivals if name != model and (name, metric) in self._by_user]
        if metric in LOWER_IS_BETTER:
            return [name for name in fit if not self._by_user[name, metric].beats(own)]
        return [name for name in fit if not own.beats(self._by_user[name, metric])]

    def findings(self, teacher: str, explainers: Sequence[str]) -> list[str]:
        """Say what should make a reader doubt the teacher, or an explainer's reasons."""
        if (teacher, "ndcg") in self._by_user and self._by_user[teacher, "ndcg"].users < 2:
            return ["Only one user is evaluated, which is too few for any interval or test."]
        judged = [name for name in explainers if name not in (*REFERENCES, *CEILINGS)]
        return [*self._of_teacher(teacher), *(s for n in judged for s in self._of_explainer(n))]

    def _of_teacher(self, teacher: str) -> Iterator[str]:
        if (teacher, "ndcg") in self._by_user:
            yield from self._of_accuracy(teacher)
        else:
            yield "Nothing is held out, so no accuracy is measured, and every top-3 item is a case."
        ceiling = self.mean("occlusion", "apc")
        if ceiling is not None and ceiling < LEAST_DEPENDENCE:
            one = {"aspects": "aspect", "items": "past item"}.get(
                entry_of(teacher).kind or "", "path"
            )
            yield (
                f"{teacher} hardly depends on the graph, or at least on any one {one} in it: the "
                f"best single mask costs an item {ceiling:.2f} places, so APC says little."
            )

    def _of_accuracy(self, teacher: str) -> Iterator[str]:
        if is_foreign(teacher):
            yield (
                f"The HR and nDCG of {teacher} hold only if it was made without the held-out rows, "
                "which kgxai cannot check. Made with them, it has learnt them or leaves them out."
            )
        if entry_of(teacher).text:  # which is trained for ratings or words, and not for ranking
            if rivals := self.unbeaten(teacher, "ndcg", [CHANCE, "popularity"]):
                yield f"{teacher} is not trained to rank, and does so no better than {rivals[0]}."
        elif self.unbeaten(teacher, "ndcg", [CHANCE]):
            yield f"{teacher} ranks no better than chance, so its reasons say little about taste."
        elif self.unbeaten(teacher, "ndcg", ["popularity"]):
            yield f"{teacher} ranks no better than popularity."

    def _of_explainer(self, name: str) -> Iterator[str]:
        if self.masks_more(name):
            yield (
                f"One reason of {name} can remove many past items, so its APC is not comparable "
                "with the others'. POS and DEL are."
            )
        for metric, title in TITLES.items():
            if metric in self.of(name) and (rivals := self.unbeaten(name, metric, REFERENCES)):
                which = "reference" if len(rivals) == 1 else "references"
                yield f"On {title}, {name} does no better than the {which} {', '.join(rivals)}."
