"""A task with known answers, and ways to build and compare batches, for the tests of the engine."""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from gymnasium import spaces

import commzoo
from commzoo.envs.registry import task_ids
from commzoo.envs.rng import random
from commzoo.envs.task import Task

BOARDS = ["TrafficJunction-v0", "PredatorPrey-v0"]  # their boards do not grow, and a road starts empty
SHIPPED = [name for name in task_ids() if name not in BOARDS]
# Who holds each agent's row (a column here) at each time. 0 is nobody.
ROTA = np.array([(1, 0, 1), (1, 1, 1), (0, 1, 2), (0, 1, 2), (2, 1, 0)])


@dataclass(frozen=True, kw_only=True)
class Counter(Task):
    """Pays agent i `i + 1` a step, and terminates when agent 0 plays 2.

    `self` is x, y, steps so far, last action. A link runs only from a lower to a higher agent.
    """

    n_agents: int = 3
    max_cycles: int = 3
    radio_range: float = 2.0
    sense_range: float = 2.0

    @property
    def object_count(self):
        return 2

    def agent_bounds(self):
        return [0, 0, 0, 0], [1, 1, self.max_cycles, 2]

    def object_bounds(self):
        return [0] * 6, [1] * 6

    def action_space(self):
        return spaces.Discrete(3)

    def reset(self, world):
        for i in range(self.n_agents):
            world.agents[i, 0] = random(world.rng)
        for j in range(2):
            world.objects[j, 0], world.objects[j, 2] = random(world.rng), j

    def step(self, world, actions, reward):
        for i in range(self.n_agents):
            world.agents[i, 2] += 1
            world.agents[i, 3] = actions[i, 0]
            reward[i] += i + 1
        return actions[0, 0] == 2

    def hears(self, world, sender, receiver):
        return sender < receiver


def batch(task, n_worlds, talking=False, **options):
    worlds = commzoo.make_batch(task, n_worlds, **options)
    if not talking:
        return worlds
    from commzoo import comms

    return comms.wrap(worlds, scheme_for(task), memory=2)


def scheme_for(task):
    """The name of the shipped scheme that suits a task's id."""
    return {"Find-v0": "find", "Explore-v0": "explore"}.get(task, "pisa-96")


def random_actions(worlds, rng):
    """Continuous ones are all extreme."""
    space, shape = worlds.action_space, (worlds.n_worlds, worlds.n_agents)
    if isinstance(space, spaces.Discrete):
        return rng.integers(space.n, size=shape)
    return np.where(rng.random((*shape, *space.shape)) < 0.5, space.low, space.high)


def leaves(value):
    """Every array or number in nested tuples, lists and dicts."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


def assert_same(first, second, tolerance=0.0):
    for a, b in zip(leaves(first), leaves(second), strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), rtol=0, atol=tolerance)


def world_of(view, index):
    """What `view` says of one world, with its links numbered by agent."""
    world, agent = np.divmod(view.links, view.ids.shape[1])
    assert (world[0] == world[1]).all()
    arrays = leaves([view.obs, view.state, view.ids, dict(view.info)])
    return [array[index] for array in arrays], agent[:, world[0] == index]


def assert_in_spaces(worlds, view):
    space = worlds.observation_space
    pairs = (
        [(space[k], view.obs[k]) for k in space] if isinstance(space, spaces.Dict) else [(space, view.obs)]
    )
    for part, values in pairs:
        assert values.shape[:2] == (worlds.n_worlds, worlds.n_agents)
        rows = values.reshape(-1, *values.shape[2:])
        assert part.contains(rows.min(0)) and part.contains(rows.max(0))
    assert worlds.state_space.contains(view.state.min(0)) and worlds.state_space.contains(view.state.max(0))


@dataclass(frozen=True, kw_only=True)
class Shifts(Counter):
    """Agents come and go by `ROTA`, may not repeat their last action, and earn 1 for each step of work.

    An episode's figure `worked` counts those steps. Objects have 3 columns.
    """

    max_cycles: int = 4

    figure_names: ClassVar = ("worked",)

    @property
    def hidden_size(self):
        return 2  # the time, and the steps of work

    def object_bounds(self):
        return [0] * 3, [1] * 3

    def step(self, world, actions, reward):
        for i in range(self.n_agents):
            world.agents[i, 3] = actions[i, 0]
            if ROTA[int(world.hidden[0]), i]:
                reward[i] += 1
                world.hidden[1] += 1
        world.hidden[0] += 1
        return False

    def is_present(self, world, agent):
        return ROTA[int(world.hidden[0]), agent] > 0

    def is_new(self, world, agent):
        time = int(world.hidden[0])
        return time > 0 and ROTA[time, agent] != ROTA[time - 1, agent]

    def mask_actions(self, world, agent, allowed):
        allowed[int(world.agents[agent, 3])] = False

    def episode_figures(self, world, figures):
        figures[0] = world.hidden[1]


ACTION_SPACES = {
    "shifted": spaces.Discrete(3, start=-1),
    "choices": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-2, 0]]),
    "flags": spaces.MultiBinary(3),
    "bytes": spaces.Box(3, 200, (2, 2), np.uint8),
    "half-bounded": spaces.Box(5, np.inf, (2,), np.float64),
    "scalar": spaces.Box(-1, 1, ()),
    "dict": spaces.Dict({"move": spaces.Box(-1, 1, (2,)), "say": spaces.Discrete(4)}),
    "tuple": spaces.Tuple([spaces.MultiBinary(2), spaces.Dict({"turn": spaces.Discrete(2, start=7)})]),
}


@dataclass(frozen=True, kw_only=True)
class Echo(Counter):
    """Shows each agent's last flat action, from column 2 of its `self` on."""

    space: str = "dict"

    def agent_bounds(self):
        return [0, 0, *[-1000] * 4], [1, 1, *[1000] * 4]

    def action_space(self):
        return deepcopy(ACTION_SPACES[self.space])

    def step(self, world, actions, reward):
        for i in range(self.n_agents):
            for k in range(actions.shape[1]):
                world.agents[i, 2 + k] = actions[i, k]
        return False


@dataclass(frozen=True, kw_only=True)
class MaskedEcho(Echo):
    """The first alternative of all is forbidden."""

    def mask_actions(self, world, agent, allowed):
        allowed[0] = False
