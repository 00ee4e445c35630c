"""Copies of someone else's env as a batch, so that commzoo's learners can train on it."""

import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.envs.external import workers as processes
from commzoo.envs.external.base import LaidOutWorlds, figures_of
from commzoo.envs.external.copies import Copies, Moment, Outcome, blaming_the_env
from commzoo.envs.external.follower import Geometry
from commzoo.envs.external.layout import Sensed
from commzoo.envs.external.links import links_among
from commzoo.envs.rng import next_episode, streams
from commzoo.envs.worlds import LINK_BYTES, Step, Turns, View
from commzoo.errors import UsageError

type Array = np.ndarray
_NUMBER_BYTES = 48  # of an observed number: the env's own, and its copies in the views


class ExternalWorlds(LaidOutWorlds):
    """`n_worlds` of the envs that `make` gives, shared among `workers` processes, of which this is the first.

    The number of workers never changes a result. A world ends when no agent is left in it.
    """

    steps_in_python = True

    def __init__(
        self,
        make: Callable[[], Any],
        n_worlds: int,
        with_state: bool = False,
        workers: int = 1,
        geometry: Geometry = Geometry(),  # noqa: B008 (immutable)
    ) -> None:
        count = min(workers, n_worlds) if processes.AVAILABLE else 1
        edges = [n_worlds * k // count for k in range(count + 1)]
        self._shares = [slice(*pair) for pair in pairwise(edges)]
        build, stack = partial(Copies, make, geometry, with_state), ExitStack()
        self._finalise = weakref.finalize(self, _close, stack, os.getpid())
        try:
            self._workers = []
            for _ in range(count - 1):  # before there is an env whose files and ports they would inherit
                self._workers.append(processes.Worker(build))
                stack.callback(self._workers[-1].close)
            self._copies = build()
            stack.callback(self._copies.close)
            super().__init__(self._copies.layout, n_worlds, with_state, self._copies.state_size)
            self._linked = geometry.bound_to(self._copies.first, "links") is not None
            numbers = sum(map(spaces.flatdim, self.layout.observation_spaces.values()))
            if self.layout.holds_large_images:  # which are shrunk as they arrive
                numbers = self.n_agents * self.layout.own_size
            self.claim_memory(_NUMBER_BYTES * (numbers + self.state_space.shape[0]), LINK_BYTES)
            self._copies.fill(edges[1], n_worlds)
            for worker, share in zip(self._workers, self._shares[1:], strict=True):
                worker.ask("fill", share.stop - share.start, n_worlds - edges[1])
            for worker in self._workers:
                worker.answer()
        except BaseException:
            self.close()
            raise
        self._next_seeds = streams(None, n_worlds)[:, 0]
        self._started = False

    def close(self) -> None:
        self._started = False
        self._finalise()

    def usual_links(self) -> float:
        """An env that gives its own links can tell them only once it runs."""
        return 0 if self._linked else super().usual_links()

    def reset(self, seed: int | None = None) -> View:
        if not self._finalise.alive:
            raise UsageError("these worlds are closed")
        if seed is not None:
            self._next_seeds = streams(seed, self.n_worlds)[:, 0]
        self._started = True
        return self._begin(np.ones(self.n_worlds, bool))

    def restart(self, step: Step) -> View:
        return self._begin(step.ended)

    def _begin(self, chosen: Array) -> View:
        """Every episode gets a seed, or its start would depend on what the env drew in the last."""
        seeds = self._next_seeds >> 33
        self._next_seeds[chosen] = next_episode(self._next_seeds[chosen])
        asked = [(np.flatnonzero(chosen[s]).tolist(), seeds[s][chosen[s]].tolist()) for s in self._shares]
        return self._view(self._everywhere("reset", asked))

    def advance(self, actions: Any) -> Step:
        if not self._started:
            raise UsageError("call reset() before step()")
        actions = np.reshape(actions, (self.n_worlds, self.n_agents, self._row_size))
        moments, outcomes = zip(*self._everywhere("step", [(actions[s],) for s in self._shares]), strict=True)
        outcome = Outcome(*map(_joined, zip(*outcomes, strict=True)))
        self.layout.require_finite_rewards(outcome.rewards)
        view, cut = self._view(moments), outcome.truncated.any(1)
        ended = np.array([each is not None for each in outcome.figures])
        turns = Turns(outcome.acted, outcome.terminated, outcome.truncated)
        rewards = outcome.rewards.astype(np.float32)
        return Step(view, view, rewards, ended & ~cut, ended & cut, turns, figures_of(outcome.figures))

    def picture(self) -> Array:
        with blaming_the_env("render"):
            return self._copies.first.render()

    def _everywhere(self, method: str, arguments: Sequence[tuple]) -> list[Any]:
        """The answers of each share of the copies. After a failure, they are out of step, and are closed."""
        try:
            for worker, theirs in zip(self._workers, arguments[1:], strict=True):
                worker.ask(method, *theirs)
            own = getattr(self._copies, method)(*arguments[0])
            return [own, *(worker.answer() for worker in self._workers)]
        except BaseException:
            self.close()
            raise

    def _view(self, moments: Sequence[Moment]) -> View:
        sensed = Sensed(*map(_joined, zip(*(moment.sensed for moment in moments), strict=True)))
        links = links_among(sensed.present, _joined([moment.links for moment in moments]))
        return self.view_of(sensed, links, _joined([moment.states for moment in moments]))


def _joined(parts: Sequence[Any]) -> Any:
    """Arrays or lists, one after another."""
    if len(parts) == 1:
        return parts[0]
    return [each for part in parts for each in part] if isinstance(parts[0], list) else np.concatenate(parts)


def _close(stack: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # a forked process holds a copy, which is not its to close
        stack.close()
