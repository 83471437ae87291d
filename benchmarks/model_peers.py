"""The peers of the models' work, with the same weights and checked to give the same results."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import limits
from benchmarks.measure import Contest, check_equal
from kgxai.core.ranking import top_items
from kgxai.errors import UsageError
from kgxai.graphs._dgl import dgl
from kgxai.graphs.csr import offsets
from kgxai.workflows.benchmark.jobs import JOBS, Work
from kgxai.workflows.benchmark.subject import Subject
from kgxai.workflows.benchmark.timing import Job

_TOP, _EFM_USERS = 20, 1024


def _products(work: Work, operations: float, counted: str) -> dict[str, Job]:
    each = operations / work.run()
    name = f"matrix products, {each:,.0f} FLOP each ({counted})"
    return {name: limits.units_by_multiplying(each)} if each else {}


def alone(name: str, subject: Subject) -> Contest:
    """For work that has no peer here. Products inside the Numba kernels are not counted."""
    work = JOBS[name](subject)
    with FlopCounterMode(display=False) as counter:
        work.run()
    return Contest(work, limits=_products(work, counter.get_total_flops(), "those in torch"))


@torch.no_grad()
def kprn(subject: Subject) -> Contest:
    """The peer only runs the network. Our side also adds the walk's log-probability."""
    work = JOBS["kprn"](subject)
    network, paths = work.made.model.network, work.inputs["paths"]

    def read(nodes: Tensor, relations: Tensor) -> Tensor:
        ahead, hops = pad(relations, (0, 1), value=-1), (relations >= 0).sum(1)
        seen = network.inputs(nodes.clamp(min=0), ahead.masked_fill(ahead < 0, network.end))
        states = network.lstm(seen)[0][torch.arange(len(hops)), torch.stack([hops, hops - 1])]
        return network.head(states)[..., 0]

    @torch.no_grad()
    def padded(batch: int) -> Tensor:
        return torch.cat(list(map(read, paths.nodes.split(batch), paths.relations.split(batch))), 1)

    check_equal("nn.LSTM's scores", padded(2**12), network(paths.nodes, paths.relations))
    peers = {
        f"padded nn.LSTM, batch 2^{n}": lambda n=n: padded(2**n).shape[1] for n in (10, 12, 15)
    }
    # Only the recurrence cannot be looked up: one product for each step after a distinct prefix.
    size, prefixes = network.lstm.hidden_size, 0
    for hops in range(1, paths.relations.shape[1] + 1):
        begun = torch.cat([paths.nodes[:, :hops], paths.relations[:, :hops]], 1)
        prefixes += len(begun[begun[:, -1] >= 0].unique(dim=0))
    return Contest(work, peers, _products(work, prefixes * 8 * size**2, "distinct prefixes"))


@torch.no_grad()
def ham(subject: Subject) -> Contest:
    """The peers take HAM's first hop from us, and do the second: dot, softmax and sum."""
    work = JOBS["ham"](subject)
    model, users = work.made.model, work.inputs["users"]
    links, sizes = model.quality, dict(zip(("item", "aspect"), model.quality.shape, strict=True))
    onto = dgl.heterograph({("item", "to", "aspect"): (links.heads, links.tails)}, sizes)
    back, bounds = onto.reverse(), offsets(links.degrees("head"))

    def weights() -> Tensor:
        dgl.utils.set_num_threads(torch.get_num_threads())
        logits = dgl.ops.u_dot_v(onto, model.items, model.aspects)
        return dgl.ops.edge_softmax(onto, logits + model.settings.anchor * links.values[:, None])

    def by_dgl() -> Tensor:
        return dgl.ops.u_mul_e_sum(back, model.first_hop(users).T.contiguous(), weights()).T

    def by_torch() -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # that CSR tensors are in beta
            table = torch.sparse_csr_tensor(bounds, links.tails, weights()[:, 0], links.shape)
        return (table @ model.first_hop(users).T.contiguous()).T

    peers = {}
    for name, scores in (("dgl u_mul_e_sum", by_dgl), ("torch sparse CSR", by_torch)):
        check_equal(f"The scores of {name}", scores(), model.score(users))
        peers[name] = partial(_rows, scores)
    return Contest(work, peers, _products(work, 2 * len(links.heads) * len(users), "its edges"))


@torch.no_grad()
def _rows(scores: Callable[[], Any]) -> int:
    return len(scores())


def efm(subject: Subject) -> Contest:
    """Cornac has no masks, paths, HAM or SAM, but it ranks by EFM's formula, a user at a time."""
    model, users = subject.model("efm").model, subject.users(subject.amount(_EFM_USERS))
    try:
        from cornac.models import EFM
    except ImportError:
        raise UsageError("efm's peer is Cornac; install it with `pip install cornac`") from None
    graph, settings = model.graph, model.settings
    peer = EFM(num_most_cared_aspects=min(settings.cared, graph.num_aspects), alpha=settings.alpha)
    sizes = [settings.explicit, settings.latent]
    peer.U1, peer.H1 = (part.contiguous().numpy() for part in model.users.split(sizes, 1))
    peer.U2, peer.H2 = (part.contiguous().numpy() for part in model.items.split(sizes, 1))
    peer.V, peer.num_users, peer.num_items = model.aspects.numpy(), graph.num_users, graph.num_items
    peer.uid_map, peer.iid_map = (dict.fromkeys(range(n)) for n in (peer.num_users, peer.num_items))
    top = min(_TOP, graph.num_items)
    nothing = torch.zeros((len(users), graph.num_items), dtype=torch.bool)

    def ranked() -> list[Any]:
        return [peer.rank(user, k=top) for user in users.tolist()]

    theirs = torch.stack([torch.from_numpy(scores) for _, scores in ranked()])
    check_equal("Cornac's scores", theirs, model.score(users))
    ours = partial(_rows, lambda: top_items(model.score(users), nothing, top))
    work = Work(ours, "users", f"EFM's top {top} for {len(users):,} users")
    return Contest(work, {"cornac EFM.rank": partial(_rows, ranked)})
