"""Matrix products of small layers, one tile at a time, with what follows each done while it is in registers.

BLAS copies both matrices before it multiplies them, and torch then passes over the result again for the bias
and for ReLU. For layers of up to a few hundred units, that takes longer than the product.

Every array is float32 and holds whole tiles, whatever lies past the numbers that count.
"""

from typing import Any

import numpy as np
from llvmlite import binding  # type: ignore[import-untyped]

from commzoo.comms.kernels.simd import filled, larger, load, multiply_add, repeated, store, where_positive
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
ROWS = 6
COLUMNS = 32 if binding.get_host_cpu_features().get("avx512f") else 16
"""A tile fills twelve vector registers."""
BLOCK = 16 * ROWS
"""Rows that go through all layers together, and so stay in the cache."""


@njit(cache=True, nogil=True)
def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@njit(cache=True, nogil=True)
def stride_for(width: int) -> int:
    """An odd number of cache lines, so that the rows of a column do not push each other out of the cache."""
    return rounded_up(width, COLUMNS) | 16


@njit(inline="always")
def _tile(a: Array, b: Array, i: int, j: int, depth: int, first: Any) -> Any:
    """`first` + a[i : i + ROWS, :depth] @ b[:depth, j : j + COLUMNS], as a vector for each row."""
    s0 = s1 = s2 = s3 = s4 = s5 = first
    for k in range(depth):
        row = load(b, (k, j), COLUMNS)
        s0 = multiply_add(repeated(a, (i, k), COLUMNS), row, s0)
        s1 = multiply_add(repeated(a, (i + 1, k), COLUMNS), row, s1)
        s2 = multiply_add(repeated(a, (i + 2, k), COLUMNS), row, s2)
        s3 = multiply_add(repeated(a, (i + 3, k), COLUMNS), row, s3)
        s4 = multiply_add(repeated(a, (i + 4, k), COLUMNS), row, s4)
        s5 = multiply_add(repeated(a, (i + 5, k), COLUMNS), row, s5)
    return s0, s1, s2, s3, s4, s5


@njit(cache=True, nogil=True)
def affine(x: Array, matrix: Array, inputs: int, outputs: int, least: float, out: Array) -> None:
    """out = max(x @ matrix[:inputs] + matrix[inputs], least): the bias is one more row of the matrix."""
    floor = filled(least, COLUMNS)
    for j in range(0, outputs, COLUMNS):
        bias = load(matrix, (inputs, j), COLUMNS)
        for i in range(0, len(x), ROWS):
            sums = _tile(x, matrix, i, j, inputs, bias)
            for r in range(ROWS):
                store(out, (i + r, j), larger(sums[r], floor))


@njit(cache=True, nogil=True)
def gated(x: Array, matrix: Array, inputs: int, outputs: int, gates: Array, out: Array) -> None:
    """out = x @ matrix, but 0 where `gates` are not above 0. Empty `gates` shut nothing."""
    for j in range(0, outputs, COLUMNS):
        for i in range(0, len(x), ROWS):
            sums = _tile(x, matrix, i, j, inputs, filled(0, COLUMNS))
            for r in range(ROWS):
                kept = where_positive(sums[r], load(gates, (i + r, j), COLUMNS)) if len(gates) else sums[r]
                store(out, (i + r, j), kept)


@njit(cache=True, nogil=True)
def add_outer(a: Array, b: Array, rows: int, columns: int, out: Array) -> None:
    """out[:rows, :columns] += a.T @ b"""
    turned = a.T
    for j in range(0, columns, COLUMNS):
        for i in range(0, rows, ROWS):
            sums = _tile(turned, b, i, j, len(a), filled(0, COLUMNS))
            for r in range(ROWS):
                store(out, (i + r, j), load(out, (i + r, j), COLUMNS) + sums[r])


@njit(cache=True, nogil=True)
def add_rows(a: Array, columns: int, out: Array) -> None:
    """out[:columns] += the sum of the rows of `a`"""
    for j in range(0, columns, COLUMNS):
        total = load(out, (j,), COLUMNS)
        for i in range(len(a)):
            total = total + load(a, (i, j), COLUMNS)
        store(out, (j,), total)
