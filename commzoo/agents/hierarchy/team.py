"""A team whose manager gives each agent an order, which a frozen skill then carries out for some steps."""

import numpy as np
from torch import Tensor

from commzoo.agents.hierarchy.manager import EXPLORE, WAIT, Manager
from commzoo.agents.hierarchy.navigator import Navigator
from commzoo.agents.hierarchy.skills import Skills, arrived
from commzoo.agents.models.readers import SetReader
from commzoo.agents.team import Move, Observations, Team
from commzoo.comms.frame import in_own_frame

type Array = np.ndarray


class Hierarchy(Team):
    """Agents take their orders at different moments, and all read the same messages whatever they do.

    An order ends after `span` steps, on arrival, or when the agent learns of more objects. One to wait
    also ends when anything changes in the agent's `self` beyond its body.
    """

    kept = (*Team.kept, "skills", "orders", "goals", "ages", "counts", "own")

    def __init__(
        self, manager: Manager, skills: Skills, span: int, navigator: Navigator | None = None
    ) -> None:
        self.skills, self.task, self.span, self.navigator = skills, skills.task, span, navigator
        super().__init__([manager])
        if navigator:
            self.weights.append(navigator)
        self.fixed, self._points = manager.fixed, isinstance(manager.reader, SetReader)
        # How far the next sighting of one object can lie from the last.
        self._slack = np.add(self.task.object_drift(), 7 * np.array(self.task.object_noise())) + 0.01

    def reseed(self, seed: int) -> None:
        super().reseed(seed)
        self.skills.reseed(seed + 1)
        self._clear((0, 0), 0)

    def _clear(self, shape: tuple[int, ...], own_size: int) -> None:
        self.orders, self.counts = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self.ages = np.full(shape, self.span)
        self.goals = np.zeros((*shape, self.task.object_width), np.float32)
        self.own = np.zeros((*shape, own_size), np.float32)

    def act(self, obs: Observations, fresh: Array, read: Tensor | None = None) -> Move:
        own = obs["self"]
        if self.own.shape != own.shape:
            self._clear(own.shape[:2], own.shape[2])
        self._follow(obs)
        due = self._due(obs) | fresh[:, None]
        managing = super().act(obs, fresh, read)
        self._give(obs, due, managing.actions[due])
        self.ages, self.counts, self.own = self.ages + 1, obs["mask"].sum(2), own.copy()

        exploring, places = self.orders == EXPLORE, self.goals[..., :2]
        self.skills.greedy = self.greedy
        allowed = obs.get("action_mask")
        actions = self.skills(self.skills.observations(own, exploring, places, allowed), fresh)
        if self.navigator:
            moves, possible = self.navigator(own[~exploring, :2], places[~exploring])
            if allowed is not None:
                possible &= allowed[~exploring][np.arange(len(moves)), moves]
            actions[~exploring] = np.where(possible, moves, actions[~exploring])
        return Move(actions, due, managing.decisions)

    def _due(self, obs: Observations) -> Array:
        own, body = obs["self"], self.task.body
        there = (self.orders > WAIT) & arrived(self.task, own, self.goals[..., :2])
        roused = (self.orders == WAIT) & (own[..., body:] != self.own[..., body:]).any(2)
        return (self.ages >= self.span) | there | roused | (obs["mask"].sum(2) > self.counts)

    def _follow(self, obs: Observations) -> None:
        """Move each goal that is an object to its latest sighting, if there is one."""
        chasing = self.orders >= self.fixed
        objects, goals = obs["objects"][chasing], self.goals[chasing]
        gaps = np.where(obs["mask"][chasing], (np.abs(objects - goals[:, None]) / self._slack).max(2), np.inf)
        rows, best = np.arange(len(goals)), gaps.argmin(1)
        self.goals[chasing] = np.where(gaps[rows, best, None] <= 1, objects[rows, best], goals)

    def _give(self, obs: Observations, due: Array, orders: Array) -> None:
        own, objects, rows = obs["self"][due], obs["objects"][due], np.arange(len(orders))
        slot = (orders - self.fixed).clip(0)
        if not self._points:  # a latent holds its objects nearest first
            gaps = in_own_frame(self.task.frame, own, objects, obs["mask"][due])[1]
            slot = np.where(obs["mask"][due], gaps, np.inf).argsort(1, kind="stable")[rows, slot]
        goals = objects[rows, slot]
        offsets = [0 * own[:, :2], 0 * own[:, :2], *(own[:, c : c + 2] for c in self.task.beacons)]
        for order, offset in enumerate(offsets):
            goals[orders == order, :2] = (own[:, :2] + offset)[orders == order]
        self.orders[due], self.goals[due], self.ages[due] = orders, goals, 0
