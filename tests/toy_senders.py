"""Senders as a user would write them."""

import numpy as np

from commzoo.comms import Sender


class OwnOnly(Sender):
    coder = "plain"

    def choose(self, turn):
        return turn.hops == 0


class EveryThird(Sender):
    """Speaks in the first of each three rounds of an episode."""

    coder = "plain"
    kept = ("turns",)

    def __init__(self, n_agents):
        super().__init__(n_agents)
        self.turns = np.zeros(n_agents, int)

    def reset(self, agents):
        self.turns[agents] = 0

    def choose(self, turn):
        self.turns[turn.agents] += 1
        return self.turns[turn.agents] % 3 == 1
