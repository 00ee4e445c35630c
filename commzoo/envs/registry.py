"""Task ids, kept in PettingZoo's registry, and the calls that turn an id into an env or a batch."""

from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import PettingZooRegistryError
from pettingzoo.env_registry.spec import EnvSpec

from commzoo.envs.adapters import as_aec, as_parallel, as_single
from commzoo.errors import UsageError, unknown
from commzoo.options import imported

if TYPE_CHECKING:
    from commzoo.envs.adapters.aec import TurnEnv
    from commzoo.envs.adapters.parallel import TaskEnv
    from commzoo.envs.adapters.single import SoloEnv
    from commzoo.envs.engine.batch import Batch
    from commzoo.envs.policies import Policy
    from commzoo.envs.task import Task

# Numba takes a while to import, so the modules that need it are imported when an env is first made.


def register(env_id: str, task: str | type[Task]) -> None:
    """Give a Task class, or its `module:Name`, an id for commzoo, PettingZoo and Gymnasium.

    Gymnasium's id is in the `commzoo/` namespace, unless `env_id` names one.
    """
    try:
        pettingzoo.register("parallel", env_id, make, kwargs={"env_id": task})
    except PettingZooRegistryError, AttributeError:
        raise UsageError(f"an id has the form [namespace/]Name[-v0], which {env_id!r} does not") from None
    pettingzoo.register("aec", env_id, make_aec, kwargs={"env_id": task})
    for name in dict.fromkeys([env_id.strip(), listed_id(env_id)]):
        gymnasium_id = name if "/" in name else f"commzoo/{name}"
        gymnasium.register(gymnasium_id, f"{__name__}:make_single", kwargs={"env_id": task})


def listed_id(name: str) -> str:
    """An id as PettingZoo's registry spells it, `mine-v0` for `mine_v0`. Any other name is unchanged."""
    try:
        listed = EnvSpec(name).id
    except PettingZooRegistryError:
        return name
    return listed if listed in pettingzoo.parallel_registry else name


def task_ids() -> list[str]:
    return [name for name, spec in pettingzoo.parallel_registry.items() if spec.entry_point is make]


def make_task(env_id: str | type[Task], /, **options: Any) -> Task:
    """The task that a registered id, a `module:Name` or a Task class stands for, with these options."""
    from commzoo.envs.task import Task

    if isinstance(env_id, str) and listed_id(env_id) in task_ids():
        env_id = pettingzoo.parallel_registry[listed_id(env_id)].kwargs["env_id"]
    if isinstance(env_id, type):
        if not issubclass(env_id, Task):
            raise UsageError(f"{env_id.__name__} is not a subclass of {Task.__module__}.Task")
        return env_id.of(options)
    if ":" not in str(env_id):
        raise unknown("env", env_id, task_ids())
    return imported(env_id, Task).of(options)  # type: ignore[type-abstract]


def make(env_id: str | type[Task], *, render_mode: str | None = None, **options: Any) -> TaskEnv:
    """One world, as a PettingZoo ParallelEnv."""
    return as_parallel(make_batch(env_id, 1, **options), render_mode=render_mode)


def make_aec(env_id: str | type[Task], **options: Any) -> TurnEnv:
    """What `pettingzoo.make("aec", ...)` calls."""
    return as_aec(make(env_id, **options))


def make_single(
    env_id: str | type[Task],
    *,
    teammates: Policy | str = "scripted",
    agent: int = 0,
    render_mode: str | None = None,
    **options: Any,
) -> SoloEnv:
    """What `gymnasium.make` calls."""
    return as_single(make_batch(env_id, 1, **options), teammates, agent, render_mode=render_mode)


def make_batch(
    env_id: str | type[Task], n_worlds: int, *, threads: int | None = None, **options: Any
) -> Batch:
    """Many worlds that step together and reset themselves."""
    from commzoo.envs.engine.batch import Batch

    return Batch(make_task(env_id, **options), n_worlds, threads)


register("Forage-v0", "commzoo.envs.tasks.forage:Forage")
register("Track-v0", "commzoo.envs.tasks.track:Track")
register("MazeSearch-v0", "commzoo.envs.tasks.maze_search:MazeSearch")
register("Rescue-v0", "commzoo.envs.tasks.rescue:Rescue")
register("Find-v0", "commzoo.envs.tasks.find:Find")
register("Explore-v0", "commzoo.envs.tasks.explore:Explore")
register("TrafficJunction-v0", "commzoo.envs.tasks.traffic_junction:TrafficJunction")
register("PredatorPrey-v0", "commzoo.envs.tasks.predator_prey:PredatorPrey")
