"""Interquartile means and probabilities of improvement, with 95% intervals that hold for few runs.

A stratum is one task's scores, with one for each run. A bootstrap is not used: it can only reshuffle the
scores that it has, so with 3 runs its "95%" interval misses the true value one time in four.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

CONFIDENCE = 0.95
_QUANTILE = (1 + CONFIDENCE) / 2

type Array = np.ndarray


class Estimate(NamedTuple):
    """A figure and its interval, if it has one. Each field has the shape of one run's score."""

    value: Any
    low: Any = None
    high: Any = None


def interquartile_mean(*strata: Array, shared_error: float = 0.0) -> Estimate:
    """The mean of all scores [..., runs], less the best and the worst quarter, rounded down to whole runs.

    The interval spans two Student's t intervals: that of a trimmed mean, whose variance comes from the
    winsorised scores (Tukey and McLaughlin, 1963), and that of a plain mean. The first alone is too narrow
    when the few middle runs happen to agree. There is none if a stratum has only one run.

    `shared_error` is the standard error that all the runs have in common, and that their spread therefore
    does not show: they are evaluated on the same episodes.
    """
    ordered = np.sort(np.concatenate(strata, -1), -1)
    runs = ordered.shape[-1]
    cut = runs // 4
    middle = ordered[..., cut : runs - cut]
    value = middle.mean(-1)
    if min(stratum.shape[-1] for stratum in strata) < 2:
        return Estimate(value)
    winsorised = [np.clip(stratum, middle[..., :1], middle[..., -1:]) for stratum in strata]
    trimmed = _margin(winsorised, kept=middle.shape[-1] / runs)
    margin = np.hypot(np.maximum(trimmed, _margin(strata, kept=1)), special.ndtri(_QUANTILE) * shared_error)
    return Estimate(value, value - margin, value + margin)


def _margin(strata: Sequence[Array], kept: float) -> Array:
    """Half the width of the t interval for a mean over `strata`, of whose runs a share is `kept`."""
    sizes = np.array([stratum.shape[-1] for stratum in strata])
    variances = np.stack([stratum.var(-1, ddof=1) for stratum in strata], -1)
    parts = sizes * variances
    total = parts.sum(-1, keepdims=True)
    shares = np.divide(parts, total, out=np.full_like(parts, 1 / len(strata)), where=total > 0)
    freedom = 1 / (shares**2 / np.maximum(kept * sizes - 1, 1)).sum(-1)  # Welch and Satterthwaite's
    return special.stdtrit(freedom, _QUANTILE) * np.sqrt(total[..., 0]) / (kept * sizes.sum())


def probability_of_improvement(ours: Sequence[Array], theirs: Sequence[Array]) -> Estimate:
    """That a run of ours beats a run of theirs in the same stratum, averaged over strata. A tie is half.

    However scores are distributed, the share of pairs that ours win varies no more than the share of heads
    in as many tosses as the smaller side has runs (Birnbaum and Klose, 1957). The interval is the one for
    that many tosses (Agresti and Coull, 1998).
    """
    leads = [np.sign(a[:, None] - b).mean() for a, b in zip(ours, theirs, strict=True)]
    value = (1 + np.mean(leads)) / 2
    tosses, z = len(ours) * min(map(len, [*ours, *theirs])), special.ndtri(_QUANTILE)
    centre = (tosses * value + z**2 / 2) / (tosses + z**2)
    margin = z * np.sqrt(centre * (1 - centre) / (tosses + z**2))
    return Estimate(value, max(centre - margin, 0.0), min(centre + margin, 1.0))
