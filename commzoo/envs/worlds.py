"""What a batch is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from commzoo import memory
from commzoo.envs.sensor import Sensor
from commzoo.envs.task import Task, World
from commzoo.errors import UsageError
from commzoo.stateful import Stateful

LINK_BYTES = 112  # 16, in the last step's links, in a list with room to grow, and in the copies of a reset


class View(NamedTuple):
    """All worlds at one moment."""

    obs: Any
    """`{"self": [worlds, agents, s], "objects": [worlds, agents, n, width], "mask": [worlds, agents, n]}`.
    Sensed objects fill the first rows and the rest are zero. A wrapped batch has one flat array here."""
    links: np.ndarray
    """int64 [2, edges]: sender, receiver, each as `world * n_agents + agent`."""
    state: np.ndarray
    """float32 [worlds, size]: every agent's `self`, every object, and the share of the time limit used."""
    ids: np.ndarray
    """int32 [worlds, agents, n]: which object each row shows, or -1 for padding and false alarms.
    For controls and scoring only."""
    info: Mapping[str, np.ndarray] = {}
    """Numbers [worlds, agents] that a wrapper reports, under the same keys at every step."""
    present: np.ndarray | None = None
    """bool [worlds, agents]: who is there to send and receive, as all are who act next. None means all."""
    action_mask: np.ndarray | None = None
    """bool [worlds, agents, alternatives]: the allowed actions, as in `flat_actions`. None means all.
    Where `obs` is a dict, it holds this too, for policies."""
    places: np.ndarray | None = None
    """[worlds, agents, 2]: where the agents stand, if `self` does not start with that."""
    waiting: np.ndarray | None = None
    """bool [worlds, agents]: whose episode goes on, but who does not act next. None means nobody."""
    vacated: np.ndarray | None = None
    """bool [worlds, agents]: rows that are empty, or have a newcomer. None means none, but for new worlds."""
    told: Mapping[str, np.ndarray] | None = None
    """With a camera: the bare observations with each look as its number. For the task's script only."""


class Turns(NamedTuple):
    """Each agent's own part in a step, as bool [worlds, agents]."""

    acted: np.ndarray
    """Its action reached the world. An agent that did not act, and has not ended, is waiting."""
    terminated: np.ndarray
    truncated: np.ndarray


class Walls(NamedTuple):
    grids: np.ndarray  # uint8 [worlds, rows, columns]
    arena: float  # the length of the side that they span


class Step(NamedTuple):
    """The result of one step. A world that ended has already been reset."""

    view: View
    """The worlds in which to act next."""
    final: View
    """The worlds right after the actions, before any reset. It is `view` itself if none ended."""
    reward: np.ndarray
    """float32 [worlds, agents]"""
    terminated: np.ndarray
    """bool [worlds]: the task itself ended, so nothing follows."""
    truncated: np.ndarray
    """bool [worlds]: time ran out first, so the final observation still has a value."""
    own_turns: Turns | None = None
    """Where agents wait, or end one by one. Read it as `turns`."""
    figures: Mapping[str, np.ndarray] = {}
    """float [worlds]: what the env reports of each episode that ended, such as `success`; NaN elsewhere.
    A step that ends no episode may give none."""
    replaced: np.ndarray | None = None
    """bool [worlds, agents]: its episode ended, and a newcomer has its row already. None means nobody."""

    @property
    def turns(self) -> Turns:
        """Who acted, and whose own episode ended. By default all act, and all end with their world."""
        if self.own_turns is not None:
            return self.own_turns
        flags = (np.ones_like(self.terminated), self.terminated, self.truncated)
        return Turns(*(np.broadcast_to(each[:, None], self.reward.shape) for each in flags))

    @property
    def left(self) -> np.ndarray:
        """bool [worlds, agents]: its own episode ended in a world that goes on, and nobody has its row."""
        gone = (self.turns.terminated | self.turns.truncated) & ~self.ended[:, None]
        return gone if self.replaced is None else gone & ~self.replaced

    @property
    def present(self) -> np.ndarray:
        return np.ones(self.reward.shape, bool) if self.view.present is None else self.view.present

    @property
    def action_mask(self) -> np.ndarray | None:
        return self.view.action_mask

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @property
    def any_ended(self) -> bool:
        return 1 in self.terminated.tobytes() or 1 in self.truncated.tobytes()  # a fifth of `any`'s time

    @property
    def obs(self) -> Any:
        return self.view.obs

    @property
    def links(self) -> np.ndarray:
        return self.view.links

    @property
    def state(self) -> np.ndarray:
        return self.view.state

    @property
    def final_obs(self) -> Any:
        return self.final.obs

    @property
    def final_links(self) -> np.ndarray:
        return self.final.links

    @property
    def final_state(self) -> np.ndarray:
        return self.final.state


class Snapshot(NamedTuple):
    """A copy of one moment of a batch or an env, which its `restore` goes back to."""

    source: str
    """What it was taken of."""
    state: dict[str, Any]

    @classmethod
    def around(cls, layer: object, inner: Snapshot, own: dict[str, Any]) -> Snapshot:
        """That of a `layer` over something else, from the latter's snapshot and a copy of its own state."""
        return cls(type(layer).__name__, {"inner": inner, "own": own})

    @classmethod
    def opened(cls, layer: object, snapshot: Snapshot) -> tuple[Snapshot, dict[str, Any]]:
        """The two parts that `around` was given. The second is a new copy."""
        cls.require(snapshot, type(layer).__name__)
        return snapshot.state["inner"], deepcopy(snapshot.state["own"])

    @classmethod
    def require(cls, snapshot: object, source: str) -> None:
        if not isinstance(snapshot, cls):
            raise UsageError(f"restore takes what snapshot() returned, not a {type(snapshot).__name__}")
        if snapshot.source != source:
            raise UsageError(f"this snapshot is of {snapshot.source}, not of {source}")


class Worlds(Stateful, ABC):
    """A batch of worlds, bare or wrapped. It declares what it is, so that nobody need ask for its type."""

    n_worlds: int
    n_agents: int
    observation_space: spaces.Space
    """Of one agent, as is `action_space`."""
    action_space: spaces.Space
    state_space: spaces.Box
    """Of one world."""
    sensor: Sensor
    """What its objects are."""
    time_limit: int | None = None
    """The most steps in an episode, if that is known."""
    n_objects: int | None = None
    """The objects in a world, if `View.ids` tells them apart."""
    figure_names: tuple[str, ...] = ()
    """Those of `Step.figures` that are known before any episode has ended."""
    has_task = False
    """Whether `task` and `world` can be asked for."""
    checks_actions = False
    """Whether a step refuses, and is unchanged by, an action that its space or its mask rules out."""
    comes_and_goes = False
    """Whether one row may hold several agents in the course of an episode."""
    steps_in_python = False
    """Whether its steps are Python code, beside which idle threads of torch only take cores from workers."""
    resumable = True
    """Whether `state_dict` holds the episodes that are under way."""
    world_bytes = link_bytes = 0
    """Memory for each world and each link at the height of a step, in this layer and those under it."""

    @property
    def name(self) -> str:
        return type(self.task if self.has_task else self).__name__

    @property
    def task(self) -> Task:
        """For what only a commzoo task has: its script, its body, its picture."""
        raise UsageError("this needs a commzoo task, not someone else's env")

    @property
    def action_spaces(self) -> list[spaces.Space]:
        """Each agent's. Where they differ, actions are padded to the longest."""
        return [self.action_space] * self.n_agents

    @property
    def groups(self) -> list[list[int]]:
        """The agents, gathered by equal spaces. Those of a group can share a policy."""
        return [list(range(self.n_agents))]

    def walls(self) -> Walls | None:
        """As they stand now, if these worlds can tell."""
        return None

    def picture(self) -> np.ndarray:
        """The first world as someone else's env draws it. A task's is drawn from `world`."""
        raise UsageError("these worlds give no pictures of their own")

    def close(self) -> None:
        """Give back what the worlds hold outside this process's memory."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @abstractmethod
    def reset(self, seed: int | None = None) -> View:
        """Start each world's next episode or, with a seed, its first.

        An episode's start depends on the seed, the world's index and the episode's number alone.
        """

    @abstractmethod
    def advance(self, actions: Any) -> Step:
        """`step` without the resets, for interfaces whose user must call `reset` after an episode."""

    @abstractmethod
    def restart(self, step: Step) -> View:
        """Reset the worlds that `step`, the last result of `advance`, ended."""

    def world(self, index: int = 0) -> World:
        """One world's live state, for pictures and tests."""
        raise UsageError("only a commzoo task shows its worlds")

    def step(self, actions: Any) -> Step:
        """Apply `actions`, and reset what has ended.

        Discrete actions are [worlds, agents]. Others are flat rows [worlds, agents, k]: see `flat_actions`.
        """
        step = self.advance(actions)
        return step._replace(view=self.restart(step)) if step.any_ended else step

    def start_from(self, start: Mapping[str, Any], seed: int | None = None) -> View:
        """`reset`, with the `agents`, `objects` or `grid` that `start` gives in place of those drawn.

        Each is shaped as in a `World`, for all worlds alike, or has a first axis for the worlds.
        """
        self.choose_start(start)
        return self.reset(seed)

    def choose_start(self, start: Mapping[str, Any]) -> None:
        """Make the next `reset`, and only that one, begin from `start`."""
        raise UsageError("only a commzoo task can start from a chosen state")

    def snapshot(self) -> Snapshot:
        """A copy of all that decides the coming steps, random numbers and messages on their way included."""
        if not self.resumable:
            raise UsageError("only a commzoo task can save a moment of an episode")
        return Snapshot(self._layers(), deepcopy(self.state_dict()))

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of these worlds, or of others that were made alike. It can be used again."""
        Snapshot.require(snapshot, self._layers())
        self.load_state_dict(deepcopy(snapshot.state))

    def _layers(self) -> str:
        return self.name

    def usual_links(self) -> float:
        """About how many links one world has. It may take a while to find out."""
        return self.n_agents * (self.n_agents - 1)

    def claim_memory(self, world: int, link: int = 0) -> None:
        """Count so many more bytes for each world and link, and refuse a batch that would not fit.

        Each layer calls this before it makes its arrays.
        """
        self.world_bytes, self.link_bytes = self.world_bytes + world, self.link_bytes + link
        fixed, per_link = self.n_worlds * self.world_bytes, self.n_worlds * self.link_bytes
        if not memory.fits(fixed + per_link * self.n_agents**2):
            links = self.usual_links() if memory.fits(fixed) else 0
            what = f"{self.n_worlds:,} worlds of {self.n_agents:,} agents"
            if links:
                what += f", with {links:,.0f} links in each,"
            memory.require(fixed + per_link * links, what)
        memory.expect_blocks(fixed)


class WorldsWrapper(Worlds):
    """Base of a layer that changes what the agents of `inner` observe."""

    kept: ClassVar[tuple[str, ...]] = ("inner",)

    def __init__(self, inner: Worlds) -> None:
        self.inner, self.sensor, self.steps_in_python = inner, inner.sensor, inner.steps_in_python
        self.time_limit, self.n_objects = inner.time_limit, inner.n_objects
        self.n_worlds, self.n_agents = inner.n_worlds, inner.n_agents
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        self.state_space, self.resumable = inner.state_space, inner.resumable
        self.figure_names, self.has_task = inner.figure_names, inner.has_task
        self.checks_actions, self.comes_and_goes = inner.checks_actions, inner.comes_and_goes
        self.world_bytes, self.link_bytes = inner.world_bytes, inner.link_bytes

    @property
    def task(self) -> Task:
        return self.inner.task

    @property
    def action_spaces(self) -> list[spaces.Space]:
        return self.inner.action_spaces

    @property
    def groups(self) -> list[list[int]]:
        return self.inner.groups

    def walls(self) -> Walls | None:
        return self.inner.walls()

    def picture(self) -> np.ndarray:
        return self.inner.picture()

    def close(self) -> None:
        self.inner.close()

    def choose_start(self, start: Mapping[str, Any]) -> None:
        self.inner.choose_start(start)

    def _layers(self) -> str:
        return f"{type(self).__name__}({self.inner._layers()})"

    def usual_links(self) -> float:
        return self.inner.usual_links()

    def world(self, index: int = 0) -> World:
        return self.inner.world(index)
