"""Metrics of predicted ratings and written sentences. Each gives None where it is undefined."""

from collections.abc import Collection, Sequence

import numpy as np

Words = tuple[str, ...]
ENTAILMENT = "entailment"


def bleu(outputs: Sequence[Words], references: Sequence[Words], order: int) -> float | None:
    """Corpus BLEU (Papineni et al. 2002), one reference each, unsmoothed; 0 to 100, the best.

    100 · min(1, exp(1 - R/H)) · (p_1 ··· p_order)^(1/order), where R and H count the words of all
    references and outputs, and p_k is the share of the outputs' k-grams that their references have.

    >>> round(bleu([("a", "warm", "tone", "here")], [("a", "bright", "tone")], 1), 6)
    50.0
    """
    from sacrebleu.metrics.bleu import BLEU

    pairs = [(" ".join(a), " ".join(b)) for a, b in zip(outputs, references, strict=True)]
    if not pairs:
        return None
    written, wanted = zip(*pairs, strict=True)
    scorer = BLEU(tokenize="none", smooth_method="none", max_ngram_order=order, force=True)
    return min(100.0, scorer.corpus_score(written, [wanted]).score)  # exp(log(100)) rounds up


def _errors(
    predicted: Sequence[float], ratings: Sequence[float], scale: tuple[float, float]
) -> np.ndarray:
    pairs = np.array(list(zip(predicted, ratings, strict=True)), dtype=float).reshape(-1, 2)
    return pairs[:, 0].clip(*scale) - pairs[:, 1]


def rmse(
    predicted: Sequence[float], ratings: Sequence[float], scale: tuple[float, float]
) -> float | None:
    """sqrt(mean (r̂ - r)²), with r̂ clipped to the scale. Lower is better.

    >>> rmse([6, 3, 3, 3], [5, 3, 3, 1], (1, 5))
    1.0
    """
    errors = _errors(predicted, ratings, scale)
    return _finite(np.sqrt(np.mean(errors**2))) if len(errors) else None


def mae(
    predicted: Sequence[float], ratings: Sequence[float], scale: tuple[float, float]
) -> float | None:
    """mean |r̂ - r|, with r̂ clipped to the scale. Lower is better.

    >>> mae([6, 3, 3, 3], [5, 3, 3, 1], (1, 5))
    0.5
    """
    errors = _errors(predicted, ratings, scale)
    return _finite(np.abs(errors).mean()) if len(errors) else None


def usr(outputs: Sequence[Words]) -> float | None:
    """Unique sentence ratio: distinct outputs / outputs. It falls as records are added.

    >>> usr([("fine",), ("fine",), ("too", "loud"), ("fine",)])
    0.5
    """
    return len(set(outputs)) / len(outputs) if outputs else None


def fcr(outputs: Sequence[Words], features: Collection[str]) -> float | None:
    """Feature coverage ratio: the share of the distinct features that any output names.

    >>> fcr([("good", "tone"), ("fine", "tone")], {"tone", "price"})
    0.5
    """
    wanted, written = set(features), {word for output in outputs for word in output}
    return len(wanted & written) / len(wanted) if wanted and outputs else None


def fmr(outputs: Sequence[Words], features: Sequence[Collection[str]]) -> float | None:
    """Feature matching ratio: the share of outputs that name a feature of their own record.

    Records that have no feature are left out.

    >>> fmr([("good", "tone")] * 3, [("price", "tone"), ("strap",), ()])
    0.5
    """
    pairs = zip(outputs, features, strict=True)
    hits = [not set(own).isdisjoint(output) for output, own in pairs if own]
    return sum(hits) / len(hits) if hits else None


def entail(labels: Sequence[str]) -> float | None:
    """The share of records for which an inference model's top label is "entailment".

    >>> entail(["entailment", "neutral", "contradiction", "entailment"])
    0.5
    """
    return sum(label == ENTAILMENT for label in labels) / len(labels) if labels else None


def consistency(predicted: Sequence[float], sentiments: Sequence[float]) -> float | None:
    """Pearson's r of the predicted ratings and the sentiment of the sentences written with them.

    It is undefined, and not 0, where either side is constant.

    >>> round(consistency([1, 2, 3], [1, 3, 2]), 6), consistency([1, 2, 3], [4, 4, 4])
    (0.5, None)
    """
    pairs = np.array(list(zip(predicted, sentiments, strict=True)), dtype=float).reshape(-1, 2)
    if len(pairs) < 2 or not np.ptp(pairs, axis=0).all():
        return None
    return _finite(np.corrcoef(pairs.T)[0, 1])


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
