"""Multi-agent RL environments with pretrained communication."""

from commzoo.envs.registry import make, make_batch, register

__all__ = ["make", "make_batch", "register"]
