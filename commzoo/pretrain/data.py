"""Where the sets to pretrain on come from: Gaussian noise, a user's file, or random play in an env."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from commzoo.comms.codecs.base import MAX_CAPACITY, MAX_LATENT, MAX_WIDTH
from commzoo.comms.fusion.recording import Recording, random_play
from commzoo.comms.perception import Perception
from commzoo.comms.wrappers.oracle import OracleWorlds
from commzoo.comms.wrappers.perceived import Perceiver, perceived
from commzoo.envs.engine.batch import Batch
from commzoo.envs.external.copies import blaming_the_env
from commzoo.envs.external.follower import OfEnv
from commzoo.envs.makers import Maker
from commzoo.envs.policies import RandomPolicy
from commzoo.envs.sensor import Sensor
from commzoo.envs.task import Task
from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError
from commzoo.pretrain.play import PLAYED_STEPS, as_played, players
from commzoo.pretrain.scenes import Source, gaussian
from commzoo.pretrain.set_files import read_sets
from commzoo.pretrain.stored import Stored, first_held_out
from commzoo.pretrain.tables import read_frames

type Array = np.ndarray
CAPACITY = 16  # unless the data or the user says otherwise
MAX_SET_NUMBERS = MAX_LATENT - 1  # a latent may spend one number on the count


class Data(NamedTuple):
    name: str
    source: Source
    capacity: int
    shift: Array  # [width]
    scale: Array
    noise: Array | float = 0.0
    """The sensor's, where the env states it."""
    held_out: Source | None = None
    """Sets that `source` never gives, for the card. Synthetic data needs none, as each draw is new."""
    split: bool = False
    """Whether those were cut from the same stored sets as `source`."""
    signed: bool = False
    """As in `Sensor`."""
    frames: Sequence[Array] | None = None
    """A recorded scene's consecutive frames, without the held-out ones."""
    play: tuple[Recording, Sensor] | None = None
    """What a team sensed, step by step."""


def require_size(capacity: int, width: int) -> None:
    if width > MAX_WIDTH:
        raise UsageError(f"an object of {width:,} numbers is past the limit of {MAX_WIDTH:,}: embed it first")
    if capacity > MAX_CAPACITY or capacity * width > MAX_SET_NUMBERS:
        raise UsageError(
            f"sets of {capacity:,} objects of width {width:,} are past the limit of {MAX_CAPACITY:,} "
            f"objects and {MAX_SET_NUMBERS:,} numbers: choose a smaller `capacity`"
        )


def from_gaussian(capacity: int | None, width: int = 6) -> Data:
    capacity = capacity or CAPACITY
    return Data("gaussian", gaussian(capacity, width), capacity, np.zeros(width), np.ones(width))


def from_file(path: Path, capacity: int | None) -> Data:
    """The sets that `read_sets` finds, of which a tenth is held out. The range covers them all."""
    return from_sets(path.name, *read_sets(path), capacity)


def from_sets(name: str, objects: Array, mask: Array, capacity: int | None) -> Data:
    loose = objects.ndim == 2
    if loose:
        objects, mask, capacity = objects[:, None], mask[:, None], capacity or CAPACITY
    stored = Stored.of(name, objects, mask)
    capacity = capacity or max(int(stored.sizes.max()), 2)
    require_size(capacity, objects.shape[-1])
    training, held_out = (part.dealt(capacity) for part in stored.split(name))
    measured = held_out.at_every_size(capacity) if loose else held_out.as_they_are(capacity)
    source = training.at_every_size(capacity)
    return Data(name, source, capacity, *stored.units(), held_out=measured, split=True)


def from_table(path: Path, capacity: int | None, columns: Sequence[int | str] | None = None) -> Data:
    """The frames that `read_frames` finds. The last tenth is held out, and the range covers them all."""
    frames = read_frames(path, columns)
    whole = Stored.of_frames(path.name, frames)
    capacity = capacity or max(int(whole.sizes.max()), 2)
    require_size(capacity, whole.objects.shape[1])
    cut = first_held_out(path.name, frames)
    training, held_out = (Stored.of_frames(path.name, part) for part in (frames[:cut], frames[cut:]))
    source, measured = training.dealt(capacity).at_every_size(capacity), held_out.dealt(capacity)
    data = Data(path.name, source, capacity, *whole.units(), held_out=measured.as_they_are(capacity))
    return data._replace(split=True, frames=frames[:cut])


def _from_play(name: str, training: Stored, held_out: Stored, capacity: int) -> Data:
    source, measured = training.dealt(capacity).at_every_size(capacity), held_out.dealt(capacity)
    return Data(name, source, capacity, *training.units(), held_out=measured.as_they_are(capacity))


def from_task(task: Task, capacity: int | None, seed: int, perception: Perception | None = None) -> Data:
    """What a random team knows between its members. The card is measured on further episodes."""
    capacity, name = capacity or CAPACITY, type(task).__name__
    bare = perceived(Batch(task, max(512 // task.n_agents, 1)), perception)
    require_size(capacity, bare.sensor.width)
    worlds, policy = OracleWorlds(bare, capacity), players(bare, seed)

    def play(seed: int | None) -> Stored:
        view, seen = worlds.reset(seed), []
        for t in range(100):
            if t % 4 == 0:
                seen.append(view.obs)
            view = worlds.step(policy(view.obs, np.zeros(worlds.n_worlds, bool))).view
        objects, mask = (
            np.concatenate([np.concatenate(obs[key]) for obs in seen]) for key in ("objects", "mask")
        )
        return Stored.of(name, objects, mask)

    data = _from_play(name, play(seed), play(None), capacity)
    # A piece of a map neither moves nor is sensed again.
    return _with_sensor(data, bare.sensor, None if task.map_layout else random_play(bare, seed))


def from_env(
    env: Any,
    capacity: int | None,
    seed: int,
    policy: Callable | None = None,
    places: OfEnv | None = None,
    perception: Perception | None = None,
) -> Data:
    """The team's observations while it acts at random, or as `policy(observations) -> actions` says.

    `env` is any that `comms.wrap` takes. The card is measured on further episodes.
    """
    played = as_played(env, seed, policy, places)
    if isinstance(played, Task):
        return from_task(played, capacity, seed, perception)
    if isinstance(played, Worlds):
        return from_batch(perceived(played, perception), capacity, seed)
    name, layout = played.name, played.layout
    perceiver = perception and Perceiver(perception, layout.sensor, len(layout.agents))
    sensor = perceiver.sensor if perceiver else layout.sensor
    size, capacity = _sizes(sensor, layout.slots, len(layout.agents), capacity)

    def play(held_out: bool) -> Recording:
        frames = [(perceiver(obs) if perceiver else obs, fresh) for _, obs, fresh in played.frames(held_out)]
        return Recording.of(*zip(*frames, strict=True))

    training, held_out = play(False), play(True)
    data = _from_play(name, _stored(name, training, size), _stored(name, held_out, size), capacity)
    return _with_sensor(data, sensor, training)


def from_batch(worlds: Worlds, capacity: int | None, seed: int) -> Data:
    """What the agents of a bare batch observe while they act at random."""
    name, policy, view = "batch", RandomPolicy(worlds.action_spaces, seed), worlds.reset(seed)
    if not isinstance(view.obs, Mapping):
        raise UsageError("this batch is wrapped already")
    size, capacity = _sizes(worlds.sensor, view.obs["mask"].shape[2], worlds.n_agents, capacity)
    steps = max(min(worlds.time_limit or 100, 500), PLAYED_STEPS // worlds.n_worlds)
    stride = max(steps * worlds.n_worlds // PLAYED_STEPS, 1)

    def play(view: View) -> Stored:
        seen = []
        for t in range(steps):
            if t % stride == 0:
                seen.append(view.obs)
            view = worlds.step(policy(view.obs, np.zeros(worlds.n_worlds, bool))).view
        return _stored(name, Recording.of(seen, np.zeros((len(seen), worlds.n_worlds), bool)), size)

    data = _from_play(name, play(view), play(worlds.reset()), capacity)
    return _with_sensor(data, worlds.sensor, None if worlds.sensor.signed else random_play(worlds, seed))


def from_maker(maker: Maker, capacity: int | None, seed: int, perception: Perception | None = None) -> Data:
    if maker.task is not None:
        return from_task(maker.task, capacity, seed, perception)
    with maker.specimen() as (env, places), blaming_the_env("reset or step"):
        data = from_env(env, capacity, seed, places=places, perception=perception)
    return data._replace(name=maker.name) if data.name == "batch" else data


def _sizes(sensor: Sensor, slots: int, n_agents: int, capacity: int | None) -> tuple[int, int]:
    """The objects in one set, and the capacity for them.

    A team's signed objects make one set. Its members' own sets overlap, so each of those counts alone.
    """
    size = n_agents if sensor.signed else slots
    capacity = capacity or (min(max(size, 2), 64) if sensor.signed else max(CAPACITY, size))
    require_size(capacity, sensor.width)
    return size, capacity


def _stored(name: str, recording: Recording, size: int) -> Stored:
    objects = recording.objects.reshape(-1, size, recording.objects.shape[-1])
    return Stored.of(name, objects, recording.mask.reshape(-1, size))


def _with_sensor(data: Data, sensor: Sensor, recording: Recording | None) -> Data:
    noise = 0.0 if sensor.noise is None else np.asarray(sensor.noise)
    play = None if sensor.signed or recording is None else (recording, sensor)
    return data._replace(noise=noise, signed=sensor.signed, play=play)
