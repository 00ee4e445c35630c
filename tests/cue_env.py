"""Envs whose observations come in odd units."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.envs.rng import uniform
from commzoo.envs.task import Task, TeamSize


class Cue(ParallelEnv):
    """Each agent is paid 1 for repeating its cue, six times. A flag is up in the last observation."""

    metadata, possible_agents = {"name": "cue"}, ["a", "b"]

    def __init__(self, unit=1.0, offset=0.0, flag=0.0, stray=0.0):
        self.unit, self.offset, self.flag, self.stray = unit, offset, flag, stray
        self.state_space = spaces.Box(-np.inf, np.inf, (2,))

    def observation_space(self, agent):
        return spaces.Box(0, 9e5, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def state(self):
        return self.seen("a")

    def seen(self, agent):
        raised = self.t == 6 or self.rng.random() < self.stray
        return np.float32([self.offset + self.unit * self.cues[agent], self.flag * raised])

    def observe(self):
        self.cues = {agent: self.rng.integers(2) for agent in self.agents}
        return {agent: self.seen(agent) for agent in self.agents}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.t = list(self.possible_agents), 0
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        rewards = {agent: float(actions[agent] == self.cues[agent]) for agent in self.agents}
        self.t += 1
        seen, over = self.observe(), self.t == 6
        self.agents = [] if over else self.agents
        return seen, rewards, dict.fromkeys(seen, False), dict.fromkeys(seen, over), {a: {} for a in seen}


@dataclass(frozen=True, kw_only=True)
class CueTask(Task):
    """The cue is a column of the one object."""

    n_agents: TeamSize = 2
    unit: float = 1.0
    offset: float = 0.0
    object_count = 1

    def agent_bounds(self):
        return [-1, -1], [1, 1]

    def object_bounds(self):
        return [-1, -1, self.offset, 0, 0, 0], [1, 1, self.offset + self.unit, 0, 0, 0]

    def action_space(self):
        return spaces.Discrete(2)

    def reset(self, world):
        world.objects[0, 2] = self.offset + self.unit * (uniform(world.rng, 0.0, 1.0) > 0.5)

    def step(self, world, actions, reward):
        for i in range(self.n_agents):
            reward[i] += (actions[i, 0] > 0) == (world.objects[0, 2] > self.offset + self.unit / 2)
        world.objects[0, 2] = self.offset + self.unit * (uniform(world.rng, 0.0, 1.0) > 0.5)
        return False
