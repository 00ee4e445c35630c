"""Time pretraining, fusion and training on the CPU and on a GPU, and print a table to report."""

import platform
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import tyro

from commzoo import comms
from commzoo.devices import device_named
from commzoo.errors import UsageError
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning
from commzoo.pretrain.data import from_gaussian
from commzoo.pretrain.recipe import Pretraining, Recipe
from scripts.timing import seconds

type Work = Callable[[], object]


def pretraining(device: str) -> Work:
    return Pretraining(from_gaussian(16), Recipe(device=device)).update


def fusing(device: str, agents: int) -> Work:
    scheme, ring = comms.load("pisa-96").to(device), torch.arange(agents, device=device)
    z = scheme.codec.encode(torch.randn(agents, 3, 6))
    return partial(scheme.fuse, z, torch.stack([ring, ring.roll(1)]))


def training(device: str, **options: Any) -> Work:
    config = Learning.of({"steps": 10**9, **options}).resolved()
    return assembly(config, config.scheme()).trainer(device).update


CASES: dict[str, Callable[[str], Work]] = {
    "pretraining: a batch": pretraining,
    "`fuse`: 16,384 agents": partial(fusing, agents=16_384),
    "training: an update, with the defaults": training,
    "training: an update of `--comms attention`": partial(training, comms="attention"),
    **{
        f"training: an update of 2,048 worlds, 512 wide, in {dtype}": partial(
            training, worlds=2048, hidden=512, dtype=dtype, ppo={"minibatch": 32_768}
        )
        for dtype in ("float32", "bfloat16")
    },
}


def milliseconds(work: Work, device: torch.device) -> float:
    def finished() -> None:
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    return 1000 * seconds(finished)


def main(device: str = "cuda") -> None:
    """Time the CPU against a device.

    Args:
        device: cuda, cuda:N, or cpu to try the script without a GPU.
    """
    try:
        other = device_named(device)
    except UsageError as error:
        sys.exit(str(error))
    name = torch.cuda.get_device_name(other) if other.type == "cuda" else "the CPU"
    print(f"{name}; {torch.get_num_threads()} {platform.machine()} threads; torch {torch.__version__}\n")
    print(f"| | ms on cpu | ms on {device} | ratio |\n| --- | --- | --- | --- |")
    for case, build in CASES.items():
        here, there = milliseconds(build("cpu"), torch.device("cpu")), milliseconds(build(device), other)
        print(f"| {case} | {here:.1f} | {there:.1f} | {here / there:.2f} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
