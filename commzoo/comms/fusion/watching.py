"""Learning how objects move while a team runs, where neither its scheme nor its env or user says."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from commzoo.comms.fusion.linking import link, motion_of
from commzoo.comms.fusion.motion import Motion
from commzoo.comms.fusion.sets import AGE, HOPS, MAX_TAG
from commzoo.envs.engine.jit import njit

type Array = np.ndarray
_WINDOW = 32  # steps that are kept, and the most that pass between two fits
_FULLEST = 256  # objects in a frame, beyond which no more are added
FIRST_DRIFT = 0.3  # of a column's scale: a guess, for an object that has not been seen to move


@njit(cache=True, nogil=True)
def most_direct(objects: Array, sizes: Array, tags: Array) -> tuple[Array, int]:
    """Of the first set's youngest objects, those from fewest hops away; and their age."""
    if not sizes[0]:
        return objects[0, :0], 0
    ranks = tags[0, : sizes[0], AGE] * (MAX_TAG + 1) + tags[0, : sizes[0], HOPS]
    return objects[0, : sizes[0]][ranks == ranks.min()], ranks.min() // (MAX_TAG + 1)


class Watcher:
    """Keeps the last frames of a few sensors, and fits a `motion` to them: often at first, then seldom."""

    def __init__(self, scale: Array, noise: Array) -> None:
        self._scale, self._noise = scale, noise
        self.motion = Motion.bounded_by(FIRST_DRIFT * scale)
        self.steps = 0
        self._frames: dict[int, dict[int, Array]] = {}  # by step, then by sensor
        self._fitted_at, self._fits, self._held, self._news = 0, 0, 0, False

    def advance(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps % _WINDOW < steps:  # only now and then, since it takes time
            self._frames = {step: each for step, each in self._frames.items() if step > self.steps - _WINDOW}

    def see(self, sensor: int, objects: Array, age: int = 0) -> None:
        """Add `objects` [n, width] to what this `sensor` found `age` steps ago."""
        frames = self._frames.setdefault(self.steps - age, {})
        known = frames.get(sensor, objects[:0])
        if len(objects) and len(known) < _FULLEST:
            frames[sensor], self._news = np.concatenate([known, objects[:_FULLEST]]), True

    def learn(self, held: int) -> bool:
        """Fit `motion` again if that is due. Says whether it has changed.

        It is due at once if more objects are `held` than at the last fit, as they are when one outruns it.
        """
        due = held > self._held or self.steps - self._fitted_at >= min(self._fits**2 // 32, _WINDOW)
        if not (due and self._news):
            return False
        nothing = np.empty((0, len(self._scale)))
        steps = [self._frames.get(step, {}) for step in range(self.steps + 1 - _WINDOW, self.steps + 1)]
        sensors = sorted({sensor for frames in steps for sensor in frames})
        sequences = [[frames.get(sensor, nothing) for frames in steps] for sensor in sensors]
        links, first_in_step = link(sequences, self._scale, self._noise), self.steps > self._fitted_at
        self._fitted_at, self._held, self._news = self.steps, held, False
        if not (links.before >= 0).any():
            return False
        self.motion, self._fits = motion_of(links, self._scale, self._noise), self._fits + first_in_step
        return True

    def state_dict(self) -> dict[str, Any]:
        counts = [self.steps, self._fitted_at, self._fits, self._held, self._news]
        frames = [[step, *frame] for step, frames in self._frames.items() for frame in frames.items()]
        return {"counts": counts, "frames": frames, "motion": list(self.motion)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps, self._fitted_at, self._fits, self._held, self._news = state["counts"]
        self.motion, self._frames = Motion(*state["motion"]), {}
        for step, sensor, objects in state["frames"]:
            self._frames.setdefault(step, {})[sensor] = objects
