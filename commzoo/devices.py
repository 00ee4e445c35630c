"""The device that a user names."""

import os

import torch

from commzoo.errors import UsageError


def device_named(name: str) -> torch.device:
    """`cpu`, `cuda` or `cuda:N`, if this machine has it. Under torchrun, `cuda` is the rank's own GPU."""
    kind, colon, number = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise UsageError(f"device must be cpu, cuda or cuda:N, not {name!r}")
    index, count = int(number or os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    if index >= count:
        raise UsageError(
            f"there is no cuda:{index}: torch {torch.__version__} finds {count} GPUs; use --device cpu"
        )
    return torch.device(kind, index)
