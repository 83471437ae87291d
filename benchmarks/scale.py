"""The three commands on generated shops of Beauty's size and of a multiple of it.

python -m benchmarks.scale --times 1 10

Users, items, tastes and entities all grow in number. So do hubs: one category has every item.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import hardware
from benchmarks.pipeline import Cost, three_commands

USERS, ITEMS, TASTES = 22_363, 12_101, 200
# For each relation: its tails' type and number, and the facts that are drawn for an item.
FACTS = {
    "also_bought": ("related_product", 164_000, 80),
    "also_viewed": ("related_product", 8_000, 15),
    "bought_together": ("related_product", 4_000, 0.75),
    "belongs_to": ("category", 400, 3.5),
    "produced_by": ("brand", 2_200, 0.85),
}
OF_OWN_TASTE = 0.7


def write_shop(folder: Path, times: float) -> None:
    """Every node has the taste of its number modulo the number of tastes."""
    rng, tastes = np.random.default_rng(0), round(TASTES * times)

    def links(counts: np.ndarray, tails: int) -> pd.DataFrame:
        head = np.repeat(np.arange(len(counts)), counts)
        own = rng.random(len(head)) < OF_OWN_TASTE
        taste = np.where(own, head % tastes, rng.integers(tastes, size=len(head)))
        rank = (rng.random(len(head)) ** 2.5 * round(tails * times / tastes)).astype(int)
        return pd.DataFrame({"head": head, "tail": rank * tastes + taste}).drop_duplicates()

    lengths = np.minimum(5 + rng.pareto(2.2, round(USERS * times)) * 6, 200).astype(int)
    chosen = links(lengths, ITEMS).set_axis(["user", "item"], axis=1)
    chosen.to_parquet(folder / "interactions.parquet", index=False)
    items = chosen["item"].max() + 1
    everything = pd.DataFrame({"head": range(items), "tail": -1})
    tables = [everything.assign(relation="belongs_to", tail_type="category")] + [
        links(rng.poisson(each, items), tails).assign(relation=name, tail_type=kind)
        for name, (kind, tails, each) in FACTS.items()
    ]
    triples = pd.concat(tables).assign(head_type="item")
    triples.to_parquet(folder / "triples.parquet", index=False)
    print(f"\n{times:g} times: {len(chosen):,} interactions, {len(triples):,} triples", flush=True)


def report_growth(small: dict[str, Cost], large: dict[str, Cost]) -> None:
    """Print the ratios, and the slopes between the two sizes, which leave start-up out."""
    runs = small, large
    shapes = [costs["build-graph"].result for costs in runs]
    users, items = (np.array([shape[name] for shape in shapes]) for name in ("users", "items"))
    edges = np.array([shape["triples"] + shape["interactions"]["train"] for shape in shapes])
    seconds = {name: np.array([costs[name].seconds for costs in runs]) for name in small}
    peaks = {name: np.array([costs[name].peak for costs in runs]) for name in small}
    seconds["together"], peaks["together"] = sum(seconds.values()), np.max([*peaks.values()], 0)
    print(f"\nUsers {users}, items {items}, edges {edges}")
    for name, took in seconds.items():
        peak, more = peaks[name], np.ptp(edges)
        print(
            f"{name:<12}time {took[1] / took[0]:>5.1f}x, memory {peak[1] / peak[0]:>4.1f}x; "
            f"{np.diff(took)[0] / more * 1e6:>6.1f} µs and "
            f"{np.diff(peak)[0] / more * 1e9:.0f} bytes an edge; "
            f"{took[0] / users[0] * 1e3:.2f} and {took[1] / users[1] * 1e3:.2f} ms a user"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--keep", type=Path, help="keep the data and the workspaces here")
    arguments, costs = parser.parse_args(), {}
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        for times in arguments.times:
            folder = (arguments.keep or Path(scratch)) / f"{times:g}"
            (folder / "data").mkdir(parents=True, exist_ok=True)
            write_shop(folder / "data", times)
            costs[times] = three_commands(str(folder / "data"), str(folder / "workspace"))
    if len(costs) > 1:
        report_growth(costs[min(costs)], costs[max(costs)])


if __name__ == "__main__":
    main()
