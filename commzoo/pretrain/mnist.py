"""MNIST's digits as structured objects for codecs. Cameras show the same ones."""

from commzoo.envs.mnist import digits

__all__ = ["digits"]
