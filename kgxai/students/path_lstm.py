"""KPRN's network: an LSTM reads a path, and a small head turns its last state into a score."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from kgxai.graphs import Graph


class PathLSTM(nn.Module):
    """Step t reads [entity ; its type ; the relation to the next entity, or END].

    It equals running `self.lstm` over each path, but paths that begin alike share those steps.
    """

    node_types: Tensor

    def __init__(self, graph: Graph, dim: int, hidden: int) -> None:
        super().__init__()
        small = max(1, dim // 2)
        self.end = len(graph.relations)
        self.entities = nn.Embedding(graph.num_nodes, dim)
        self.types = nn.Embedding(len(graph.ids), small)
        self.relations = nn.Embedding(self.end + 1, small)
        self.lstm = nn.LSTM(dim + 2 * small, hidden, batch_first=True)
        self.head = nn.Sequential(nn.Linear(hidden, small), nn.ReLU(), nn.Linear(small, 1))
        nn.init.normal_(self.entities.weight, std=0.1)
        sizes = torch.tensor([len(ids) for ids in graph.ids.values()])
        self.register_buffer("node_types", torch.repeat_interleave(sizes), persistent=False)

    def inputs(self, nodes: Tensor, relations: Tensor) -> Tensor:
        parts = self.entities(nodes), self.types(self.node_types[nodes]), self.relations(relations)
        return torch.cat(parts, -1)

    def forward(self, nodes: Tensor, relations: Tensor) -> Tensor:
        """Score paths given as [paths, hops + 1] nodes and [paths, hops] relations, padded by -1."""
        ahead = nn.functional.pad(relations, (0, 1), value=-1)
        tokens = nodes.long() * (self.end + 1) + ahead.masked_fill(ahead < 0, self.end)
        scores = self.entities.weight.new_zeros(len(nodes))
        rows = torch.arange(len(nodes), device=nodes.device)  # the paths that have not ended
        prefix = torch.zeros_like(rows)  # for each, the row of its state
        hidden = cell = scores.new_zeros((1, self.lstm.hidden_size))
        for step in range(nodes.shape[1]):
            distinct, token = tokens[rows, step].unique(return_inverse=True)
            seen = self.inputs(distinct // (self.end + 1), distinct % (self.end + 1))
            from_input = linear(seen, self.lstm.weight_ih_l0, self.lstm.bias_ih_l0)
            from_state = linear(hidden, self.lstm.weight_hh_l0, self.lstm.bias_hh_l0)
            if step < nodes.shape[1] - 1:
                merged, child = (prefix << 32 | token).unique(return_inverse=True)
                prefix, token = merged >> 32, merged & 0xFFFFFFFF
            else:
                child = torch.arange(len(rows), device=rows.device)  # whole paths are distinct
            # index_select, unlike indexing, has a backward pass that repeats exactly on the CPU.
            gates = from_input.index_select(0, token) + from_state.index_select(0, prefix)
            hidden, cell = _cell(gates, cell.index_select(0, prefix))
            ends = ahead[rows, step] < 0
            final = self.head(hidden.index_select(0, child[ends]))[:, 0]
            scores = scores.index_copy(0, rows[ends], final)
            rows, prefix = rows[~ends], child[~ends]
        return scores


def _cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    enter, forget, candidate, leave = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * cell.tanh(), cell
