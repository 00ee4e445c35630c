"""Learners of linear weights on a frozen basis, which they get as a plain array."""

from commzoo.agents.linear.learner import Learner, LinearPolicy
from commzoo.agents.linear.lspi import Lspi
from commzoo.agents.linear.q_learning import QLearning
from commzoo.agents.linear.softmax import SoftmaxIteration

__all__ = ["LEARNERS", "Learner", "LinearPolicy", "Lspi", "QLearning", "SoftmaxIteration"]

LEARNERS: dict[str, type[Learner]] = {"softmax": SoftmaxIteration, "lspi": Lspi, "q-learning": QLearning}
