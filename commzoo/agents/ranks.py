"""One run across several processes. Without torch.distributed there is a single rank."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor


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
