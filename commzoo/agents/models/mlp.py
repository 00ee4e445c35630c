"""Linear layers with ReLU between them. On the CPU, kernels run small ones in about half of torch's time."""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.normaliser import Normaliser, has_kernel
from commzoo.comms.arrays import first_order, kernels_take, to_numpy
from commzoo.comms.kernels.cores import parts_for, torch_is_quicker
from commzoo.comms.kernels.layers import Stack, backwards, forwards
from commzoo.comms.kernels.pooling import Pooling, pool_backwards, pool_forwards
from commzoo.threads import in_parts

type Array = np.ndarray
WIDEST = 320  # beyond it a layer leaves the cache, and BLAS does better
_OBJECT_COST = 8  # pooling a usual set is about as much work as so many rows


def quickest_dtype(hidden: int) -> str:
    """To learn in on this CPU. Kernels work in float32, and torch's bfloat16 is slow where it is emulated."""
    has = torch.cpu.get_capabilities()
    return "bfloat16" if hidden > WIDEST and (has.get("avx512_bf16") or has.get("amx_bf16")) else "float32"


class MLP(nn.Module):
    """`widths` are those of the input and of each layer. No ReLU follows the last.

    All its `weights` are one vector, since each further tensor costs autograd and Adam as much as hundreds of
    rows do. They are stored as those of an `nn.Sequential` would be.
    """

    def __init__(self, *widths: int) -> None:
        super().__init__()
        made = [nn.Linear(*pair) for pair in pairwise(widths)]
        self.weights = nn.Parameter(nn.utils.parameters_to_vector(nn.ModuleList(made).parameters()).detach())
        self.widths, self.small = np.array(widths), max(widths) <= WIDEST
        self._sizes = [size for a, b in pairwise(widths) for size in (a * b, b)]

    def layers(self, weights: Tensor | None = None) -> list[tuple[Tensor, Tensor]]:
        """Each one's matrix [outputs, inputs] and bias, as views of `weights`, which default to its own."""
        parts = (self.weights if weights is None else weights).split(self._sizes)
        return [
            (matrix.view(len(bias), -1), bias) for matrix, bias in zip(parts[::2], parts[1::2], strict=True)
        ]

    def forward(self, rows: Tensor, first: int = 0, stop: int | None = None) -> Tensor:
        """[rows, outputs], perhaps from the `first` layer on, or up to that before `stop`."""
        weights: Tensor = self.weights
        widths = self.widths
        if first or stop:
            stop = stop or len(widths) - 1
            weights = weights[sum(self._sizes[: 2 * first]) : sum(self._sizes[: 2 * stop])]
            widths = widths[first : stop + 1]
        fits = rows.ndim == 2 and self._kernels_serve(rows, widths)
        if fits and not torch_is_quicker(rows.shape[0] * weights.shape[0]):
            if torch.is_grad_enabled():
                return _Layers.apply(weights, widths, rows)
            return torch.from_numpy(_forwards(to_numpy(weights), widths, to_numpy(rows), keep=False)[0])
        for k, (matrix, bias) in enumerate(self.layers()[first:stop]):
            rows = nn.functional.linear(rows.relu_() if k else rows, matrix, bias)
        return rows.float()

    def pooled(
        self, own: Tensor, objects: Tensor, mask: Tensor, of_own: Normaliser, of_objects: Normaliser
    ) -> Tensor:
        """`own` [sets, s], then the maximum of 0 and the outputs for each set's `objects` [sets, n, inputs].

        Only those in bool `mask` [sets, n] count. The two normalisers are applied first.
        """
        if given := self.pooling(own, objects, mask, of_own, of_objects):
            if torch.is_grad_enabled():
                return _Pooling.apply(self.weights, given)
            return torch.from_numpy(_pooled(given, keep=False)[0])
        present = mask.flatten().nonzero()[:, 0]
        rows = self(of_objects(objects.flatten(0, 1).index_select(0, present)))
        owners = (present // mask.shape[1])[:, None].expand_as(rows)
        largest = rows.new_zeros(len(mask), rows.shape[1]).scatter_reduce(0, owners, rows, "amax")
        return torch.cat([of_own(own), largest], dim=1)

    def pooling(
        self, own: Tensor, objects: Tensor, mask: Tensor, of_own: Normaliser, of_objects: Normaliser
    ) -> Pooling | None:
        """The arguments of `pooled` for kernels, if those can take them."""
        frozen = not (own.requires_grad or objects.requires_grad)
        agree = objects.shape[:2] == mask.shape and len(own) == len(mask)
        usual = mask.dtype is torch.bool and has_kernel(of_own) and has_kernel(of_objects)
        if not (frozen and agree and usual and self._kernels_serve(objects, self.widths)):
            return None
        standards = of_own.standard(own.shape[1]), of_objects.standard(objects.shape[2])
        arrays = to_numpy(own), to_numpy(objects), to_numpy(mask)
        return Pooling(to_numpy(self.weights), self.widths, *arrays, *standards)

    def _kernels_serve(self, given: Tensor, widths: Array) -> bool:
        fits = self.small and given.dtype is torch.float32 and given.shape[-1] == widths[0]
        return fits and kernels_take(given)

    def _stored(self, prefix: str) -> dict[str, Tensor]:
        named = (zip(("weight", "bias"), layer, strict=True) for layer in self.layers(self.weights.detach()))
        return {f"{prefix}{2 * k}.{name}": part for k, layer in enumerate(named) for name, part in layer}

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        state.update(self._stored(prefix))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """Layers that are missing, or of another shape, are left for torch to refuse."""
        own = self._stored(prefix)
        if all(name in state and state[name].shape == part.shape for name, part in own.items()):
            state[prefix + "weights"] = torch.cat([state.pop(name).flatten() for name in own])
        super()._load_from_state_dict(state, prefix, *others)


def _forwards(weights: Array, widths: Array, x: Array, keep: bool) -> tuple[Array, dict[int, Stack]]:
    """The outputs, and what each thread kept for the backward pass, by its first row."""
    out = np.empty((len(x), widths[-1]), np.float32)

    def work(start: int, stop: int) -> tuple[int, Stack]:
        return start, forwards(weights, widths, x[start:stop], out[start:stop], keep)

    return out, dict(in_parts(work, len(x), parts_for(len(x), len(weights))))


def _pooled(given: Pooling, keep: bool) -> tuple[Array, dict[int, tuple[Stack, Array]]]:
    """As `_forwards`."""
    out = np.empty((len(given.own), given.own.shape[1] + given.widths[-1]), np.float32)

    def work(start: int, stop: int) -> tuple[int, tuple[Stack, Array]]:
        return start, pool_forwards(given, start, stop, out, keep)

    return out, dict(in_parts(work, len(out), parts_for(len(out), _OBJECT_COST * len(given.weights))))


class _Layers(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, widths: Array, rows: Tensor) -> Tensor:
        out, context.kept = _forwards(to_numpy(weights), widths, to_numpy(rows), keep=True)
        return torch.from_numpy(out)

    @staticmethod
    @first_order
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor | None]:
        given, kept, wanted = to_numpy(gradient), context.kept, context.needs_input_grad[2]
        of_rows = np.empty((len(given) * wanted, kept[0].widths[0]), np.float32)

        def work(start: int, stop: int) -> Array:
            return backwards(kept[start], given[start:stop], of_rows[start:stop])

        of_weights = reduce(np.add, in_parts(work, len(given), len(kept)))
        return torch.from_numpy(of_weights), None, torch.from_numpy(of_rows) if wanted else None


class _Pooling(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, given: Pooling) -> Tensor:
        out, context.kept = _pooled(given, keep=True)
        return torch.from_numpy(out)

    @staticmethod
    @first_order
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        given, kept = to_numpy(gradient), context.kept

        def work(start: int, stop: int) -> Array:
            return pool_backwards(*kept[start], given[start:stop])

        of_weights = reduce(np.add, in_parts(work, len(given), len(kept)))
        return torch.from_numpy(of_weights), None
