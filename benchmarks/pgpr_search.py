"""PGPR's beam search for all users beside hopwise's, on the same graph and embeddings.

python3.11 -m venv .venv-hopwise
.venv-hopwise/bin/pip install torch==2.13.0 hopwise==0.9.1 setproctitle
python -m benchmarks.pgpr_search WORKSPACE .venv-hopwise/bin/python
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

import kgxai
from benchmarks.measure import hardware, rates, report
from kgxai.graphs import INTERACT, ITEM, Relation
from kgxai.teachers.pgpr import PGPR

_INTERACTION = "[UI-Relation]"


def export(pgpr: PGPR, folder: Path) -> None:
    """Write the training graph and its embeddings as hopwise's atomic files, by node number."""
    graph, settings = pgpr.graph, pgpr.settings
    (folder / "data").mkdir()

    def write(ending: str, columns: dict[str, object]) -> None:
        pd.DataFrame(columns).to_csv(folder / "data" / f"data.{ending}", sep="\t", index=False)

    def ends(relation: Relation) -> tuple[Tensor, Tensor]:
        edges = graph.edges(relation)
        return edges.head + graph.start[relation.head], edges.tail + graph.start[relation.tail]

    def name(relation: Relation) -> str:
        forward = relation.reverse if relation.is_reverse else relation
        return _INTERACTION if forward == INTERACT else forward.name

    users, items = ends(INTERACT)
    write("inter", {"user_id:token": users, "item_id:token": items})
    write("link", {"item_id:token": items.unique(), "entity_id:token": items.unique()})
    facts = [(relation, *ends(relation)) for relation in graph.relations[2::2]]
    write(
        "kg",
        {
            "head_id:token": torch.cat([heads for _, heads, _ in facts]),
            "relation_id:token": [name(r) for r, heads, _ in facts for _ in range(len(heads))],
            "tail_id:token": torch.cat([tails for _, _, tails in facts]),
        },
    )
    split = graph.start[ITEM]
    for kind, vectors in {
        "user": dict(enumerate(pgpr.nodes[:split])),
        "entity": dict(enumerate(pgpr.nodes[split:], split)),
        "relation": dict(zip(map(name, graph.relations[::2]), pgpr.relations, strict=True)),
    }.items():
        text = [" ".join(f"{x:.6f}" for x in vector.tolist()) for vector in vectors.values()]
        write(
            f"{kind}emb",
            {f"{kind}_embedding_id:token": list(vectors), f"{kind}_embedding:float_seq": text},
        )
    config = {
        "beam_search_hop": settings.beam,
        "hidden_sizes": settings.hidden,
        "max_acts": settings.max_actions,
        "path_constraint": [
            [[None, "user"], *([name(r), "entity"] for r in m)] for m in graph.metapaths
        ],
    }
    (folder / "config.json").write_text(json.dumps(config))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workspace", help="PGPR is trained here if it is missing")
    parser.add_argument("python", type=Path, help="the interpreter that has hopwise")
    arguments = parser.parse_args()
    pgpr = kgxai.Models(arguments.workspace, device="cpu").obtain("pgpr").model
    users = torch.arange(pgpr.graph.num_users)
    print(hardware())

    with tempfile.TemporaryDirectory() as folder:
        export(pgpr, Path(folder))
        script = Path(__file__).with_name("hopwise_search.py")
        command = [arguments.python.absolute(), script, str(torch.get_num_threads())]
        subprocess.run(command, cwd=folder, check=True)
        peer = json.loads((Path(folder) / "result.json").read_text())
    paths = len(pgpr.search(users)[1])
    measured = rates({"kgxai": lambda: len(pgpr.search(users)[0].queries.unique())})
    measured[f"hopwise {peer['version']}"] = [peer["users"] / s for s in peer["seconds"]]
    title = f"Beam {pgpr.settings.beam} for {len(users):,} users"
    report(f"{title}: {paths:,} paths, hopwise {peer['paths']:,}", "users", measured)


if __name__ == "__main__":
    main()
