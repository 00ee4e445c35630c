"""The maps of linear codecs, whose offsets and gains depend on each set's count.

Torch has to gather a row of each table for each set, and multiplies empty slots like any other. So where
no gradient is wanted, on the CPU, kernels do the same sums in one pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from commzoo.comms.arrays import to_numpy
from commzoo.comms.kernels.counting_sort import grouped
from commzoo.comms.kernels.simd import below, bit_length, filled, load, magnitude, multiply_add, store
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_SETS, _COLUMNS = 4, 32  # the product's kernel takes this many at once
_LONGEST = 192  # a larger matrix leaves the cache, and BLAS does better
_LEAST = np.finfo(np.float32).smallest_subnormal
_MOST_FOLDED = 2**18  # entries of all counts' dense matrices; more would not stay in the cache
_SHARED = 2048  # sets from which several of torch's threads beat a kernel's one


def _kernel_serves(x: Tensor, count: Tensor, table: Tensor) -> bool:
    plain = x.is_cpu and x.dtype is table.dtype is torch.float32 and count.dtype is torch.int64
    tracked = torch.jit.is_tracing() or (torch.is_grad_enabled() and (x.requires_grad or table.requires_grad))
    return plain and not tracked and (x.shape[0] < _SHARED or torch.get_num_threads() == 1)


class BothWays[T](NamedTuple):
    """A map and its inverse."""

    forward: T
    back: T


@dataclass(frozen=True, kw_only=True)
class Rescaling:
    """(x - minus) * times[count] + plus[count], for x [sets, n]. The tables are [counts, n]."""

    minus: Tensor | None = None
    times: Tensor
    plus: Tensor | None = None

    def __call__(self, x: Tensor, count: Tensor) -> Tensor:
        if _kernel_serves(x, count, self.times):
            return torch.from_numpy(_rescaled(to_numpy(x), to_numpy(count), *self._arrays))
        x, times = x if self.minus is None else x - self.minus, self.times.index_select(0, count)
        return x * times if self.plus is None else self.plus.index_select(0, count).addcmul_(x, times)

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        times = to_numpy(self.times)
        minus = np.zeros_like(times[0]) if self.minus is None else to_numpy(self.minus)
        # Adding -0 changes nothing, not even the sign of a zero.
        return minus, times, np.full_like(times, -0.0) if self.plus is None else to_numpy(self.plus)


class DenseMaps(NamedTuple):
    """(x - minus[count]) @ matrices[count] + plus[count], by the kernel alone, so without gradients.

    Inputs and outputs are padded to multiples of `_COLUMNS`. A single matrix serves every count.
    """

    minus: Array  # [counts, inputs]
    matrices: Array  # [counts or 1, padded inputs, padded outputs]
    plus: Array  # [counts, padded outputs]
    wanted: Array  # [counts]: the products past so many outputs may be left out
    outputs: int

    @staticmethod
    def serve(x: Tensor, entries: int) -> bool:
        """Whether matrices with so many `entries` in all are the quick way to map `x`."""
        return entries <= _MOST_FOLDED and x.is_cpu and x.dtype is torch.float32 and not x.requires_grad

    @classmethod
    def folded(cls, function: Callable[[Tensor, Tensor], Tensor], inputs: int, counts: int) -> DenseMaps:
        """`function(x [sets, inputs], count)`, which is affine in x, as one matrix for each count."""
        probes = torch.eye(inputs + 1, inputs)  # the unit vectors, then zero
        images = torch.stack([function(probes, torch.full((inputs + 1,), n)) for n in range(counts)])
        outputs = images.shape[2]
        images = pad(images, (0, -outputs % _COLUMNS))
        matrices = pad(images[:, :-1] - images[:, -1:], (0, 0, 0, -inputs % _COLUMNS))
        wanted = (matrices.any(1) * torch.arange(1, matrices.shape[2] + 1)).amax(1)
        minus = np.zeros((counts, inputs), np.float32)
        return cls(minus, to_numpy(matrices), to_numpy(images[:, -1]), to_numpy(wanted), outputs)

    def __call__(self, x: Tensor, count: Tensor) -> Tensor:
        result = _product(to_numpy(x), to_numpy(count), self.minus, self.matrices, self.plus, self.wanted)
        return torch.from_numpy(result if result.shape[1] == self.outputs else result[:, : self.outputs])


@dataclass(frozen=True, kw_only=True)
class Product:
    """(x - minus[count]) @ matrix + plus[count], with at least one of the two tables.

    With `wanted`, results past the first `wanted * count` may be left out.
    """

    minus: Tensor | None = None
    matrix: Tensor
    plus: Tensor | None = None
    wanted: int | None = None

    def __call__(self, x: Tensor, count: Tensor) -> Tensor:
        if self._fits and x.shape[0] >= _SETS and _kernel_serves(x, count, self.matrix):
            return self._dense(x, count)
        x = x if self.minus is None else x - self.minus.index_select(0, count)
        return (
            x @ self.matrix if self.plus is None else self.plus.index_select(0, count).addmm_(x, self.matrix)
        )

    @cached_property
    def _fits(self) -> bool:
        return max(self.matrix.shape) <= _LONGEST and not any(n % _COLUMNS for n in self.matrix.shape)

    @cached_property
    def _dense(self) -> DenseMaps:
        inputs, outputs = self.matrix.shape
        counts = max(len(table) for table in (self.minus, self.plus) if table is not None)
        minus, plus = (
            np.zeros((counts, size), np.float32) if table is None else to_numpy(table)
            for table, size in ((self.minus, inputs), (self.plus, outputs))
        )
        wanted = np.full(counts, outputs) if self.wanted is None else self.wanted * np.arange(counts)
        matrix = self.matrix.detach().clone(memory_format=torch.contiguous_format)  # torch aligns its memory
        return DenseMaps(minus, matrix.numpy()[None], plus, wanted, outputs)


@dataclass(frozen=True, kw_only=True)
class Inset:
    """into[count], with x[:, skip:] written over it from column `at` on, as far as it goes."""

    into: Tensor
    at: int = 0
    skip: int = 0

    def __call__(self, x: Tensor, count: Tensor) -> Tensor:
        size = min(x.shape[1] - self.skip, self.into.shape[1] - self.at)
        if _kernel_serves(x, count, self.into):
            arrays = map(to_numpy, (x, count, self.into))
            return torch.from_numpy(_inset(*arrays, self.at, self.skip, size))
        into = self.into.index_select(0, count)
        return torch.cat([into[:, : self.at], x.narrow(1, self.skip, size), into[:, self.at + size :]], 1)


@njit(cache=True, nogil=True)
def _check(x: Array, count: Array, counts: int, columns: int) -> None:
    if x.shape != (len(count), columns):
        raise IndexError("the sets do not fit their counts")
    for n in count:
        if not 0 <= n < counts:
            raise IndexError("a count is out of range")


@njit(cache=True, nogil=True, fastmath={"contract"})
def _rescaled(x: Array, count: Array, minus: Array, times: Array, plus: Array) -> Array:
    _check(x, count, *times.shape)
    out = np.empty(x.shape, np.float32)
    for s in range(len(x)):
        n = count[s]
        for k in range(x.shape[1]):
            out[s, k] = (x[s, k] - minus[k]) * times[n, k] + plus[n, k]
    return out


@njit(cache=True, nogil=True)
def _inset(x: Array, count: Array, into: Array, at: int, skip: int, size: int) -> Array:
    _check(x, count, len(into), x.shape[1])
    out = np.empty((len(x), into.shape[1]), np.float32)
    for s in range(len(x)):
        n = count[s]
        for k in range(out.shape[1]):
            out[s, k] = into[n, k]
        for k in range(size):
            out[s, np.uint64(at + k)] = x[s, np.uint64(skip + k)]
    return out


@njit(cache=True, nogil=True)
def _product(x: Array, count: Array, minus: Array, matrices: Array, plus: Array, wanted: Array) -> Array:
    """Each sum runs through its terms in order, so a set's result does not depend on its company."""
    _check(x, count, *minus.shape)
    out = np.empty((len(x), plus.shape[1]), np.float32)
    rows = np.zeros((_SETS, matrices.shape[1]), np.float32)
    whole = x.shape[1] - x.shape[1] % _COLUMNS
    # Sets are taken in order of their counts, so that those taken together are as full, and share a matrix.
    starts, order = grouped(count, np.arange(len(x)), len(minus))
    for m in range(len(matrices)):
        stop = len(x) if len(matrices) == 1 else starts[m + 1]
        for first in range(starts[m], stop, _SETS):
            inputs, outputs = 0, 0
            for r in range(_SETS):
                s = order[min(first + r, stop - 1)]  # the last set stands in for those that are missing
                outputs = max(outputs, wanted[count[s]])
                for i in range(0, whole, _COLUMNS):
                    values = load(x, (s, i), _COLUMNS) - load(minus, (count[s], i), _COLUMNS)
                    store(rows, (r, i), values)
                    nonzero = below(magnitude(values), _LEAST) ^ ((1 << _COLUMNS) - 1)
                    inputs = max(inputs, i + bit_length(nonzero) if nonzero else 0)
                for i in range(whole, x.shape[1]):
                    rows[r, i] = x[s, i] - minus[count[s], i]
                    inputs = max(inputs, i + 1 if rows[r, i] != 0 else 0)
            for k in range(0, out.shape[1], _COLUMNS):
                a = b = c = d = filled(0, _COLUMNS)
                for i in range(inputs if k < outputs else 0):
                    weights = load(matrices, (m, i, k), _COLUMNS)
                    a, b = multiply_add(weights, rows[0, i], a), multiply_add(weights, rows[1, i], b)
                    c, d = multiply_add(weights, rows[2, i], c), multiply_add(weights, rows[3, i], d)
                for r, total in enumerate((a, b, c, d)):
                    s = order[min(first + r, stop - 1)]
                    store(out, (s, k), total + load(plus, (count[s], k), _COLUMNS))
    return out
