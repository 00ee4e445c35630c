"""Conversions between tensors, NumPy arrays, and whatever array-like a user gives."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from commzoo.errors import UsageError

_CPU = torch.device("cpu")
_INTERPRETED = numba.config.DISABLE_JIT  # tiles reach past the end of a slice, which NumPy refuses
_UNEVEN = "pad sets of different sizes, and give a mask"


def to_numpy(tensor: Tensor) -> np.ndarray:
    if not tensor.is_cpu:
        tensor = tensor.cpu()
    return np.ascontiguousarray((tensor.detach() if tensor.requires_grad else tensor).numpy())


def kernels_take(tensor: Tensor) -> bool:
    """Whether a kernel may stand in for torch: on the CPU, unless torch traces or lowers the precision."""
    if _INTERPRETED:
        return False
    if not tensor.is_cpu or type(tensor) is not Tensor or torch._C._are_functorch_transforms_active():
        return False
    return not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """For a kernel's backward pass. Torch's `once_differentiable` may take a second derivative as 0."""

    @wraps(backward)
    def checked(*given: Any) -> Any:
        if torch.is_grad_enabled():
            raise UsageError("commzoo's kernels take no create_graph: use torch.func for second derivatives")
        return backward(*given)

    return checked


def as_array(values: Any) -> np.ndarray:
    return to_numpy(values) if isinstance(values, Tensor) else np.asarray(values)


def real_array(name: str, values: Any) -> np.ndarray:
    """A user's tensor, nested lists or array of any layout, as an array that torch and Numba both take."""
    try:
        array = as_array(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} must be one array of numbers; {_UNEVEN}") from error
    if array.dtype.kind == "c":
        raise UsageError(f"{name} must be real, not complex")
    if array.dtype.kind not in "biuf":
        raise UsageError(f"{name} must be one array of numbers, not of {array.dtype}; {_UNEVEN}")
    plain = array.dtype in (np.float32, np.int64, np.bool_)
    array = np.require(array, None if plain else np.float64, ["C", "W", "A"])
    # An axis of length 1 counts as contiguous even if it is reversed.
    return array.copy() if min(array.strides, default=0) < 0 else array


def real_tensor(name: str, values: Any) -> Tensor:
    """As `real_array`, but a tensor keeps its device and its gradient."""
    if isinstance(values, Tensor) and not values.is_complex():
        return values
    return torch.from_numpy(real_array(name, values))


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    """`array` as a tensor, which on the CPU shares its memory."""
    tensor = torch.from_numpy(array)
    return tensor if device == _CPU else tensor.to(device)


def beside(other: Tensor, array: np.ndarray) -> Tensor:
    """`array` as a tensor on the device of `other`."""
    return torch.from_numpy(array) if other.is_cpu else on_device(array, other.device)


def chosen_rows(sources: Sequence[Tensor], origin: np.ndarray, copied: np.ndarray) -> Tensor:
    """The rows that a kernel chose from `sources`, each [..., width]; `origin` numbers them, -1 for none.

    The kernel has already `copied` them, which is all that a frozen model needs. When a gradient
    has to reach a source, they are gathered again in torch.
    """
    values = beside(sources[0], copied)
    if not (torch.is_grad_enabled() and any(source.requires_grad for source in sources)):
        return values
    width = copied.shape[-1]
    rows = torch.cat([values.new_zeros(1, width), *(source.reshape(-1, width).float() for source in sources)])
    gathered = rows.index_select(0, torch.from_numpy(origin + 1).to(rows.device).flatten()).view(copied.shape)
    return values + (gathered - gathered.detach())
