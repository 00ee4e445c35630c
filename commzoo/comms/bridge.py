"""Crossing between tensors and the Numba kernels that choose rows."""

import numpy as np
import torch
from torch import Tensor


def to_numpy(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def chosen_rows(source: Tensor, index: np.ndarray, copied: np.ndarray) -> Tensor:
    """The rows of `source` [..., width] that a kernel chose, with zeros where `index` is -1.

    The kernel has already `copied` them, which is all that a frozen model needs. When a gradient
    has to reach `source`, they are gathered again in torch.
    """
    if not (source.requires_grad and torch.is_grad_enabled()):
        return torch.from_numpy(copied).to(source.device)
    rows = source.reshape(-1, source.shape[-1]).float()
    padded = torch.cat([rows.new_zeros(1, rows.shape[1]), rows])
    return padded.index_select(0, torch.from_numpy(index + 1).to(source.device).flatten()).view(copied.shape)
