"""Batches with known answers, for the tests of the learners."""

import numpy as np
import torch
from gymnasium import spaces

from commzoo import comms
from commzoo.agents.algorithms.ppo import MAPPO, PPO, PPOOptions
from commzoo.agents.models.networks import Actor, Group
from commzoo.agents.models.readers import READERS, Senses
from commzoo.agents.team import Team
from commzoo.agents.trainer import Stage
from commzoo.envs.sensor import Sensor
from commzoo.envs.worlds import Step, View, Worlds

SENSES = Senses(comms.load("pisa-96").codec, Sensor(6), spaces.Box(-np.inf, np.inf, (3,)))


class Toy(Worlds):
    """World w ends after `lengths[w]` steps. `self` is (100 w + agent, episode, t)."""

    sensor, state_space = SENSES.sensor, spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, lengths, n_agents=1, terminates=False):
        self.lengths, self.terminates = np.array(lengths), terminates
        self.n_worlds, self.n_agents, self.action_space = len(lengths), n_agents, spaces.Discrete(2)
        self.tags = 100 * np.arange(self.n_worlds)[:, None] + np.arange(n_agents)

    def view(self):
        columns = np.broadcast_arrays(self.tags, self.episode[:, None], self.t[:, None])
        shape = (self.n_worlds, self.n_agents, 1)
        obs = {"self": np.stack(columns, -1).astype(np.float32), "objects": np.zeros((*shape, 6), np.float32)}
        return View(obs | {"mask": np.zeros(shape, bool)}, None, self.state(), None)

    def state(self):
        return self.tags[:, :1].astype(np.float32)

    def reward(self, actions):
        return self.tags + 1

    def reset(self, seed=None):
        self.t, self.episode = np.zeros((2, self.n_worlds), int)
        return self.view()

    def advance(self, actions):
        reward = self.reward(actions).astype(np.float32)
        self.t += 1
        ended, view = self.t == self.lengths, self.view()
        return Step(view, view, reward, ended & self.terminates, ended & (not self.terminates))

    def restart(self, step):
        self.t[step.ended], self.episode = 0, self.episode + step.ended
        return self.view()


class Signs(Toy):
    """The one object says which action pays."""

    def __init__(self, continuous=False, n_agents=1):
        super().__init__([4] * 64, n_agents, terminates=True)
        self.rng = np.random.default_rng(0)
        self.action_space = spaces.Box(2, 4, (1,)) if continuous else self.action_space

    def view(self):
        view, self.sign = super().view(), self.rng.integers(2, size=(self.n_worlds, 1))
        view.obs["self"][:], view.obs["objects"][..., 0, 3], view.obs["mask"][:] = 0, 2 * self.sign - 1, True
        return view

    def reward(self, actions):
        return actions == self.sign if actions.ndim == 2 else 1 - np.abs(actions[..., 0] - 2.5 - self.sign)


def team_for(worlds, reader="set", recurrent=False, groups=(slice(None),)):
    torch.manual_seed(0)
    make = READERS.get(reader, reader)
    return Team([Actor(Group(g, worlds.action_space), make(SENSES), 32, recurrent) for g in groups])


def taught(team, worlds, steps=15_000, central=False, **ppo):
    options = PPOOptions(**{"rollout": 4, "minibatch": 64, "entropy": 0} | ppo)
    stage = Stage(team, worlds, MAPPO if central else PPO, options, steps, seed=0)
    while not stage.finished:
        stage.update()
    return stage
