"""Simulate how often a report's intervals hold the true value, for the table in docs/experiments.md."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import stats

from commzoo.runs.report.statistics import interquartile_mean, probability_of_improvement
from scripts.pages import Table, rewrite

RUNS, EXPERIMENTS = (1, 2, 3, 5, 10), 10_000

type Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def _failing(share: float) -> Draw:
    return lambda rng, shape: (rng.random(shape) > share) + rng.normal(0, 0.05, shape)


SCORES: dict[str, Draw] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "heavy tails": lambda rng, shape: rng.standard_t(3, shape),
    "skewed": lambda rng, shape: -rng.exponential(size=shape),
    "1 run in 5 fails": _failing(0.2),
    "2 runs in 5 fail": _failing(0.4),
}


def score_coverage(draw: Draw, runs: int, rng: np.random.Generator) -> float:
    truth = stats.trim_mean(draw(rng, (10**6,)), 0.25)
    _, low, high = interquartile_mean(draw(rng, (EXPERIMENTS, runs)))
    return float(np.mean((low <= truth) & (truth <= high)))


def probability_coverage(their_spread: float, runs: int, rng: np.random.Generator) -> float:
    """The least over several true probabilities. Our scores are normal, with a spread of 1."""
    shares, shape = [], (EXPERIMENTS, runs)
    for truth in 0.5, 0.6, 0.7, 0.8, 0.9, 0.99:
        lead = stats.norm.ppf(truth) * np.hypot(1, their_spread)
        pairs = zip(rng.normal(lead, 1, shape), rng.normal(0, their_spread, shape), strict=True)
        found = [probability_of_improvement([ours], [theirs]) for ours, theirs in pairs]
        shares.append(np.mean([each.low <= truth <= each.high for each in found]))
    return float(min(shares))


def coverage() -> Table:
    rng, table = np.random.default_rng(2027), [["runs", *map(str, RUNS)]]
    for name, draw in SCORES.items():
        cells = (f"{score_coverage(draw, runs, rng):.0%}" if runs > 1 else "no interval" for runs in RUNS)
        table.append([f"score: {name}", *cells])
    for name, spread in ("equal spreads", 1), ("one method never varies", 0):
        cells = (f"{probability_coverage(spread, runs, rng):.0%}" for runs in RUNS)
        table.append([f"probability, at worst: {name}", *cells])
    return table


if __name__ == "__main__":
    rewrite(Path("docs/experiments.md"), {"coverage": coverage()})
