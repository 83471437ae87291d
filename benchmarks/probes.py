"""How true the students' reasons are, with and without probes, and for how many queries.

python -m benchmarks.probes WORKSPACES --out DIR [--parts main designs curve] [--plot FILE]
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmarks.measure import hardware
from benchmarks.rationed import RationedAspects, RationedPaths
from benchmarks.stored import kept, parser, runs
from kgxai import Models
from kgxai.core.dataset import Split
from kgxai.core.ranking import sample_users
from kgxai.workflows.failures import evaluated_users
from kgxai.workflows.figures import Figures
from kgxai.workflows.measure import compare, unprobed
from kgxai.workflows.registry import DEFAULT_PAIRS, PROBED, REFERENCES, entry_of

BUDGETS = (1, 2, 5, 10, 20, 40)
# For paths: the most users to probe, and to measure; in the curve, both.
_PROBED, _MEASURED, _CURVE = 2000, 400, 200
NEW_USERS = "users never probed"
_DESIGNS = {"reference alone": {"trust": 0}, "fit alone": {"trust": 1, "aspect_l2": 0}}


class Arms:
    """One teacher in one workspace. Students have their default settings unless a row says so."""

    def __init__(self, models: Models, teacher: str, split: Split) -> None:
        self.models, self.teacher, self.split = models, teacher, split
        self.kind = entry_of(teacher).kind
        self.student = DEFAULT_PAIRS[self.kind][1]
        self.everyone = evaluated_users(models.dataset, split)

    def main(self) -> pd.DataFrame:
        paths = self.kind == "paths"
        probed = self._trained(self.student + PROBED, probed_users=_PROBED if paths else None)
        references = [name for name in REFERENCES if self.kind in entry_of(name).classes]
        named = [self.student, *references, "teacher"]
        explainers = {name: self.models.explainer(name, self.teacher) for name in named}
        users = self._users(probed, True, _MEASURED if paths else None)
        tables = [self._compare({"probed": probed} | explainers | self._rivals(20), users)]

        if (probed.probed_items(self.everyone) >= 0).any(1).all():
            probed = self._trained(self.student + PROBED, probed_users=len(self.everyone) // 2)
        others = self._users(probed, False, _MEASURED if paths else None)
        table = self._compare(
            {"probed": _Opaque(probed), self.student: explainers[self.student]}, others
        )
        return pd.concat([*tables, table.assign(model=table["model"] + f", {NEW_USERS}")])

    def designs(self) -> pd.DataFrame:
        explainers = {name: self._trained("anchored", **s) for name, s in _DESIGNS.items()}
        explainers["anchored-vanilla"] = self.models.explainer("anchored-vanilla", self.teacher)
        explainers["one score a query"] = _Opaque(self._trained("anchored-probed", reads="item"))
        explainers |= {n: _Opaque(self._trained(n)) for n in ("ham-probed", "sam-probed")}
        return self._compare(explainers, sample_users(self.everyone, 1000))

    def curve(self) -> pd.DataFrame:
        explainers: dict[str, Any] = {
            "student 0": self.models.explainer(self.student, self.teacher)
        }
        most = _CURVE if self.kind == "paths" else None
        for budget in BUDGETS:
            probed = self._trained(self.student + PROBED, probes=budget, probed_users=most)
            explainers[f"student {budget}"] = _Opaque(probed)
            explainers |= {
                f"{name} {budget}": rival for name, rival in self._rivals(budget).items()
            }
        return self._compare(explainers, self._users(probed, True, 500))

    def _trained(self, name: str, **changes: object) -> Any:
        settings = entry_of(name).settings_class(**changes)
        return self.models.try_out(name, self.teacher, settings).model

    def _users(self, student: Any, probed: bool, most: int | None) -> torch.Tensor:
        read = (student.probed_items(self.everyone) >= 0).any(1)
        return sample_users(self.everyone[read == probed], most, self.models.seed)

    def _rivals(self, budget: int) -> dict[str, Any]:
        models, rival = self.models, RationedPaths if self.kind == "paths" else RationedAspects
        return {
            f"rationed {name}": rival(
                models.graph,
                models.teacher(self.teacher),
                models.explainer(name, self.teacher),
                budget,
            )
            for name in ("raw", "popular")
        }

    def _compare(self, explainers: Mapping[str, Any], users: torch.Tensor) -> pd.DataFrame:
        ceiling = {"occlusion": self.models.explainer("occlusion", self.teacher)}
        table = compare(self.models, self.teacher, {**explainers, **ceiling}, users, self.split)
        return table[table["metric"].isin(["aao", "ngld", "exact_match", "apc"])]


class _Opaque:
    """Spares the second pass, over pairs that were not probed."""

    def __init__(self, student: Any) -> None:
        self.explain: Callable[..., Any] = student.explain


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """‡ marks a figure that is above every reference, by paired t-tests."""
    figures, rows = Figures(table), {}
    for model in table["model"].unique():
        ceiling = "occlusion" + f", {NEW_USERS}" * model.endswith(NEW_USERS)
        if model in (unprobed("probed"), unprobed("occlusion", "probed")):
            ceiling = unprobed("occlusion", "probed")
        rows[model] = {"apc_share": f"{figures.mean(model, 'apc_share', ceiling) or 0:.1%}"}
        for metric, values in figures.of(model).items():
            low, high = values.interval() or (0, 0)
            tested = ceiling == "occlusion" and figures.of("raw") and model not in REFERENCES
            mark = "‡" if tested and not figures.unbeaten(model, metric, REFERENCES) else ""
            rows[model][metric] = f"{values.mean:.3f} ±{(high - low) / 2:.3f}{mark}"
    return pd.DataFrame(rows).T.fillna("")


def plot(curves: Mapping[str, pd.DataFrame], file: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(
        2,
        len(curves),
        figsize=(2 * len(curves), 4.6),
        sharey="row",
        squeeze=False,
        layout="constrained",
    )
    for column, (title, table) in zip(axes.T, curves.items(), strict=True):
        figures = Figures(table)
        column[0].set_title(title, fontsize=9)
        likeness = "aao" if "aao" in figures.of("student 0") else "ngld"
        for axis, metric in zip(column, (likeness, "apc_share"), strict=True):
            own = [figures.mean(f"student {n}", metric) for n in (0, *BUDGETS)]
            rival = [
                max(
                    figures.mean(f"rationed {name} {n}", metric) or 0 for name in ("raw", "popular")
                )
                for n in BUDGETS
            ]
            axis.plot((0, *BUDGETS), own, "o-", markersize=3, label="probed student")
            axis.plot(BUDGETS, rival, "s--", markersize=3, label="occlusion, same queries")
            axis.set_xscale("symlog", linthresh=1, linscale=0.4)
            axis.set_xticks((0, *BUDGETS), map(str, (0, *BUDGETS)), fontsize=8)
            axis.minorticks_off()
            axis.grid(alpha=0.3)
    axes[0, 0].set_ylabel("AAO or nGLD")
    axes[1, 0].set_ylabel("APC, of full occlusion's")
    figure.supxlabel("masked queries for each user", fontsize=10)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(file, dpi=90)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", default=["main", "designs", "curve"])
    options.add_argument("--plot", type=Path, help="draw the curves to this file; needs `bench`")
    arguments, curves = options.parse_args(), {}
    print(hardware())
    for dataset, teacher, seeds in runs(arguments):
        for part in arguments.parts:
            if part == "designs" and entry_of(teacher).kind == "paths":
                continue
            table = pd.concat(
                kept(
                    arguments,
                    (part, dataset, teacher, models.seed),
                    partial(getattr(Arms, part), Arms(models, teacher, arguments.split)),
                )
                for models in (seeds if part == "main" else seeds[:1])
            )
            print(f"\n{teacher} on {dataset}: {part}\n{summary(table).to_string()}", flush=True)
            if part == "curve":
                curves[f"{teacher.upper()}, {dataset}"] = table
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
