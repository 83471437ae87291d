"""Running hopwise, in its own venv, on a workspace's graph and embeddings."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from kgxai.graphs import INTERACT, ITEM, Graph, Relation

_INTERACTION = "[UI-Relation]"


def name(relation: Relation) -> str:
    forward = relation.reverse if relation.is_reverse else relation
    return _INTERACTION if forward == INTERACT else forward.name


def export(graph: Graph, nodes: Tensor, relations: Tensor, folder: Path) -> None:
    """Write the training graph and its embeddings as hopwise's atomic files, by node number."""
    (folder / "data").mkdir()

    def write(ending: str, columns: dict[str, object]) -> None:
        pd.DataFrame(columns).to_csv(folder / "data" / f"data.{ending}", sep="\t", index=False)

    def ends(relation: Relation) -> tuple[Tensor, Tensor]:
        edges = graph.edges(relation)
        return edges.head + graph.start[relation.head], edges.tail + graph.start[relation.tail]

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
        "user": dict(enumerate(nodes[:split])),
        "entity": dict(enumerate(nodes[split:], split)),
        "relation": dict(zip(map(name, graph.relations[::2]), relations, strict=True)),
    }.items():
        text = [" ".join(f"{x:.6f}" for x in vector.tolist()) for vector in vectors.values()]
        write(
            f"{kind}emb",
            {f"{kind}_embedding_id:token": list(vectors), f"{kind}_embedding:float_seq": text},
        )


def run_peer(
    arguments: argparse.Namespace,
    model: Any,
    name_there: str,
    config: dict[str, Any],
    work: str = "search",
) -> dict[str, Any]:
    """Return what `hopwise_search.py` measured for its twin of a PGPR or CAFE `model`."""
    metapaths = [[[None, "user"], *([name(r), "entity"] for r in m)] for m in model.graph.metapaths]
    with tempfile.TemporaryDirectory() as folder:
        export(model.graph, model.nodes, model.relations, Path(folder))
        (Path(folder) / "config.json").write_text(
            json.dumps(config | {"path_constraint": metapaths})
        )
        script = Path(__file__).with_name("hopwise_search.py")
        stride = max(1, model.graph.num_users // (arguments.peer_users or model.graph.num_users))
        options = name_there, work, stride, torch.get_num_threads()
        command = [arguments.python.absolute(), script, *map(str, options)]
        subprocess.run(command, cwd=folder, check=True)
        return json.loads((Path(folder) / "result.json").read_text())


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workspace", help="the teacher is trained here if it is missing")
    parser.add_argument("python", type=Path, help="the interpreter that has hopwise")
    parser.add_argument("--peer-users", type=int, help="time hopwise's search on about this many")
    return parser.parse_args()
