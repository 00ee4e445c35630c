"""What a task declares: its options, its rules for one world, and how it looks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from commzoo.envs.cells import Cells
from commzoo.envs.reading import Reading
from commzoo.envs.rng import normal_pair
from commzoo.errors import UsageError
from commzoo.options import Between, NonNegative, Options

if TYPE_CHECKING:
    from commzoo.envs.maps import MapLayout
    from commzoo.envs.render.canvas import Canvas

MAX_OBJECTS = 100_000
FILLED_IN = {"filled_in": True}
"""The metadata of an option whose default of None `__post_init__` replaces, so that rules can read it."""
RULES = (
    *("reset", "step", "sees", "measure", "false_alarm", "hears", "script"),
    *("is_present", "is_new", "mask_actions", "episode_figures"),
)

type TeamSize = Annotated[int, Between(1, 1000)]
type Arena = Annotated[float, Between(0.1, 100)]
type Cycles = Annotated[int, Between(1, 10**9)]
type ObjectCount = Annotated[int, Between(1, MAX_OBJECTS)]
type FalseAlarms = Annotated[float, Between(0, 1024)]
type Bounds = tuple[list[float], list[float]]


class World(NamedTuple):
    """One world's state. The arena is a square centred on the origin."""

    agents: np.ndarray  # float32 [n_agents, s]: each row is that agent's `self`, position first
    objects: np.ndarray  # float32 [object_count, object_width], position first; a row is one object for good
    hidden: np.ndarray  # float32 [hidden_size]: the rules' own notes, in no observation
    grid: np.ndarray  # uint8 [*grid_shape]: walls, for tasks that have them
    rng: np.ndarray  # for commzoo.envs.rng
    cells: Cells  # the objects as they lay when last sensed, for commzoo.envs.cells.nearby


@dataclass(frozen=True, kw_only=True)
class Task(Options, ABC):
    """A task's options and rules. The batch adds sensing, links, the time limit and resets.

    The methods in `RULES` are compiled by Numba. Inside them `self` has the task's numeric options and
    numeric properties, read-only. It has no methods, and no option that defaults to None.
    """

    n_agents: TeamSize = 6
    max_cycles: Cycles = 100
    """Steps until an episode is truncated."""
    arena: Arena = 2.0
    """Length of the arena's side."""
    sense_range: NonNegative = 0.5
    """No agent senses an object further away than this."""
    radio_range: NonNegative = 1.0
    """No link is longer than this."""
    noise: NonNegative = 0.0
    """Standard deviation of the error in a sensed position."""
    max_objects: Annotated[int, Between(1, 1024)] = 16
    """Rows in an observation. An agent that senses more objects keeps the nearest."""

    frame: ClassVar[Mapping[int, int]] = {0: 0, 1: 1}
    """Object column -> the `self` column that it is relative to, in an agent's own frame."""
    script_memory: ClassVar[int] = 0
    """Numbers that `script` keeps between steps."""
    beacons: ClassVar[tuple[int, ...]] = ()
    """Columns of `self` at which an offset (x, y) to a place starts. A hierarchy may go to those."""
    figure_names: ClassVar[tuple[str, ...]] = ()
    """What `episode_figures` reports, such as "success"."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.object_count <= MAX_OBJECTS:
            raise UsageError(f"a world holds 1 to {MAX_OBJECTS:,} objects, not {self.object_count:,}")

    @classmethod
    def overrides(cls, rule: str) -> bool:
        """Whether this task has its own version of an optional rule."""
        return getattr(cls, rule) is not getattr(Task, rule)

    def require_within_sense_range(self, *options: str) -> None:
        """Refuse a value of these options beyond `sense_range`, which is as far as `nearby` looks."""
        for name in options:
            if (value := getattr(self, name)) > self.sense_range:
                raise UsageError(f"sense_range ({self.sense_range}) must be at least {name} ({value})")

    @property
    @abstractmethod
    def object_count(self) -> int:
        """Objects in a world."""

    @property
    def object_width(self) -> int:
        """Numbers in an object."""
        return len(self.object_bounds()[0])

    @property
    def hidden_size(self) -> int:
        """Length of `world.hidden`."""
        return 0

    @property
    def body(self) -> int:
        """The first columns of `self` that matter for moving about. A hierarchy's skills see only these."""
        return len(self.agent_bounds()[0])

    @property
    def stride(self) -> float:
        """How far an agent can move in a step."""
        return self.arena / 30

    @property
    def object_range(self) -> float:
        """How far from an agent the position of an object that it senses may be."""
        return self.sense_range

    @property
    def map_layout(self) -> MapLayout | None:
        """Where agents draw maps from their scans, and share pieces of them: how those are laid out."""
        return None

    @property
    def view_size(self) -> int:
        """Rows for objects in an observation."""
        return self.max_objects if self.has_false_alarms() else min(self.max_objects, self.object_count)

    @property
    def reading(self) -> Reading | None:
        """The raw reading that each sensed object ends with, if a scheme's perception is to encode one."""
        return None

    @property
    def has_camera(self) -> bool:
        """Whether that reading is a patch which a `CameraTask` puts in place of the last column."""
        return False

    def told(self) -> Self:
        """The task as its `script` senses it."""
        return self

    def has_false_alarms(self) -> bool:
        return self.overrides("false_alarm") and getattr(self, "false_alarms", 0) > 0

    def inlined_files(self) -> dict[str, str]:
        """The options that name a file, with its content instead. A run keeps these, so it can be moved."""
        return {}

    def training_defaults(self) -> dict[str, Any]:
        """Options of `commzoo train` that suit this task, as in `{"rounds": 1}`. The user's own win."""
        return {}

    def initial_grid(self) -> np.ndarray:
        """`world.grid` as each episode's `reset` finds it."""
        return np.zeros((0, 0), np.uint8)

    @abstractmethod
    def agent_bounds(self) -> Bounds:
        """Least and greatest value of each column of `self`."""

    @abstractmethod
    def object_bounds(self) -> Bounds:
        """Least and greatest value of each column of an object. Their number is the task's choice."""

    def object_noise(self) -> list[float]:
        """The largest standard deviation that `measure` gives each column. Fusion allows for it."""
        return [self.noise, self.noise, *[0] * (self.object_width - 2)]

    def object_drift(self) -> list[float]:
        """The most that each column of one object changes in a step. Unless a task says, fusion learns it."""
        return [0] * self.object_width

    @abstractmethod
    def action_space(self) -> spaces.Space:
        """One agent's actions: Discrete, MultiDiscrete, MultiBinary, Box, or a Dict or Tuple of those."""

    @abstractmethod
    def reset(self, world: World) -> None:
        """Start an episode. `agents`, `objects` and `hidden` arrive zeroed, and `grid` as `initial_grid`."""

    @abstractmethod
    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        """Apply `actions`, add to `reward` [n_agents], and say whether the episode has terminated.

        `actions` [n_agents, k] are valid, and flat as in `commzoo.envs.flat_actions`: a Discrete action is
        the whole number in column 0. An absent agent's row holds the action that is nearest to zero.
        """

    def is_present(self, world: World, agent: int) -> bool:
        """Whether `agent` takes part now. An absent agent senses nothing, has no links and does not act.

        Leaving ends that agent's own episode. This rule and the next three must not change the world.
        """
        return True

    def is_new(self, world: World, agent: int) -> bool:
        """Whether `agent` arrived in the last step. If its row was in use before, the earlier agent has left.

        Only a task that empties and refills a row within one step needs this rule.
        """
        return False

    def mask_actions(self, world: World, agent: int, allowed: np.ndarray) -> None:
        """Clear the flags of what `agent` may not do next.

        `allowed` arrives all true, with a flag for each alternative of each discrete choice, in order.
        """

    def episode_figures(self, world: World, figures: np.ndarray) -> None:
        """Write a number for each of `figure_names`, from the world as its episode ends. They arrive as 0."""

    def adopt_start(self, world: World) -> None:
        """In plain Python: work out what follows from a start that the user chose, or raise a UsageError."""

    def sees(self, world: World, agent: int, obj: int) -> bool:
        """Whether `agent` senses object `obj`, which lies within `sense_range`."""
        return True

    def measure(self, world: World, agent: int, obj: int, sensed: np.ndarray) -> None:
        """Add the sensor's error to `sensed`, a copy of the object. Runs only if `noise` > 0."""
        dx, dy = normal_pair(world.rng)
        sensed[0] += self.noise * dx
        sensed[1] += self.noise * dy

    def false_alarm(self, world: World, agent: int, sensed: np.ndarray) -> bool:
        """Write into `sensed` an object that is not there, and say whether `agent` senses it.

        A task with this rule needs an option `false_alarms`: the mean of the Poisson number of calls for each
        agent and step. False alarms take only the rows that true objects leave free.
        """
        return False

    def hears(self, world: World, sender: int, receiver: int) -> bool:
        """Whether two agents within `radio_range` are linked."""
        return True

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """The scripted policy: write `action` [k] from one agent's `self` and its known objects [n, width].

        `memory` [script_memory] is zero at the start of an episode. With a `map_layout`, `known` is the map.
        """
        raise NotImplementedError("this task has no scripted policy")

    def draw_range(self, canvas: Canvas, world: World, agent: int, colour: str) -> None:
        """Shade what `agent` can sense."""
        canvas.disc(world.agents[agent, 0], world.agents[agent, 1], self.sense_range, colour)

    def draw(self, canvas: Canvas, world: World) -> None:
        """Draw the world. The caller adds links, ranges and what an agent knows."""
        for x, y in world.objects[:, :2]:
            canvas.item(x, y, colour=1)
        for x, y in world.agents[:, :2]:
            canvas.agent(x, y, colour=0)
