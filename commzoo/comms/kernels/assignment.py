"""Optimal assignment on a sparse graph, in which a row may also stay alone."""

import numpy as np

from commzoo.envs.engine.jit import njit

type Array = np.ndarray


@njit(cache=True, nogil=True)
def assign(first: Array, column: Array, benefit: Array, rows: int, columns: int, chosen: Array) -> None:
    """Give each row its own column, or -1, in `chosen`, for the greatest total of positive `benefit`.

    Row j may take `column[first[j] : first[j + 1]]`. This is the method of shortest augmenting paths
    (Jonker and Volgenant, 1987); column `columns + j` stands for row j staying alone.
    """
    total = columns + rows
    price, distance, profit = np.zeros(total), np.full(total, np.inf), np.zeros(rows)
    owner, reached_from, reached = np.full(total, -1), np.empty(total, np.int64), np.empty(total, np.int64)
    settled = np.zeros(total, np.bool_)
    for new in range(rows):
        row, length, count = new, 0.0, 0
        while True:
            for edge in range(first[row], first[row + 1] + 1):
                alone = edge == first[row + 1]
                k = columns + row if alone else column[edge]
                through = length + profit[row] + price[k] - (0.0 if alone else benefit[edge])
                if not settled[k] and through < distance[k]:
                    if distance[k] == np.inf:
                        reached[count] = k
                        count += 1
                    distance[k], reached_from[k] = through, row
            end, length = -1, np.inf
            for k in reached[:count]:
                if not settled[k] and (distance[k] < length or (distance[k] == length and owner[k] < 0)):
                    end, length = k, distance[k]
            if owner[end] < 0:
                break
            settled[end], row = True, owner[end]

        profit[new] -= length
        for k in reached[:count]:
            if settled[k]:
                price[k] += length - distance[k]
                profit[owner[k]] -= length - distance[k]
            settled[k], distance[k] = False, np.inf
        while True:
            row = owner[end] = reached_from[end]
            chosen[row], end = end, chosen[row]
            if row == new:
                break
    for row in range(rows):
        if chosen[row] >= columns:
            chosen[row] = -1


def assigned(benefit: Array) -> Array:
    """For each row of `benefit` its own column, or -1, for the greatest total of the positive entries."""
    rows, columns = np.nonzero(benefit > 0)
    first, chosen = np.searchsorted(rows, np.arange(len(benefit) + 1)), np.empty(len(benefit), np.int64)
    assign(first, columns.astype(np.int32), benefit[rows, columns].astype(np.float32), *benefit.shape, chosen)
    return chosen
