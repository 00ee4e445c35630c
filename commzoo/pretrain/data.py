"""Where the sets to pretrain on come from: Gaussian noise, a user's file, or random play in an env."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from commzoo.comms.codecs.base import MAX_CAPACITY, MAX_LATENT, MAX_WIDTH
from commzoo.comms.fusion.recording import Recording, play_task, random_play
from commzoo.comms.wrappers.oracle import OracleWorlds
from commzoo.envs import flat_actions
from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.engine.batch import Batch
from commzoo.envs.external.adapted import as_parallel_env
from commzoo.envs.external.copies import blaming_the_env
from commzoo.envs.external.follower import Follower, Geometry, OfEnv, layout_of
from commzoo.envs.external.vmas import VmasWorlds, is_vmas
from commzoo.envs.makers import Maker
from commzoo.envs.policies import RandomPolicy
from commzoo.envs.rng import streams
from commzoo.envs.sensor import Sensor
from commzoo.envs.task import Task
from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError
from commzoo.pretrain.scenes import Source, gaussian
from commzoo.pretrain.set_files import read_sets
from commzoo.pretrain.stored import Stored, first_held_out
from commzoo.pretrain.tables import read_frames

type Array = np.ndarray
CAPACITY = 16  # unless the data or the user says otherwise
MAX_SET_NUMBERS = MAX_LATENT - 1  # a latent may spend one number on the count
_PLAYED_STEPS = 2000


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
    objects, mask = read_sets(path)
    loose = objects.ndim == 2
    if loose:
        objects, mask, capacity = objects[:, None], mask[:, None], capacity or CAPACITY
    stored = Stored.of(path.name, objects, mask)
    capacity = capacity or max(int(stored.sizes.max()), 2)
    require_size(capacity, objects.shape[-1])
    training, held_out = (part.dealt(capacity) for part in stored.split(path.name))
    measured = held_out.at_every_size(capacity) if loose else held_out.as_they_are(capacity)
    source = training.at_every_size(capacity)
    return Data(path.name, source, capacity, *stored.units(), held_out=measured, split=True)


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


def from_task(task: Task, capacity: int | None, seed: int) -> Data:
    """What a random team knows between its members. The card is measured on further episodes."""
    capacity, name = capacity or CAPACITY, type(task).__name__
    require_size(capacity, task.object_width)
    worlds, policy = (
        OracleWorlds(Batch(task, max(512 // task.n_agents, 1)), capacity),
        RandomPolicy([task.action_space()], seed),
    )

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
    return _with_sensor(data, Sensor.of(task), play_task(task, 512, seed))


def from_env(
    env: Any, capacity: int | None, seed: int, policy: Callable | None = None, places: OfEnv | None = None
) -> Data:
    """The team's observations while it acts at random, or as `policy(observations) -> actions` says.

    `env` is any that `comms.wrap` takes. The card is measured on further episodes.
    """
    if is_vmas(env):
        env = VmasWorlds(env, geometry=Geometry(places=places))
    if isinstance(env, Worlds):
        if policy:
            raise UsageError("a batch is played at random; `policy` is for a single env")
        return from_batch(env, capacity, seed)
    env, geometry = as_parallel_env(env), Geometry(places=places)
    layout = layout_of(env, geometry)
    if isinstance(env, TaskEnv) and env.task and layout.are_sets and not policy:
        return from_task(env.task, capacity, seed)
    follower = Follower(env, layout, geometry)
    size, capacity = _sizes(layout.sensor, layout.slots, len(layout.agents), capacity)
    states = (streams(seed, len(layout.agents) + 2)[:, 0] >> 33).tolist()
    choosers = {agent: deepcopy(space) for agent, space in layout.action_spaces.items()}
    for space, state in zip(choosers.values(), states[1:-1], strict=True):
        space.seed(state)
    name = getattr(env, "metadata", {}).get("name", type(env).__name__)

    def at_random(agent: Any) -> Any:
        if agent not in follower.masks or not layout.mask_sizes[agent]:
            return choosers[agent].sample()
        chooser = RandomPolicy([choosers[agent]], int(choosers[agent].np_random.integers(2**63)))
        mask = follower.sensed.action_mask[:, [layout.rows[agent]]]
        row = chooser({"self": mask, "action_mask": mask}, np.zeros(1, bool)).ravel()
        return flat_actions.from_row(choosers[agent], row)

    def play(seed: int, steps: int) -> Recording:
        (observations, _), seen, fresh = follower.reset(seed), [], [True]
        for _ in range(steps):
            seen.append(layout.sets(follower.sensed))
            fresh.append(not follower.listed)
            if not follower.listed:
                observations, _ = follower.reset()
                continue
            actions = (
                policy(observations) if policy else {agent: at_random(agent) for agent in follower.listed}
            )
            observations, *_ = follower.step(actions)
        return Recording.of(seen, fresh[:-1])

    steps = max(min(_PLAYED_STEPS, 8000 // len(choosers)), 50)
    training, held_out = play(states[0], steps), play(states[-1], steps // 2)
    data = _from_play(name, _stored(name, training, size), _stored(name, held_out, size), capacity)
    return _with_sensor(data, layout.sensor, training)


def from_batch(worlds: Worlds, capacity: int | None, seed: int) -> Data:
    """What the agents of a bare batch observe while they act at random."""
    name, policy, view = "batch", RandomPolicy(worlds.action_spaces, seed), worlds.reset(seed)
    if not isinstance(view.obs, Mapping):
        raise UsageError("this batch is wrapped already")
    size, capacity = _sizes(worlds.sensor, view.obs["mask"].shape[2], worlds.n_agents, capacity)
    steps = max(min(worlds.time_limit or 100, 500), _PLAYED_STEPS // worlds.n_worlds)
    stride = max(steps * worlds.n_worlds // _PLAYED_STEPS, 1)

    def play(view: View) -> Stored:
        seen = []
        for t in range(steps):
            if t % stride == 0:
                seen.append(view.obs)
            view = worlds.step(policy(view.obs, np.zeros(worlds.n_worlds, bool))).view
        return _stored(name, Recording.of(seen, np.zeros((len(seen), worlds.n_worlds), bool)), size)

    data = _from_play(name, play(view), play(worlds.reset()), capacity)
    return _with_sensor(data, worlds.sensor, None if worlds.sensor.signed else random_play(worlds, seed))


def from_maker(maker: Maker, capacity: int | None, seed: int) -> Data:
    if maker.task is not None:
        return from_task(maker.task, capacity, seed)
    with maker.specimen() as (env, places), blaming_the_env("reset or step"):
        data = from_env(env, capacity, seed, places=places)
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
