"""Algorithms turn experience into better policies. A new one is a file here and a line in ALGORITHMS."""

from commzoo.agents.algorithms.algorithm import Algorithm, AlgorithmOptions
from commzoo.agents.algorithms.experience import Experience
from commzoo.agents.algorithms.ppo import MAPPO, PPO

__all__ = ["ALGORITHMS", "Algorithm", "AlgorithmOptions", "Experience"]

ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": PPO, "mappo": MAPPO}
