"""One run across several processes. Without torch.distributed there is a single rank.

Every rank must make the same calls, in the same order. Only numbers and bytes pass, never pickles.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from commzoo.errors import UsageError

if TYPE_CHECKING:  # a job that has one rank, and no use of its own for torch, starts sooner without it
    from torch import Tensor


def _group() -> Any:
    """torch.distributed, if this process has joined others."""
    dist = sys.modules.get("torch.distributed")
    return dist if dist and dist.is_available() and dist.is_initialized() else None


def launched() -> bool:
    """Whether this process is one of several, joined or not."""
    return rank_count() > 1 or ("RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1")


@contextmanager
def joined() -> Iterator[None]:
    """Join the ranks that torchrun started, unless the caller has."""
    if _group() or not launched():
        yield
        return
    import torch

    dist = torch.distributed
    if not dist.is_available():
        raise UsageError(f"torch {torch.__version__} was built without torch.distributed: drop torchrun")
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if (dist := _group()) else 0


def rank_count() -> int:
    return dist.get_world_size() if (dist := _group()) else 1


def summed(tensor: Tensor) -> Tensor:
    """The sum over all ranks, each of which must call this. `tensor` itself may be overwritten."""
    if rank_count() > 1:
        _group().all_reduce(tensor)
    return tensor


def maximum(tensor: Tensor) -> Tensor:
    """As `summed`, for the greatest of each entry."""
    if rank_count() > 1:
        _group().all_reduce(tensor, _group().ReduceOp.MAX)
    return tensor


def greatest(*numbers: int) -> list[int]:
    """Each of `numbers`, at its greatest over all ranks."""
    if rank_count() == 1:
        return [*map(int, numbers)]
    import torch

    return maximum(torch.tensor(numbers, dtype=torch.int64)).tolist()


def answer_of(sender: int, work: Callable[[], bytes | None]) -> bytes:
    """Do `work` on one rank, and give all its answer. If it is refused there, all stop for that reason."""
    if rank_count() == 1:
        return work() or b""
    import torch

    content, failed = b"", False
    if rank() == sender:
        try:
            content = work() or b""
        except (UsageError, OSError) as error:
            content, failed = str(error).encode(), True
    size, refused = greatest(len(content), failed)
    buffer = np.frombuffer(content.ljust(size), np.uint8).copy()
    if size:
        torch.distributed.broadcast(torch.from_numpy(buffer), sender)
    if refused:
        raise UsageError(buffer.tobytes().decode())
    return buffer.tobytes()
