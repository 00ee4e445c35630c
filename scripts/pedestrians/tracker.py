"""The control: a plain tracker, written for this very scene."""

import numpy as np
from scipy.optimize import linear_sum_assignment

type Array = np.ndarray
GRID = 0.125  # metres; a coordinate takes one byte
EDGE = 0.3  # metres; the best of 0, 0.3, 0.6 and 1 on the frames that are not reported
HEADER = bytes(6)  # as long as a node's


def _assigned(a: Array, b: Array, gate: float) -> tuple[Array, Array]:
    """The pairs with the least squared distance, where staying apart costs that of the `gate`."""
    squared = np.square(a[:, None] - b).sum(2)
    i, j = linear_sum_assignment(np.minimum(squared, gate**2))
    return i[squared[i, j] < gate**2], j[squared[i, j] < gate**2]


class Tracker:
    """Sends only its own readings. It joins a step's readings by optimal assignment within `join`, and
    assigns the result, within `follow`, to tracks that move on at their velocity, smoothed by `gain`.

    Given the places [n, 2] where people were `seen` in other frames, it drops an unsensed track that comes
    within `EDGE` of their bounding box's side, as a pretrained scheme does at the exits that it has learned.

    The defaults are the best of a grid of 36, with memory 1, on the frames that are not reported.
    """

    def __init__(
        self,
        memory: int,
        seen: Array | None = None,
        join: float = 0.6,
        follow: float = 0.9,
        gain: float = 0.4,
    ) -> None:
        self.memory, self.join, self.follow, self.gain = memory, join, follow, gain
        self._inside = (-np.inf, np.inf) if seen is None else (seen.min(0) + EDGE, seen.max(0) - EDGE)
        self._tracks = np.empty((0, 6))  # x, y, vx, vy, age, times followed
        self._own = self._joined = np.empty((0, 2))
        self._counts = np.empty(0)

    def observe(self, objects: Array, position: Array) -> None:
        tracks = self._updated()
        self._tracks = tracks[tracks[:, 4] < self.memory]
        self._tracks[:, :2] += self._tracks[:, 2:4]
        self._tracks[:, 4] += 1
        self._own, self._joined, self._counts = objects, objects.copy(), np.ones(len(objects))

    def message(self) -> bytes:
        return HEADER + np.rint(self._own / GRID + 64).clip(0, 255).astype(np.uint8).tobytes()

    def receive(self, data: bytes) -> None:
        heard = (np.frombuffer(data[len(HEADER) :], np.uint8).reshape(-1, 2) - 64.0) * GRID
        i, j = _assigned(self._joined, heard, self.join)
        self._counts[i] += 1
        self._joined[i] += (heard[j] - self._joined[i]) / self._counts[i, None]
        new = np.delete(heard, j, axis=0)
        self._joined, self._counts = np.r_[self._joined, new], np.r_[self._counts, np.ones(len(new))]

    def known(self) -> Array:
        return self._updated()[:, :2]

    def _updated(self) -> Array:
        tracks = self._tracks.copy()
        i, j = _assigned(tracks[:, :2], self._joined, self.follow)
        gain = np.maximum(self.gain, 1 / (tracks[i, 5:] + 1))
        tracks[i, 2:4] += gain * (self._joined[j] - tracks[i, :2]) / tracks[i, 4:5]
        tracks[i, :2], tracks[i, 4] = self._joined[j], 0
        tracks[i, 5] += 1
        low, high = self._inside
        tracks = tracks[(tracks[:, 4] == 0) | ((tracks[:, :2] > low) & (tracks[:, :2] < high)).all(1)]
        return np.r_[tracks, np.pad(np.delete(self._joined, j, axis=0), [(0, 0), (0, 4)])]
