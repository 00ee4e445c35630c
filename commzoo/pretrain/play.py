"""A team's play without reward, frame by frame, in a batch or in one env."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from commzoo.envs import flat_actions
from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.external.adapted import as_parallel_env
from commzoo.envs.external.follower import Follower, Geometry, OfEnv, layout_of
from commzoo.envs.external.vmas import VmasWorlds, is_vmas
from commzoo.envs.policies import Policy, RandomPolicy, ScriptedPolicy, has_script
from commzoo.envs.rng import streams
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError

type Array = np.ndarray
type Frame = tuple[int, Mapping[str, Array], Array]
"""A step's number, its observations, and which worlds' episodes begin with it."""
PLAYED_STEPS = 2000


def players(worlds: Worlds, seed: int) -> Policy:
    """A random team; but where agents make maps, the task's script, because a random walk maps little."""
    if worlds.has_task and worlds.task.map_layout and has_script(worlds.task):
        return ScriptedPolicy(worlds.task, seed)
    return RandomPolicy(worlds.action_spaces, seed)


def batch_frames(worlds: Worlds, seed: int, steps: int) -> Iterator[Frame]:
    """Reset a bare batch, and let its `players` act."""
    policy = players(worlds, seed)
    view, fresh = worlds.reset(seed), np.ones(worlds.n_worlds, bool)
    for number in range(steps):
        if number:
            step = worlds.step(policy(view.obs, fresh))
            view, fresh = step.view, step.ended
        yield number, view.obs, fresh


class EnvPlay:
    """One env, whose agents act at random or as `policy(observations) -> actions` says."""

    def __init__(self, env: Any, seed: int, policy: Callable | None, places: OfEnv | None) -> None:
        self.env, self.policy, geometry = as_parallel_env(env), policy, Geometry(places=places)
        self.layout = layout = layout_of(self.env, geometry)
        self.name = getattr(self.env, "metadata", {}).get("name", type(self.env).__name__)
        self.steps = max(min(PLAYED_STEPS, 8000 // len(layout.agents)), 50)
        self._follower = Follower(self.env, layout, geometry)
        self._seeds = (streams(seed, len(layout.agents) + 2)[:, 0] >> 33).tolist()
        self._choosers = {agent: deepcopy(space) for agent, space in layout.action_spaces.items()}
        for space, state in zip(self._choosers.values(), self._seeds[1:-1], strict=True):
            space.seed(state)

    def frames(self, held_out: bool) -> Iterator[Frame]:
        """`steps` frames to train on, or half as many of further episodes."""
        follower, fresh = self._follower, True
        observations, _ = follower.reset(self._seeds[-1 if held_out else 0])
        for number in range(self.steps // 2 if held_out else self.steps):
            yield number, self.layout.sets(follower.sensed), np.array([fresh])
            if fresh := not follower.listed:
                observations, _ = follower.reset()
            elif self.policy:
                observations, *_ = follower.step(self.policy(observations))
            else:
                observations, *_ = follower.step({agent: self._at_random(agent) for agent in follower.listed})

    def _at_random(self, agent: Any) -> Any:
        space, follower, layout = self._choosers[agent], self._follower, self.layout
        if agent not in follower.masks or not layout.mask_sizes[agent]:
            return space.sample()
        chooser = RandomPolicy([space], int(space.np_random.integers(2**63)))
        mask = follower.sensed.action_mask[:, [layout.rows[agent]]]
        row = chooser({"self": mask, "action_mask": mask}, np.zeros(1, bool)).ravel()
        return flat_actions.from_row(space, row)


def as_played(env: Any, seed: int, policy: Callable | None, places: OfEnv | None) -> Task | Worlds | EnvPlay:
    """The quickest way to play any env that `comms.wrap` takes."""
    if is_vmas(env):
        env = VmasWorlds(env, geometry=Geometry(places=places))
    if isinstance(env, Worlds):
        if policy:
            raise UsageError("a batch is played at random; `policy` is for a single env")
        return env
    play = EnvPlay(env, seed, policy, places)
    task = play.env.task if isinstance(play.env, TaskEnv) else None
    return task if task and play.layout.are_sets and not policy else play
