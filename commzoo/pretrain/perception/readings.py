"""Where raw readings come from: a user's array, a stretch of play, or a camera that shows new things."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from commzoo.envs.reading import Reading
from commzoo.envs.sensor import Sensor
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError
from commzoo.pretrain.perception.sightings import Sightings
from commzoo.pretrain.play import Frame, batch_frames

type Array = np.ndarray
type Pairing = Literal["places", "steps", "both"]
_STORED_NUMBERS = 2**25  # of a stretch of play: 128 MiB
_HELD_OUT = 0.1
_LONGEST_WAIT = 64  # steps for which a camera may show nothing twice


class Readings(ABC):
    """Draws are flat, float32 [n, reading.size]. Those that are `held_out` never come up in training."""

    reading: Reading
    sensor: Sensor | None = None
    """Whose they are, if they come from play."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int, held_out: bool = False) -> Array: ...

    @abstractmethod
    def pairs(self, rng: np.random.Generator, count: int, how: Pairing, held_out: bool = False) -> Array:
        """[2, count, reading.size]: two views of each of `count` things."""

    @staticmethod
    def of_array(array: Array, reading: Reading) -> Readings:
        """[n, *reading.shape], of which the last tenth is held out. Its `steps` are its consecutive rows."""
        if len(array) < 4:
            raise UsageError(
                f"pretraining needs 4 readings or more, since the last are held out, not {len(array)}"
            )
        flat, cut = array.reshape(len(array), reading.size), -max(int(len(array) * _HELD_OUT), 2)
        parts = []
        for part in flat[:cut], flat[cut:]:
            nobody = np.zeros(len(part), np.int64)
            rows = part.astype(np.float32, copy=False)
            parts.append(Sightings(rows, np.zeros((len(part), 2)), np.arange(len(part)), nobody, nobody))
        return _Stored(reading, None, *parts)

    @staticmethod
    def of_play(play: Callable[[bool], Iterator[Frame]], sensor: Sensor, steps: int) -> Readings:
        """From `steps` frames of `play(held_out)`. If they would not fit, runs of two are left out evenly."""
        assert sensor.reading

        def thinned(frames: Iterator[Frame], steps: int) -> Iterator[Frame]:
            numbers, begun = 0, np.zeros(1, bool)
            for step, obs, fresh in frames:
                if step >= steps:
                    return
                begun = begun | fresh
                if step % 2 == 0:
                    kept = numbers <= _STORED_NUMBERS * step / steps
                if kept:
                    yield step, obs, begun
                    numbers, begun = numbers + int(obs["mask"].sum()) * sensor.width, np.zeros(1, bool)

        training = Sightings.of(thinned(play(False), steps), sensor)
        return _Stored(
            sensor.reading, sensor, training, Sightings.of(thinned(play(True), steps // 2), sensor)
        )

    @staticmethod
    def of_camera(worlds: Worlds) -> Readings:
        """Each draw comes from new episodes of a bare batch, so it shows new things."""
        return _Fresh(worlds)


def _paired(sightings: Sightings, sensor: Sensor | None, how: Pairing) -> Array:
    sensor = sensor or Sensor(1)
    found = [sightings.at_one_place(sensor)] if how != "steps" else []
    return np.concatenate(
        found + ([sightings.in_consecutive_steps(sensor)] if how != "places" else []), axis=1
    )


def _no_pairs(how: Pairing) -> UsageError:
    when = {"places": "by two agents at one place", "steps": "in consecutive steps", "both": "twice"}[how]
    return UsageError(f"nothing was sensed {when}; choose --perception.pairs augmentation")


def _nothing_sensed() -> UsageError:
    return UsageError("a random team sensed nothing, so there are no readings to pretrain on")


class _Stored(Readings):
    def __init__(self, reading: Reading, sensor: Sensor | None, *parts: Sightings) -> None:
        if not all(len(part.readings) for part in parts):
            raise _nothing_sensed()
        self.reading, self.sensor, self._parts = reading, sensor, parts
        self._pairs: dict[tuple[Pairing, bool], Array] = {}

    def draw(self, rng: np.random.Generator, count: int, held_out: bool = False) -> Array:
        readings = self._parts[held_out].readings
        return readings[rng.choice(len(readings), count, replace=count > len(readings))]

    def pairs(self, rng: np.random.Generator, count: int, how: Pairing, held_out: bool = False) -> Array:
        if (how, held_out) not in self._pairs:
            self._pairs[how, held_out] = _paired(self._parts[held_out], self.sensor, how)
        pairs = self._pairs[how, held_out]
        if not pairs.size:
            raise _no_pairs(how)
        return self._parts[held_out].readings[rng.choice(pairs, count, count > pairs.shape[1], axis=1)]


class _Fresh(Readings):
    def __init__(self, worlds: Worlds) -> None:
        assert worlds.sensor.reading
        self.reading, self.sensor, self._worlds = worlds.sensor.reading, worlds.sensor, worlds

    def draw(self, rng: np.random.Generator, count: int, held_out: bool = False) -> Array:
        return self._views(rng, count, None)[0]

    def pairs(self, rng: np.random.Generator, count: int, how: Pairing, held_out: bool = False) -> Array:
        return self._views(rng, count, how)

    def _views(self, rng: np.random.Generator, count: int, how: Pairing | None) -> Array:
        found, total, steps, worlds = [], 0, 2, self._worlds
        while total < count:
            sightings = Sightings.of(batch_frames(worlds, int(rng.integers(2**62)), steps), worlds.sensor)
            views = _paired(sightings, self.sensor, how) if how else np.arange(len(sightings.step))[None]
            found.append(sightings.readings[rng.permutation(views, axis=1)[:, : count - total]])
            total += views.shape[1]
            if views.shape[1] < worlds.n_worlds and steps < _LONGEST_WAIT:
                steps *= 2  # episodes start with little in view
            elif not total:
                raise _no_pairs(how) if how else _nothing_sensed()
        return np.concatenate(found, axis=1)
