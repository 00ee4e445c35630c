"""Where the sets to pretrain on come from: Gaussian noise, a user's file, or random play in an env."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.comms.codecs.base import MAX_CAPACITY, MAX_LATENT, MAX_WIDTH
from commzoo.comms.wrappers.fused import OracleWorlds
from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.engine.batch import Batch
from commzoo.envs.external.observations import Elements, Roster
from commzoo.envs.policies import RandomPolicy
from commzoo.envs.rng import streams
from commzoo.envs.task import Task
from commzoo.errors import UsageError
from commzoo.pretrain.scenes import Source, gaussian
from commzoo.pretrain.set_files import read_sets
from commzoo.pretrain.stored import Stored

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


def require_size(capacity: int, width: int) -> None:
    if width > MAX_WIDTH:
        raise UsageError(
            f"an element of {width:,} numbers is past the limit of {MAX_WIDTH:,}: embed it first"
        )
    if capacity > MAX_CAPACITY or capacity * width > MAX_SET_NUMBERS:
        raise UsageError(
            f"sets of {capacity:,} elements of width {width:,} are past the limit of {MAX_CAPACITY:,} "
            f"elements and {MAX_SET_NUMBERS:,} numbers: choose a smaller `capacity`"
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

    return _from_play(name, play(seed), play(None), capacity)._replace(noise=np.array(task.object_noise()))


def from_env(env: ParallelEnv, capacity: int | None, seed: int, policy: Callable | None = None) -> Data:
    """The team's observations while it acts at random, or as `policy(observations) -> actions` says.

    The card is measured on further episodes.
    """
    elements = Elements(env)
    if isinstance(env, TaskEnv) and elements.are_sets and not policy:
        return from_task(env.task, capacity, seed)
    # A team's signed elements make one set. Its members' own sets overlap, so each counts alone.
    size = elements.slots if elements.are_sets else len(elements.agents)
    capacity = capacity or (max(CAPACITY, size) if elements.are_sets else min(max(size, 2), 64))
    require_size(capacity, elements.sensor.width)
    states = (streams(seed, len(elements.agents) + 2)[:, 0] >> 33).tolist()
    chooser: dict[str, spaces.Space] = {agent: deepcopy(env.action_space(agent)) for agent in elements.agents}
    for space, state in zip(chooser.values(), states[1:-1], strict=True):
        space.seed(state)
    name = getattr(env, "metadata", {}).get("name", type(env).__name__)

    def play(seed: int, steps: int) -> Stored:
        observations, seen = env.reset(seed=seed)[0], []
        roster = Roster(env)
        for _ in range(steps):
            seen.append(elements.read(observations, elements.present(roster.present)))
            if not roster.live:
                observations, roster = env.reset()[0], Roster(env)
                continue
            actions = policy(observations) if policy else {a: chooser[a].sample() for a in roster.live}
            observations, _, terminated, truncated, _ = env.step(actions)
            roster.update(env, terminated, truncated)
        _, objects, mask = map(np.stack, zip(*seen, strict=True))
        return Stored.of(name, objects.reshape(-1, size, objects.shape[-1]), mask.reshape(-1, size))

    steps = max(min(_PLAYED_STEPS, 8000 // len(chooser)), 50)
    data = _from_play(name, play(states[0], steps), play(states[-1], steps // 2), capacity)
    noise = 0.0 if elements.sensor.noise is None else np.asarray(elements.sensor.noise)
    return data._replace(noise=noise, signed=elements.sensor.signed)
