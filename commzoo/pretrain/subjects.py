"""What a scheme is pretrained on: the raw readings, if there are any, and then the sets of objects."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from commzoo.array_files import read_numbers, read_pictures
from commzoo.comms.perception import Perception
from commzoo.envs.engine.batch import Batch
from commzoo.envs.external.copies import blaming_the_env
from commzoo.envs.external.follower import OfEnv
from commzoo.envs.makers import Maker
from commzoo.envs.reading import Kind, Reading
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds
from commzoo.pretrain.data import Data, from_env, from_maker, from_sets
from commzoo.pretrain.perception import Readings
from commzoo.pretrain.play import PLAYED_STEPS, EnvPlay, as_played, batch_frames

_PLAYERS = 512  # agents of a task that play at once


class Subject(NamedTuple):
    """Each part is worked out when it is called. `sets` takes the stage that the readings gave, or None."""

    readings: Callable[[], Readings | None]
    sets: Callable[[Perception | None], Data]

    @classmethod
    def of_sets(cls, sets: Data) -> Subject:
        return cls(lambda: None, lambda _: sets)

    @classmethod
    def of_env(
        cls, env: Any, capacity: int | None, seed: int, policy: Callable | None, places: OfEnv | None
    ) -> Subject:
        sets = partial(from_env, env, capacity, seed, policy, places)
        return cls(lambda: _readings(as_played(env, seed, policy, places), seed), sets)

    @classmethod
    def of_maker(cls, maker: Maker, capacity: int | None, seed: int) -> Subject:
        def readings() -> Readings | None:
            if maker.task is not None:
                return _readings(maker.task, seed)
            with maker.specimen() as (env, places), blaming_the_env("reset or step"):
                return _readings(as_played(env, seed, None, places), seed)

        return cls(readings, partial(from_maker, maker, capacity, seed))

    @classmethod
    def of_file(cls, path: Path, kind: Kind, capacity: int | None) -> Subject:
        """A file whose rows are readings of this `kind`. Each becomes one object."""
        flat = kind in ("scan", "vector")
        array = read_numbers(path, "[n, numbers]", 2) if flat else read_pictures(path)

        def sets(stage: Perception | None) -> Data:
            objects = stage.encode(array) if stage else array.reshape(len(array), -1)
            return from_sets(path.name, objects, np.ones(len(objects), bool), capacity)

        return cls(lambda: Readings.of_array(array, Reading(array.shape[1:], kind)), sets)


def _readings(played: Task | Worlds | EnvPlay, seed: int) -> Readings | None:
    if isinstance(played, EnvPlay):
        sensor = played.layout.sensor
        return Readings.of_play(played.frames, sensor, played.steps) if sensor.reading else None
    if not (played.reading if isinstance(played, Task) else played.sensor.reading):
        return None
    worlds = Batch(played, max(_PLAYERS // played.n_agents, 1)) if isinstance(played, Task) else played
    if worlds.has_task and worlds.task.has_camera:
        return Readings.of_camera(worlds)
    steps = max(min(worlds.time_limit or 100, 500), PLAYED_STEPS // worlds.n_worlds, 8)
    return Readings.of_play(
        lambda held_out: batch_frames(worlds, seed + held_out, steps), worlds.sensor, steps
    )
