"""A different affine map for each count, as dense matrices: the quick form of a small frozen codec."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.arrays import to_numpy
from commzoo.envs.engine.jit import njit

_ROWS, _COLUMNS = 4, 32  # the kernel takes this many at once, so matrices are padded to multiples


class FoldedMaps:
    """`function(x [sets, inputs], count)`, which is affine in x and reads only its first `used[count]`.

    Torch would have to gather a matrix for each set, or sort the sets by count. It gives no gradients.
    """

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor], inputs: int, used: list[int]) -> None:
        probes = torch.eye(inputs + 1, inputs)  # the unit vectors, then zero
        images = np.stack([function(probes, torch.full((inputs + 1,), n)).numpy() for n in range(len(used))])
        self.outputs, self.used = images.shape[2], np.array(used)
        images = np.pad(images, [(0, 0), (0, 0), (0, -self.outputs % _COLUMNS)])
        self.biases = images[:, -1].copy()
        self.matrices = np.pad(images[:, :-1] - images[:, -1:], [(0, 0), (0, -inputs % _ROWS), (0, 0)])

    def __call__(self, x: Tensor, count: Tensor) -> Tensor:
        inputs, counts = to_numpy(x), to_numpy(count)
        result = np.empty((len(counts), self.outputs), np.float32)
        _apply(inputs, counts, self.used, self.matrices, self.biases, result)
        return torch.from_numpy(result)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _apply(
    x: np.ndarray,
    count: np.ndarray,
    used: np.ndarray,
    matrices: np.ndarray,
    biases: np.ndarray,
    out: np.ndarray,
) -> None:
    if len(x) != len(count) or x.shape[1] < used.max():
        raise IndexError("the sets do not fit their counts")
    row, total = np.zeros(matrices.shape[1] + _ROWS, np.float32), np.empty(matrices.shape[2], np.float32)
    for s in range(len(x)):
        n = count[s]
        if not 0 <= n < len(used):
            raise IndexError("a count is out of range")
        size = used[n]
        for i in range(size):
            row[i] = x[s, i]
        for i in range(_ROWS):
            row[size + i] = 0
        for k in range(len(total)):
            total[k] = biases[n, k]
        for i in range(0, size, _ROWS):
            m, a, b, c, d = matrices[n, i : i + _ROWS], row[i], row[i + 1], row[i + 2], row[i + 3]
            for k in range(len(total)):
                total[k] += a * m[0, k] + b * m[1, k] + c * m[2, k] + d * m[3, k]
        for k in range(out.shape[1]):
            out[s, k] = total[k]
