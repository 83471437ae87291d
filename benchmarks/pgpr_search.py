"""PGPR's beam search for all users beside hopwise's, on the same graph and embeddings.

python3.11 -m venv .venv-hopwise
.venv-hopwise/bin/pip install torch==2.13.0 hopwise==0.9.1 setproctitle
python -m benchmarks.pgpr_search WORKSPACE .venv-hopwise/bin/python
"""

import torch

import kgxai
from benchmarks.hopwise_peer import parse_arguments, run_peer
from benchmarks.measure import hardware, rates, report


def main() -> None:
    arguments = parse_arguments(__doc__)
    pgpr = kgxai.Models(arguments.workspace, device="cpu").obtain("pgpr").model
    users, settings = torch.arange(pgpr.graph.num_users), pgpr.settings
    print(hardware())

    config = {
        "beam_search_hop": settings.beam,
        "hidden_sizes": settings.hidden,
        "max_acts": settings.max_actions,
    }
    peer = run_peer(arguments, pgpr, "PGPR", config)
    paths = len(pgpr.search(users)[1])
    measured = rates({"kgxai": lambda: len(pgpr.search(users)[0].queries.unique())})
    measured[f"hopwise {peer['version']}"] = [peer["users"] / s for s in peer["seconds"]]
    title = f"Beam {pgpr.settings.beam} for {len(users):,} users"
    report(
        f"{title}: {paths:,} paths, hopwise {peer['paths']:,} for {peer['users']:,}",
        "users",
        measured,
    )


if __name__ == "__main__":
    main()
