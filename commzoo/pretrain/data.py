"""Where the sets to pretrain on come from: Gaussian noise, a user's file, or random play in an env."""

import zipfile
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.comms.codecs.base import MAX_CAPACITY, MAX_LATENT, MAX_WIDTH
from commzoo.comms.elements import Elements, Roster
from commzoo.comms.informed import Ideal
from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.batch import Batch
from commzoo.envs.policies import RandomPolicy
from commzoo.envs.rng import streams
from commzoo.envs.task import Task
from commzoo.errors import UsageError
from commzoo.pretrain.scenes import Source, gaussian, shuffled_places

type Array = np.ndarray
CAPACITY = 16  # unless the data or the user says otherwise
MAX_NUMBERS = 2**28  # in a file's sets: 1 GiB of float32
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


def from_sets(name: str, objects: Array, mask: Array, capacity: int | None) -> Data:
    """Stored sets [sets, n, width], drawn again at every size from 0 to `capacity`."""
    elements, sizes = objects[mask].astype(np.float32), mask.sum(1)
    if not len(elements):
        raise UsageError(f"{name} holds no elements")
    if not np.isfinite(elements).all():
        where = np.argwhere(mask & ~np.isfinite(objects.astype(np.float32)).all(-1))[0]
        raise UsageError(f"{name}: element {where[1]} of set {where[0]} holds NaN or infinity")
    slots = capacity or max(int(sizes.max()), 2)
    require_size(slots, objects.shape[-1])
    if sizes.max() > slots:  # deal each larger set out at random, into several that fit
        owner = np.repeat(np.arange(len(sizes)), sizes)
        elements = elements[np.argsort(owner + np.random.default_rng(0).random(len(owner)))]
        sizes = np.concatenate([np.diff([*range(0, size, slots), size]) for size in sizes if size])
    first = np.cumsum(sizes) - sizes

    def draw(rng: np.random.Generator, sets: int) -> tuple[Array, Array]:
        """One stored set's elements in random order, and after them those of unrelated sets."""
        chosen = rng.integers(len(sizes), size=sets)
        places = shuffled_places(sizes[chosen], slots, rng)
        unrelated = rng.integers(len(elements), size=places.shape)
        rows = np.where(places < sizes[chosen, None], first[chosen, None] + places, unrelated)
        return elements[rows], rng.integers(0, slots + 1, sets)

    shift = elements.mean(0, np.float64)
    # Rare large values must fit well inside the codec's range. A column that never varied in this
    # data may do so later, by an amount of which only its size gives a hint.
    scale = np.maximum(elements.std(0, np.float64), np.abs(elements - shift).max(0) / 4)
    scale = np.where(scale > 1e-6 * np.maximum(np.abs(shift), 1e-6), scale, np.maximum(np.abs(shift), 1))
    return Data(name, draw, slots, shift, np.maximum(scale, 1e-3 * np.abs(shift)))


def from_file(path: Path, capacity: int | None) -> Data:
    """A .npy of [sets, n, width], in which rows of NaN are padding, or of loose elements [n, width].

    A .npz holds such an array, under any name, and perhaps a `mask` [sets, n].
    """
    arrays = _arrays(path)
    mask = next((arrays.pop(key) for key in list(arrays) if key.lower() == "mask"), None)
    if len(arrays) != 1:
        raise UsageError(f"{path} must hold one array of sets, and perhaps `mask`, not: {', '.join(arrays)}")
    (objects,) = arrays.values()
    if objects.dtype.kind not in "biuf" or objects.ndim not in (2, 3) or not objects.size:
        raise UsageError(
            f"{path} must hold numbers of shape [sets, n, width], not {objects.dtype} {list(objects.shape)}"
        )
    if objects.size > MAX_NUMBERS:
        raise UsageError(f"{path} holds {objects.size:,} numbers, and the limit is {MAX_NUMBERS:,}")
    mask = ~np.isnan(objects).all(-1) if mask is None else mask
    if mask.shape != objects.shape[:-1] or not np.isin(mask, (0, 1)).all():
        raise UsageError(f"{path}: `mask` must be true or false, of shape {list(objects.shape[:-1])}")
    if objects.ndim == 2:
        objects, mask, capacity = objects[:, None], mask[:, None], capacity or CAPACITY
    return from_sets(path.name, np.asarray(objects), mask.astype(bool), capacity)


def _arrays(path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"sets": loaded}
        with loaded:
            if sum(entry.file_size for entry in loaded.zip.infolist()) > 10 * MAX_NUMBERS:
                raise ValueError(f"it holds more than the limit of {MAX_NUMBERS:,} numbers")
            return dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = (
            "it is not a plain array; pad sets of unequal size with NaN" if "pickle" in str(error) else error
        )
        raise UsageError(f"cannot read {path}: {cause}") from error


def from_task(task: Task, capacity: int | None, seed: int) -> Data:
    """What a random team knows between its members."""
    capacity = capacity or CAPACITY
    worlds, policy = Ideal(Batch(task, max(512 // task.n_agents, 1)), capacity), RandomPolicy(task, seed)
    view, seen = worlds.reset(seed), []
    for t in range(100):
        if t % 4 == 0:
            seen.append(view.obs)
        view = worlds.step(policy(view.obs, np.zeros(worlds.n_worlds, bool))).view
    objects, mask = (
        np.concatenate([np.concatenate(obs[key]) for obs in seen]) for key in ("objects", "mask")
    )
    return from_sets(type(task).__name__, objects, mask, capacity)._replace(
        noise=np.array(task.object_noise())
    )


def from_env(env: ParallelEnv, capacity: int | None, seed: int, policy: Callable | None = None) -> Data:
    """The team's observations while it acts at random, or as `policy(observations) -> actions` says."""
    elements = Elements(env)
    if isinstance(env, TaskEnv) and elements.are_sets and not policy:
        return from_task(env.task, capacity, seed)
    # A team's signed elements make one set. Its members' own sets overlap, so each counts alone.
    size = elements.slots if elements.are_sets else len(elements.agents)
    capacity = capacity or (max(CAPACITY, size) if elements.are_sets else min(max(size, 2), 64))
    require_size(capacity, elements.sensor.width)
    states = streams(seed, len(elements.agents) + 1)[:, 0] >> 33
    chooser: dict[str, spaces.Space] = {agent: deepcopy(env.action_space(agent)) for agent in elements.agents}
    for space, state in zip(chooser.values(), states[1:], strict=True):
        space.seed(int(state))
    observations, seen = env.reset(seed=int(states[0]))[0], []
    roster = Roster(env)
    for _ in range(max(min(_PLAYED_STEPS, 8000 // len(chooser)), 50)):
        seen.append(elements.read(observations, elements.present(roster.present)))
        if not roster.live:
            observations, roster = env.reset()[0], Roster(env)
            continue
        actions = (
            policy(observations) if policy else {agent: chooser[agent].sample() for agent in roster.live}
        )
        observations, _, terminated, truncated, _ = env.step(actions)
        roster.update(env, terminated, truncated)
    _, objects, mask = map(np.stack, zip(*seen, strict=True))
    name = getattr(env, "metadata", {}).get("name", type(env).__name__)
    data = from_sets(name, objects.reshape(-1, size, objects.shape[-1]), mask.reshape(-1, size), capacity)
    return data if elements.sensor.noise is None else data._replace(noise=np.asarray(elements.sensor.noise))
