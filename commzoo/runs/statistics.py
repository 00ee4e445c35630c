"""Interquartile means and probabilities of improvement, with stratified bootstrap intervals.

A stratum is one task's scores, with one for each run. Runs are resampled within their strata.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLES, CONFIDENCE = 2000, 0.95

type Array = np.ndarray


class Estimate(NamedTuple):
    """There is no interval if a stratum has only one run. Each field has the shape of one run's score."""

    value: Any
    low: Any = None
    high: Any = None


def _estimate(statistic: Callable[..., Array], samples: Sequence[Array]) -> Estimate:
    """`statistic` takes each sample as [..., runs]."""
    value = statistic(*samples)
    if min(sample.shape[-1] for sample in samples) < 2:
        return Estimate(value)
    interval = stats.bootstrap(
        samples,
        lambda *drawn, axis: statistic(*drawn),
        n_resamples=RESAMPLES,
        batch=200,
        axis=-1,
        confidence_level=CONFIDENCE,
        method="percentile",
        random_state=np.random.default_rng(0),  # so that the same runs give the same report
    ).confidence_interval
    return Estimate(value, interval.low, interval.high)


def interquartile_mean(*strata: Array) -> Estimate:
    """The mean of all scores [..., runs], less the best and the worst quarter, rounded down to whole runs."""
    return _estimate(lambda *each: stats.trim_mean(np.concatenate(each, -1), 0.25, axis=-1), strata)


def probability_of_improvement(ours: Sequence[Array], theirs: Sequence[Array]) -> Estimate:
    """That a run of ours beats a run of theirs in the same stratum, averaged over strata. A tie is half."""

    def chance(*samples: Array) -> Array:
        pairs = zip(samples[: len(ours)], samples[len(ours) :], strict=True)
        leads = [np.sign(a[..., :, None] - b[..., None, :]).mean((-2, -1)) for a, b in pairs]
        return (1 + np.mean(leads, axis=0)) / 2

    return _estimate(chance, [*ours, *theirs])
