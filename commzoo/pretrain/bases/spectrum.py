"""Eigenvectors that depend on neither the solver nor the run, even where eigenvalues repeat."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

_DENSE = 1000  # up to this size, a dense solver is the faster
_SPARE = 16  # further eigenvectors, so that the last eigenspace that is wanted comes whole


class Eigenpairs(NamedTuple):
    values: np.ndarray  # [count]
    vectors: np.ndarray  # [size, count]


def _canonical(values: np.ndarray, vectors: np.ndarray, count: int) -> Eigenpairs:
    """A solver may return any rotation of an eigenspace. Projecting fixed probes onto it picks one."""
    cuts = np.flatnonzero(np.abs(np.diff(values)) > 1e-10 * np.abs(values).max()) + 1
    rng = np.random.default_rng(0)
    chosen: list[np.ndarray] = []
    for space in np.split(vectors, cuts[: np.searchsorted(cuts, count) + 1], axis=1):
        if sum(each.shape[1] for each in chosen) < count:
            turn, upper = np.linalg.qr(space.T @ rng.normal(size=space.shape[::-1]).T)
            chosen.append(space @ (turn * np.sign(np.diag(upper))))
    return Eigenpairs(values[:count], np.hstack(chosen)[:, :count])


def lowest(matrix: sparse.csr_array, count: int) -> Eigenpairs:
    """Up to `count` eigenvalues and eigenvectors of a sparse positive semi-definite matrix, rising."""
    size = matrix.shape[0]
    if size <= max(_DENSE, 2 * (count + _SPARE)):
        values, vectors = linalg.eigh(matrix.toarray(), driver="evd")
        return _canonical(values, vectors, count)
    start = np.random.default_rng(0).normal(size=size)
    values, vectors = eigsh(matrix.tocsc(), count + _SPARE, sigma=-1e-4, v0=start)
    order = values.argsort()
    return _canonical(values[order], vectors[:, order], count)


def highest(matrix: np.ndarray, count: int) -> Eigenpairs:
    """Up to `count` eigenvalues and eigenvectors of a dense symmetric matrix, falling."""
    values, vectors = linalg.eigh(matrix, driver="evd")
    return _canonical(values[::-1], vectors[:, ::-1], count)
