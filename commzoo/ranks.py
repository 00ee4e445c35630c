"""One run across several processes. Without torch.distributed there is a single rank.

Every rank must make the same calls, in the same order. Only numbers and bytes pass, never pickles.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from commzoo.errors import UsageError


def launched() -> bool:
    """Whether this process is one of several, joined or not."""
    return rank_count() > 1 or ("RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1")


@contextmanager
def joined() -> Iterator[None]:
    """Join the ranks that torchrun started, unless the caller has."""
    if dist.is_initialized() or not launched():
        yield
        return
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def rank_count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def summed(tensor: Tensor) -> Tensor:
    """The sum over all ranks, each of which must call this. `tensor` itself may be overwritten."""
    if rank_count() > 1:
        dist.all_reduce(tensor)
    return tensor


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each of `tensors` by its mean over all ranks, in one exchange."""
    if rank_count() > 1:
        means = summed(torch.cat([each.flatten() for each in tensors])) / rank_count()
        for each, mean in zip(tensors, means.split([each.numel() for each in tensors]), strict=True):
            each.copy_(mean.view_as(each))


def greatest(*numbers: int) -> list[int]:
    """Each of `numbers`, at its greatest over all ranks."""
    values = torch.tensor(numbers, dtype=torch.int64)
    if rank_count() > 1:
        dist.all_reduce(values, dist.ReduceOp.MAX)
    return values.tolist()


def answer_of(sender: int, work: Callable[[], bytes | None]) -> bytes:
    """Do `work` on one rank, and give all its answer. If it is refused there, all stop for that reason."""
    if rank_count() == 1:
        return work() or b""
    content, failed = b"", False
    if rank() == sender:
        try:
            content = work() or b""
        except (UsageError, OSError) as error:
            content, failed = str(error).encode(), True
    size, refused = greatest(len(content), failed)
    buffer = np.frombuffer(content.ljust(size), np.uint8).copy()
    if size:
        dist.broadcast(torch.from_numpy(buffer), sender)
    if refused:
        raise UsageError(buffer.tobytes().decode())
    return buffer.tobytes()
