"""An env with its options, before it has any worlds: what it declares, and the batches that it makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from commzoo.envs.engine.batch import Batch
from commzoo.envs.policies import Policy, ScriptedPolicy, has_script
from commzoo.envs.sensor import Sensor
from commzoo.envs.task import Bounds, Task
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError


class Sizes(NamedTuple):
    """What suits an env, where the user has not chosen."""

    worlds: int
    steps: int
    """Agent-steps of training."""
    episodes: int
    """Of an evaluation, which plays more than `episodes_at_once` in pieces."""
    episodes_at_once: int
    costly_samples: bool
    """Whether a learner should make more use of each."""


class Maker(ABC):
    name: str
    sizes: Sizes
    least_agents = 1
    """In a world, as far as is known without making one."""
    object_bounds: Bounds | None = None

    @abstractmethod
    def batch(self, n_worlds: int, with_state: bool = False, workers: int = 1) -> Worlds:
        """Without `with_state`, it may leave the state empty. Envs in Python step in `workers` processes."""

    @contextmanager
    def specimen(self) -> Iterator[tuple[Any, Callable[[Any], Any] | None]]:
        """An env or a batch to pretrain on, which is then closed; and a user's function of its places."""
        with self.batch(self.sizes.worlds) as worlds:
            yield worlds, None

    def sensor(self) -> Sensor:
        """What its agents sense. Unless the env is a task, this makes one world to ask."""
        if self.task is not None:
            return Sensor.of(self.task)
        with self.batch(1) as worlds:
            return worlds.sensor

    def drawn_batch(self) -> Worlds:
        """One world, made so that it can be drawn."""
        return self.batch(1)

    @property
    def task(self) -> Task | None:
        """The commzoo task, if the env is one."""
        return None

    def require_task(self, purpose: str) -> Task:
        if self.task is None:
            raise UsageError(f"{purpose} needs a commzoo task, not someone else's env")
        return self.task

    def script(self, seed: int) -> Policy | None:
        """The env's scripted team, if it has one."""
        return None

    def inlined_files(self) -> dict[str, str]:
        """As a task's."""
        return {}


class TaskMaker(Maker):
    def __init__(self, task: Task) -> None:
        self._task, self.least_agents, self.object_bounds = task, task.n_agents, task.object_bounds()
        self.name = type(task).__name__
        if task.has_camera:  # its rules' objects are not those that agents sense
            self.object_bounds = None
        self.sizes = Sizes(
            worlds=max(512 // task.n_agents, 1),
            steps=3_000_000,
            episodes=min(512, 8192 // task.n_agents),
            episodes_at_once=max(16_384 // task.n_agents, 1),
            costly_samples=False,
        )

    @property
    def task(self) -> Task:
        return self._task

    def batch(self, n_worlds: int, with_state: bool = False, workers: int = 1) -> Batch:
        return Batch(self.task, n_worlds)

    def script(self, seed: int) -> Policy | None:
        return ScriptedPolicy(self.task, seed) if has_script(self.task) else None

    def inlined_files(self) -> dict[str, str]:
        return self.task.inlined_files()
