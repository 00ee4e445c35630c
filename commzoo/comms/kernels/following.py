"""The compiled parts of following a moving object: its velocity, and where that puts it now.

A row of velocities holds one for each column, then the number of times that the object has been followed
from one sighting to a later one, then the steps between the last two.

A forecast has a table for each such number. By the age of a sighting, it gives for each column: the steps
of the velocity by which the object has moved on, the share of the velocity that is left, the share of a
surprise that corrects the velocity, and the variance of the prediction.
"""

import numpy as np

from commzoo.comms.fusion.sets import AGE
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
LEAD, DECAY, GAIN, DOUBT = range(4)
MOST_FOLLOWED = 3  # by then the filter has settled
SIGMAS = 5.0  # about how many deviations of a gap make up a tolerance
_ASTRAY = 0.5  # of a squared tolerance: after such a surprise the object has turned, or is another


@njit(cache=True, nogil=True)
def follow(velocities: Array, k: int, moved: Array, limit: Array, steps: int, forecast: Array) -> None:
    """Update row `k` for an object that has `moved` in so many `steps`, or that seems to, within `limit`."""
    width, astray = len(moved), False
    followed = int(velocities[k, width])
    for c in range(width):
        surprise = moved[c] - velocities[k, c] * forecast[followed, steps, LEAD, c]
        astray |= surprise**2 > _ASTRAY * (limit[c] ** 2 + SIGMAS**2 * forecast[followed, steps, DOUBT, c])
        velocities[k, c] *= forecast[followed, steps, DECAY, c]
        velocities[k, c] += forecast[followed, steps, GAIN, c] * surprise
    velocities[k, width], velocities[k, width + 1] = min(followed + 1, MOST_FOLLOWED), steps
    for c in range(width + 2 if astray else 0):
        velocities[k, c] = 0


@njit(cache=True, nogil=True)
def predicted(
    objects: Array, sizes: Array, tags: Array, velocities: Array, forecast: Array, bounds: Array
) -> Array:
    """A copy of `objects`, each moved on from its last sighting, within `bounds` [2, width]."""
    now = objects.copy()
    for row in range(len(sizes)):
        for i in range(sizes[row]):
            age = tags[row, i, AGE]
            for c in range(objects.shape[2] if age else 0):
                move = velocities[row, i, c] * forecast[0, age, LEAD, c]
                if move:
                    now[row, i, c] = min(max(now[row, i, c] + move, bounds[0, c]), bounds[1, c])
    return now
