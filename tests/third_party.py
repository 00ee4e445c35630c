"""Small envs with known answers, and a codec, written as a third party would write them."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.comms.codecs.sort_pad import SortPad


class OwnCodec(SortPad):
    pass


class Whisper(ParallelEnv):
    """Only the speaker sees a bit, and only the listener is paid for naming it.

    The two differ in observation size and kind of action, and a bystander leaves after two steps.
    """

    def __init__(self, length=4):
        self.metadata = {"name": "whisper", "render_modes": []}
        self.possible_agents, self.length, self.render_mode = (
            ["speaker", "listener", "bystander"],
            length,
            None,
        )
        self.observation_spaces = {
            "speaker": spaces.Box(-1, 1, (3,)),
            "listener": spaces.Discrete(2),
            "bystander": spaces.Discrete(2),
        }
        self.action_spaces = {
            "speaker": spaces.Box(-1, 1, (2,)),
            "listener": spaces.Discrete(2),
            "bystander": spaces.Discrete(2),
        }
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def observe(self):
        self.bit = self.rng.integers(2)
        seen = {"speaker": np.array([2 * self.bit - 1, self.rng.random(), 0], np.float32), "listener": 0}
        return {agent: seen.get(agent, 0) for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.t = self.possible_agents.copy(), 0
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_spaces[agent].contains(action) for agent, action in actions.items())
        self.t += 1
        rewards = {a: float(a == "listener" and actions[a] == self.bit) for a in self.agents}
        terminated = {a: a == "bystander" and self.t == 2 for a in self.agents}
        truncated = {a: self.t == self.length and not terminated[a] for a in self.agents}
        observations, infos = self.observe(), {agent: {} for agent in self.agents}
        self.agents = [a for a in self.agents if not (terminated[a] or truncated[a])]
        return observations, rewards, terminated, truncated, infos


class Crowd(ParallelEnv):
    """Every agent gets `observe(row, t)`. Like many envs, it flags the end but never shortens `agents`."""

    def __init__(self, size, space, observe, length=50):
        self.metadata, self.render_mode = {"name": "crowd"}, None
        self.possible_agents = list(range(size))
        self.space, self.actions, self.observe, self.length = space, spaces.Discrete(2), observe, length

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return self.actions

    def each(self, value):
        return {agent: value(agent) for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.agents, self.t = self.possible_agents.copy(), 0
        return self.each(lambda agent: self.observe(agent, 0)), self.each(lambda _: {})

    def step(self, actions):
        self.t += 1
        over = self.t >= self.length
        outcome = (
            lambda agent: self.observe(agent, self.t),
            lambda _: np.ones(1),
            lambda _: False,
            lambda _: over,
        )
        return *map(self.each, outcome), self.each(lambda _: {})
