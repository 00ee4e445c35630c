"""Envs of somebody else's whose every step a test decides."""

import os
import random
import signal
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from commzoo.envs import flat_actions


class Base(ParallelEnv):
    """Two agents see a random bit for six steps, and are paid for naming it. Subclasses change one thing."""

    metadata: ClassVar = {"name": "base"}
    possible_agents: ClassVar = ["a", "b"]
    seen, moves = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def observe(self, agent):
        return np.float32([self.bit])

    def info(self, agent):
        return {}

    def pay(self, agent, action):
        return float(action == self.bit)

    def moment(self):
        self.bit = int(self.rng.integers(2))
        return {a: self.observe(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.t, self.total = list(self.possible_agents), 0, 0.0
        return self.moment()

    def step(self, actions):
        assert list(actions) == self.agents and all(map(self.moves.contains, actions.values()))
        rewards = {agent: self.pay(agent, action) for agent, action in actions.items()}
        self.t += 1
        (seen, infos), over = self.moment(), self.t == 6
        self.agents = [] if over else self.agents
        return seen, rewards, dict.fromkeys(seen, False), dict.fromkeys(seen, over), infos


class Masked(Base):
    """Actions 2 and 3 are never both allowed. The mask comes in the observation or the info."""

    moves = spaces.Discrete(4)

    def __init__(self, where="info"):
        self.where = where
        if where == "observation":
            self.seen = spaces.Dict(observation=self.seen, action_mask=spaces.MultiBinary(4))

    def mask(self):
        return np.int8([1, 1, self.bit, 1 - self.bit])

    def observe(self, agent):
        seen = super().observe(agent)
        return seen if self.where == "info" else {"observation": seen, "action_mask": self.mask()}

    def info(self, agent):
        return {"action_mask": self.mask()} if self.where == "info" else {}

    def pay(self, agent, action):
        assert self.mask()[action], "an illegal action"
        return super().pay(agent, action)


class Composite(Base):
    """It pays for naming the bit in each part of an action."""

    moves = spaces.Dict(
        far=spaces.Box(5, np.inf, (1,)),
        parts=spaces.Tuple(
            [spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(1), spaces.Box(0, 20, (1,), np.uint8)]
        ),
    )

    def pay(self, agent, action):
        return np.mean((flat_actions.to_row(self.moves, action) > [5.2, 0, 0, 0, 10]) == self.bit)


class Turns(Base):
    """The agents take turns, and each move pays 1 to the one who waits."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.agents = ["a"]
        return self.moment()

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        over = dict.fromkeys("ab", self.t == 6)
        self.agents = [] if self.t == 6 else ["ab"[self.t % 2]]
        seen, infos = self.moment()
        return seen, {a: float(a not in actions) for a in "ab"}, over, dict.fromkeys("ab", False), infos


class Respawning(Base):
    """Agent b terminates in step 2, and is back after step 4. If `listed`, it stays in `agents`."""

    def __init__(self, listed=False):
        self.listed = listed

    def step(self, actions):
        seen, rewards, terminated, truncated, infos = super().step(actions)
        if self.t in (2, 3):
            terminated["b"], self.agents = True, ["a", "b"] if self.listed else ["a"]
        if self.t == 4:
            self.agents, seen["b"] = ["a", "b"], self.observe("b")
        return seen, rewards, terminated, truncated, infos


class Reporting(Base):
    """Its last infos say who won, under one name of its own and one that commzoo uses too."""

    def info(self, agent):
        return {"won": agent == "a", "score": 7, "note": "text", "trace": np.ones(3)} if self.t == 6 else {}

    def render(self):
        return np.full((20, 40, 3), 40 * self.t, np.uint8)


class Counted(Base):
    """Leaves a file in `folder` while it is open. It kills its worker once, if `folder` holds `kill`."""

    def __init__(self, folder, parent=0):
        self.folder, self.parent, self.steps = Path(folder), parent, 0
        self.mark = self.folder / f"open-{os.getpid()}-{id(self)}"
        self.mark.touch()

    def step(self, actions):
        self.steps += 1
        if self.steps == 40 and os.getpid() != self.parent and (self.folder / "kill").exists():
            (self.folder / "kill").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(actions)

    def close(self):
        self.mark.unlink()


class Pair(gymnasium.Env):
    """Tuple spaces. Only the first agent sees the bit, and the team is paid if the second names it."""

    observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def moment(self):
        self.bit = int(self.np_random.integers(2))
        return np.float32([self.bit]), np.float32([0])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.moment(), {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        reward, self.t = float(actions[1] == self.bit), self.t + 1
        return self.moment(), reward, False, self.t == 4, {}


def three_apart(env):
    return [[0, 0], [3, 0]]


def backwards(env):
    return [[1], [0]]


class Careless(Base):
    """It draws from every global generator, and seeds none."""

    def pay(self, agent, action):
        return np.random.random() + random.random() + torch.rand(()).item()


class Patient(Base):
    """Agent a names the bit, waits while b moves for longer than a rollout lasts, and is paid at the end."""

    def action_space(self, agent):
        return spaces.Discrete(2 if agent == "a" else 1)

    def step(self, actions):
        self.right = actions["a"] == self.bit if self.t == 0 else self.right
        self.t += 1
        over = self.t == 7
        self.agents, flags = [] if over else ["b"], dict.fromkeys("ab", over)
        return {"b": np.float32([0])}, {"a": 2.0 * self.right * over}, flags, dict.fromkeys("ab", False), {}


class Relay(AECEnv):
    """Turn-based. Agent a sees a bit and moves first. Then b is to name it."""

    metadata: ClassVar = {"name": "relay"}
    possible_agents: ClassVar = ["a", "b"]

    def observation_space(self, agent):
        return Base.seen

    def action_space(self, agent):
        return Base.moves

    def observe(self, agent):
        return np.float32([self.bit * (agent == "a")])

    def reset(self, seed=None, options=None):
        self.bit, self.agents, self.agent_selection = np.random.default_rng(seed).integers(2), ["a", "b"], "a"
        self.rewards, self._cumulative_rewards = dict.fromkeys("ab", 0), dict.fromkeys("ab", 0)
        self.terminations, self.truncations = dict.fromkeys("ab", False), dict.fromkeys("ab", False)
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        if self.agent_selection == "b":
            self.rewards, self.terminations = (
                dict.fromkeys("ab", float(action == self.bit)),
                dict.fromkeys("ab", True),
            )
        self.agent_selection = "b"
