"""Every experiment's results, seed by seed, kept on disk so that an interrupted run resumes."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import bootstrap

from commzoo.envs.mazes.mdp import Score
from scripts.graph_paper import mazes, tasks
from scripts.kept import kept

TUNING_SEEDS = range(100, 104)
SUCCESS, REWARD = (Score._fields.index(name) for name in ("success", "reward"))


def _each(folder: Path, name: str, experiment: Callable[[int], Any], seeds: Iterable[int]) -> list[Any]:
    return [kept(folder / f"{name}-{seed}.json", partial(experiment, seed)) for seed in seeds]


class Results:
    def __init__(self, folder: Path, seeds: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)

        def stacked(name: str, experiment: Callable[[int], Any]) -> dict[str, np.ndarray]:
            runs = _each(folder, name, experiment, range(seeds))
            return {key: np.array([run[key] for run in runs]) for key in runs[0]}

        # Each array has the seeds along its first axis.
        self.settings = tasks.best_settings(_each(folder, "tuning", tasks.tuning, TUNING_SEEDS))
        self.efficiency = stacked("efficiency", partial(tasks.efficiency, self.settings))
        self.unseen = stacked("unseen", mazes.unseen)
        self.by_dimension = stacked("dimension", mazes.by_dimension)
        self.by_ridge = stacked("ridge", mazes.by_ridge)
        self.transfer = stacked("transfer", tasks.transfer)
        self.larger = stacked("larger", mazes.larger)
        self.defaults = stacked("defaults", mazes.defaults)


def interval(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis, and the ends of its 95% bootstrap interval: [3, ...]."""
    found = bootstrap((values,), np.mean, n_resamples=2000, method="percentile", random_state=0)
    return np.array([values.mean(axis=0), *found.confidence_interval])
