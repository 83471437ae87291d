"""KPRN's network: an LSTM reads a path, and a small head turns its state into a score."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from kgxai.graphs import Graph

_FEW_PATHS = 2**16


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
        """Return [2, paths]: each path's score after its item has been read, and just before.

        Paths are [paths, hops + 1] nodes and [paths, hops] relations, padded with -1.
        """
        if self.is_fused(nodes):
            return self.fused(nodes, relations)
        # On a GPU, finding the shared steps of a small batch costs more than repeating them.
        few = nodes.device.type == "cuda" and len(nodes) <= _FEW_PATHS
        steps = self.padded(nodes, relations) if few else self.shared(nodes, relations)
        hops = (relations >= 0).sum(1)
        return steps.gather(0, torch.stack([hops, hops - 1]))

    def is_fused(self, nodes: Tensor) -> bool:
        return nodes.device.type == "cpu" and not torch.is_grad_enabled()

    def fused(self, nodes: Tensor, relations: Tensor) -> Tensor:
        """The same in one kernel, for the CPU and without gradients."""
        from kgxai.graphs.kernels.cpu.lstm import Reader, read_paths  # Numba is slow to import

        inputs, state, *biases = self.lstm.parameters()
        sizes = [table.embedding_dim for table in (self.entities, self.types, self.relations)]
        entity, kind, relation = inputs.T.split(sizes)
        inner, inner_bias, outer, outer_bias = self.head.parameters()
        reader = Reader(
            self.entities.weight,
            self.node_types,
            from_entity=entity,
            from_type=self.types.weight @ kind + sum(biases),
            from_relation=self.relations.weight @ relation,
            from_state=state.T,
            head=torch.cat([inner.T, inner_bias[None], outer]),
        )
        return read_paths(reader, nodes, relations) + outer_bias

    def padded(self, nodes: Tensor, relations: Tensor) -> Tensor:
        """Return [hops + 1, paths] scores after each step, without waiting for the device."""
        ahead = nn.functional.pad(relations, (0, 1), value=-1)
        seen = self.inputs(nodes.T.clamp(min=0), ahead.masked_fill(ahead < 0, self.end).T)
        # cuDNN's LSTM would round to TF32, and then differ from `shared`.
        state = [seen.new_zeros((len(nodes), self.lstm.hidden_size))] * 2
        states = []
        for step in seen:
            state = list(torch.lstm_cell(step, state, *self.lstm.parameters()))
            states.append(state[0])
        return self.head(torch.stack(states))[..., 0]

    def shared(self, nodes: Tensor, relations: Tensor) -> Tensor:
        """The same up to each path's end, with each distinct prefix read once."""
        ahead = nn.functional.pad(relations, (0, 1), value=-1)
        tokens = nodes.long() * (self.end + 1) + ahead.masked_fill(ahead < 0, self.end)
        rows = torch.arange(len(nodes), device=nodes.device)  # the paths that have not ended
        prefix = torch.zeros_like(rows)  # for each, the row of its state
        # One lookup for all steps, as each has a gradient as large as the whole table.
        found = [column[column >= 0].unique(return_inverse=True) for column in tokens.T]
        every = torch.cat([distinct for distinct, _ in found])
        inputs = self.inputs(every // (self.end + 1), every % (self.end + 1))
        steps = zip(inputs.split([len(distinct) for distinct, _ in found]), found, strict=True)
        hidden = cell = self.entities.weight.new_zeros((1, self.lstm.hidden_size))
        scores, weights = [], dict(self.lstm.named_parameters())
        for step, (seen, (_, token)) in enumerate(steps):
            from_input = linear(seen, weights["weight_ih_l0"], weights["bias_ih_l0"])
            from_state = linear(hidden, weights["weight_hh_l0"], weights["bias_hh_l0"])
            if step < relations.shape[1]:
                merged, child = (prefix << 32 | token).unique(return_inverse=True)
                prefix, token = merged >> 32, merged & 0xFFFFFFFF
            else:
                child = torch.arange(len(rows), device=rows.device)  # whole paths are distinct
            # index_select, unlike indexing, has a backward pass that repeats exactly on the CPU.
            gates = from_input.index_select(0, token) + from_state.index_select(0, prefix)
            hidden, cell = _cell(gates, cell.index_select(0, prefix))
            now = self.head(hidden)[:, 0].index_select(0, child)
            scores.append(now.new_zeros(len(nodes)).index_copy(0, rows, now))
            goes_on = ahead[rows, step] >= 0
            rows, prefix = rows[goes_on], child[goes_on]
        return torch.stack(scores)


def _cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    enter, forget, candidate, leave = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * cell.tanh(), cell
