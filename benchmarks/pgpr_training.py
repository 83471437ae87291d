"""PGPR's training beside hopwise's, on the same graph and embeddings.

python -m benchmarks.pgpr_training WORKSPACE .venv-hopwise/bin/python

Both have equal batch, layers, actions and action dropout. An episode is one walk of three hops,
with its share of the backward pass and of Adam's step. Validation is left out.
"""

import math

import kgxai
from benchmarks.hopwise_peer import parse_arguments, run_peer
from benchmarks.measure import hardware, rates, report
from kgxai.teachers.pgpr import PGPR, PGPRSettings


def main() -> None:
    arguments = parse_arguments(__doc__)
    transe = kgxai.Models(arguments.workspace, device="cpu").obtain("transe").model
    pgpr = PGPR(transe.graph, PGPRSettings(epochs=1), transe)
    settings, batch = pgpr.settings, pgpr.settings.batch
    print(hardware())

    def train() -> int:
        pgpr.fit(lambda _: math.nan)
        return pgpr.walks_per_epoch

    config = {
        "train_batch_size": batch,
        "hidden_sizes": settings.hidden,
        "max_acts": settings.max_actions,
        "action_dropout": settings.action_dropout,
        "learning_rate": settings.learning_rate,
    }
    peer = run_peer(arguments, transe, "PGPR", config, "training")
    measured = rates({"kgxai": train}, repeats=3)
    measured[f"hopwise {peer['version']}"] = [batch / s for s in peer["seconds"]]
    report(f"Steps of {batch} episodes, with layers of {settings.hidden}", "episodes", measured)


if __name__ == "__main__":
    main()
