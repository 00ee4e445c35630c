"""Remembering what a codec derives from its weights, for as long as they stay the same."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_SMALL = 2**14  # numbers that take about a microsecond to compare


class _Mark(NamedTuple):
    """What shows whether a tensor has changed.

    Torch's version counter misses writes through `.data`, NumPy and fused optimisers, so small
    CPU tensors are compared byte for byte. The counter serves the rest.
    """

    address: int
    view: np.ndarray | None  # of a small tensor's memory
    content: bytes | int  # the bytes of `view`, or else the version

    @classmethod
    def of(cls, tensor: Tensor) -> _Mark:
        view = tensor.detach().numpy() if _comparable(tensor) else None
        return cls(tensor.data_ptr(), view, tensor._version if view is None else view.tobytes())


class _Memo:
    """A result, and the state of the tensors that it came from."""

    def __init__(self, sources: list[Tensor], result: Any) -> None:
        self.result = result
        # Holding the memory keeps its address from being reused by another tensor.
        self.held = [source.detach() for source in sources]
        self.marks = [_Mark.of(source) for source in sources]

    def is_fresh(self, sources: list[Tensor]) -> bool:
        for place, (address, view, content) in enumerate(self.marks):
            source = sources[place]
            if source.data_ptr() != address or content != (
                source._version if view is None else view.tobytes()
            ):
                return False
        return True

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copied or pickled module starts afresh."""
        return type(None), ()


def _comparable(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype != torch.bfloat16 and tensor.numel() <= _SMALL


def remembered[M: nn.Module, T](*names: str) -> Callable[[Callable[[M], T]], Callable[[M], T]]:
    """Cache a module's method that depends on the parameters and buffers `names` alone.

    It runs anew when any of them changes, moves or needs a gradient. Callers must not write to its result.
    """

    def decorate(method: Callable[[M], T]) -> Callable[[M], T]:
        key = f"_memo_of_{method.__name__}"

        @wraps(method)
        def recall(module: M) -> T:
            own, parameters, buffers = module.__dict__, module._parameters, module._buffers
            sources = []
            for name in names:
                # Several times faster than a module's `getattr`, which only a parametrisation needs.
                source = buffers[name] if name in buffers else parameters.get(name)
                source = getattr(module, name) if source is None else source
                sources.append(source)
                if source.requires_grad and (torch.is_grad_enabled() or not _comparable(source)):
                    own[key] = None
                    return method(module)
            memo = own.get(key)
            if memo is None or not memo.is_fresh(sources):
                if any(source.is_inference() and not _comparable(source) for source in sources):
                    return method(module)  # such a tensor has no version counter
                with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
                    memo = own[key] = _Memo(sources, method(module))
            return memo.result

        return recall

    return decorate
