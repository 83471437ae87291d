"""Every kernel's output on fixed inputs, to compare one backend with another, bit for bit.

`TRITON_INTERPRET=1 python -m benchmarks.parity` compares Triton's interpreter with Numba.
"""

import json
from unittest.mock import patch

import torch
from torch import Tensor

from kgxai.graphs import Graph, enumerate_paths, kernels, paths_from, random_walks, sample_paths
from kgxai.graphs.beam import Actions, ActionSpace, Frontier, Pruning, action_dots, beam_search
from kgxai.graphs.layout import Layout
from kgxai.workflows.benchmark.generated import power_law_graph


def kernel_results(graph: Graph, queries: int, limit: int) -> dict[str, Tensor]:
    rng = torch.Generator().manual_seed(0)
    users = torch.randint(graph.num_users, (queries,), generator=rng).sort().values
    users[-1] = graph.num_users - 1  # a dead end
    items = torch.randint(graph.num_items, (queries,), generator=rng)
    items[0] = 0  # a hub
    # Block nodes that the paths would use, beside gaps and repeats.
    visited = random_walks(graph, users, graph.metapaths[-1], seed=1).cpu()
    # Small whole numbers make ties, and sums that are exact in any order.
    vectors = torch.randint(-3, 4, (graph.num_nodes + len(graph.relations), 21), generator=rng)
    nodes, offsets = vectors.float().to(graph.device).split(graph.num_nodes)

    layout = Layout(graph)
    widths = torch.randint(1, 3, (queries, len(layout.branches)), generator=rng).to(graph.device)
    aims = [nodes[users + branch] for branch in range(len(layout.branches))]

    def policy(paths: Frontier, actions: Actions) -> Tensor:
        return action_dots(nodes[paths.nodes[:, 0]], nodes, actions)

    results = {}
    for name, blocked in (("", None), (", masked", visited[:, [2, 1, 1, 0]])):
        many = None if blocked is None else blocked.repeat(151, 1)
        walks = random_walks(graph, users.repeat(151), graph.metapaths[-1], seed=3, blocked=many)
        every = enumerate_paths(graph, users, items, blocked=blocked, chunk=50 * queries)
        results |= {
            f"walks{name}": walks,
            f"sampled paths{name}": sample_paths(graph, users, items, 9, blocked=blocked).nodes,
            f"enumerated paths{name}": torch.cat([part.nodes for part in every]),
            f"paths from users{name}": torch.cat(
                list(paths_from(graph, users, graph.metapaths[-1], blocked=blocked, chunk=5000))
            ),
        }
        for remove in (True,) if blocked is None else (True, False):
            space = ActionSpace(graph, Pruning(nodes, offsets, limit, remove))
            paths, _ = beam_search(space, policy, users, (2, 1, 1), blocked=blocked)
            key = f"beam{name}{'' if remove else ' by zeroing'}"
            results[key] = torch.cat([paths.nodes, paths.relations], 1)
            results[f"actions of the {key}"] = torch.cat(space.actions(space.start(users, blocked)))
            found = layout.search(
                users, widths, aims, nodes, blocked=blocked, remove_blocked=remove
            )
            results[key.replace("beam", "layout")] = found.nodes
    return {name: result.cpu() for name, result in results.items()}


def compare(expected: dict[str, Tensor], found: dict[str, Tensor]) -> dict[str, bool]:
    """An empty result does not count as agreement."""
    return {name: len(x) > 0 and torch.equal(x, found[name]) for name, x in expected.items()}


def main() -> None:
    graph = power_law_graph(users=30, items=40, tags=12, degree=9)
    expected = kernel_results(graph, queries=5, limit=7)
    triton = kernels.for_device(torch.device("cuda"))
    with patch.object(kernels, "for_device", lambda _: triton):
        print(json.dumps(compare(expected, kernel_results(graph, queries=5, limit=7)), indent=1))


if __name__ == "__main__":
    main()
