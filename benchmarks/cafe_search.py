"""CAFE's inference for all users beside hopwise's, on the same graph, embeddings and budget.

python -m benchmarks.cafe_search WORKSPACE .venv-hopwise/bin/python

Both sides count paths, decode 20 trial paths along each metapath, and then search for 15.
"""

import torch

import kgxai
from benchmarks.hopwise_peer import parse_arguments, run_peer
from benchmarks.measure import hardware, rates, report
from kgxai.core.ranking import user_batches
from kgxai.teachers.profile import path_counts


def main() -> None:
    arguments = parse_arguments(__doc__)
    cafe = kgxai.Models(arguments.workspace, device="cpu").obtain("cafe").model
    users, default = torch.arange(cafe.graph.num_users), cafe.settings
    print(hardware())

    def infer(breadth: int) -> int:
        cafe.settings = default.model_copy(update={"breadth": breadth})
        for batch in user_batches(cafe.graph, users):
            # kgxai stores these counts with the model, but hopwise finds them in each call.
            cafe.counts[batch] = path_counts(cafe.graph, batch)
            cafe.score(batch)
        return len(users)

    # Its trial takes 5 second hops for each of `topk_paths` first ones.
    config = {"sample_size": default.budget, "topk_paths": 4}
    peer = run_peer(arguments, cafe, "CAFE", config)
    theirs = {f"hopwise {peer['version']}": [peer["users"] / s for s in peer["seconds"]]}
    for breadth in (1, default.breadth):
        measured = rates({"kgxai": lambda breadth=breadth: infer(breadth)}, repeats=5)
        paths = len(cafe.search(cafe.plan(users))[1])
        title = f"Breadth {breadth} for {len(users):,} users: {paths:,} paths"
        report(
            f"{title}, hopwise {peer['paths']:,} for {peer['users']:,}", "users", measured | theirs
        )


if __name__ == "__main__":
    main()
