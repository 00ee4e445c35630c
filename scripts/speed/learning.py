"""Graph bases, linear learners, and the learners of teams."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from commzoo.agents.linear import LEARNERS
from commzoo.agents.linear.successor import successor_representation
from commzoo.agents.models.readers import READERS
from commzoo.envs.mazes.env import MazeEnv
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import AGENTS, Learning
from commzoo.jobs.setup.strategies import STRATEGIES
from commzoo.pretrain import bases
from scripts.speed.timing import Case, Work, doing
from scripts.speed.worlds import STATES, hall

DIM = 23


@cache
def _samples(states: int) -> bases.Samples:
    return bases.sample(MazeEnv(hall(states)), walks=states)


def _embedding(name: str, states: int) -> Work:
    return doing(states, bases.fit, name, _samples(states), dim=DIM)


def _solving(name: str, states: int) -> Work:
    samples = _samples(states)
    return doing(len(samples), LEARNERS[name]().fit, bases.fit("geodesic", samples, dim=DIM).vectors, samples)


def _successors(states: int) -> Work:
    return doing(states, successor_representation, _samples(states).model)


def graphs() -> Iterator[Case]:
    for name in bases.BASES:
        yield Case(f"basis `{name}`", STATES, "states", "state", partial(_embedding, name))
    for name in LEARNERS:
        yield Case(f"learner `{name}`", STATES, "states", "sample", partial(_solving, name))
    yield Case("`successor_representation`", STATES, "states", "state", _successors)


def _updating(options: dict[str, Any], worlds: int) -> Work:
    config = Learning(worlds=worlds, **options).resolved()
    stages = assembly(config, config.scheme()).trainer().stages
    return doing(sum(stage.per_update for stage in stages), lambda: [stage.update() for stage in stages])


def teams() -> Iterator[Case]:
    choices = {
        "agent": AGENTS,
        "reader": [name for name in READERS if name not in ("set", "image")],
        "comms": STRATEGIES,
    }
    flags = {f"--{option} {name}": {option: name} for option, names in choices.items() for name in names}
    flags |= {"--recurrent": {"recurrent": True}, "--no-shared": {"shared": False}}
    for flag, options in (flags | {"--fine-tune": {"fine_tune": True}}).items():
        yield Case(f"`{flag}`", (5, 139), "worlds", "agent-step", partial(_updating, options))
