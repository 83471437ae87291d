"""How close an explainer's reasons are to the teacher's own."""

from collections.abc import Hashable, Sequence

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from kgxai.core.reasons import AspectReasons, PathReasons

AAO_ASPECTS = 5


def aao(teacher: AspectReasons, explainer: AspectReasons) -> Tensor:
    """AAO (Xu et al. 2023, eq. 12): the share of the teacher's k aspects that the explainer names.

    A short list is still divided by k, unless the teacher's own is shorter. It is NaN where the
    teacher has no reason.
    """
    named = (teacher.nodes[:, :, None] == explainer.nodes[:, None, :]).any(2) & teacher.present
    return named.sum(1).double() / teacher.present.sum(1)


def path_similarity(a: Sequence[Hashable], b: Sequence[Hashable]) -> float:
    """nGLD (Xu et al. 2023, eq. 13) of two token lists. Despite "distance", 1 means identical.

    It is 1 - Levenshtein(a, b) / max(|a|, |b|), where nodes and relations are one token each.

    >>> path_similarity(["ann", "bought", "lens", "acme"], ["ann", "bought", "flash", "acme"])
    0.75
    """
    return Levenshtein.normalized_similarity(a, b)


def ngld(teacher: PathReasons, explainer: PathReasons) -> Tensor:
    """Compare each pair's best paths: NaN where the teacher has none, 0 where only it has one."""
    values = [
        path_similarity(own, other) if own else torch.nan
        for own, other in zip(_tokens(teacher), _tokens(explainer), strict=True)
    ]
    return torch.tensor(values, dtype=torch.double)


def path_matches(teacher: PathReasons, explainer: PathReasons) -> tuple[Tensor, Tensor]:
    """Tell whether the best paths are the same, and whether they follow the same metapath.

    nGLD gives most of its range away for free, and these do not. Both are NaN where it is.
    """
    metapath = (teacher.relations[:, 0] == explainer.relations[:, 0]).all(1)
    exact = metapath & (teacher.nodes[:, 0] == explainer.nodes[:, 0]).all(1)
    known = torch.where(teacher.present[:, 0], 1.0, torch.nan)
    return exact * known, metapath * known


def _tokens(reasons: PathReasons) -> list[list[int]]:
    nodes, relations = reasons.nodes[:, 0], reasons.relations[:, 0]
    # Nodes become even numbers and relations odd ones; padding stays negative.
    tokens = nodes.new_empty((len(nodes), nodes.shape[1] + relations.shape[1]))
    tokens[:, 0::2], tokens[:, 1::2] = 2 * nodes, 2 * relations + 1
    return [[token for token in path if token >= 0] for path in tokens.tolist()]
