"""Where a team plays: an env, and what its agents get to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from commzoo.comms.codecs import Codec
from commzoo.comms.foreign import Foreign
from commzoo.comms.informed import Ideal, Informed
from commzoo.comms.knowledge import Messaging
from commzoo.comms.scheme import Scheme, load, shipped
from commzoo.envs.batch import Batch
from commzoo.envs.policies import Policy, RandomPolicy
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds
from commzoo.errors import unknown
from commzoo.jobs.lookup import find_env
from commzoo.options import imported
from commzoo.pretrain.recipe import fit

CONTROLS = ("none", "ideal")


@dataclass(frozen=True, kw_only=True)
class Setting(Messaging):
    env: str = "Forage-v0"
    """A task's id, an id in PettingZoo's registry, or module:Name of your own Task or ParallelEnv."""
    env_options: dict[str, Any] = field(default_factory=dict)
    """The env's options, such as n_agents=4 noise=0.03."""
    comms: str = "auto"
    """A shipped scheme, a scheme's folder, `none` (no messages) or `ideal` (the whole team's view).
    `auto` is pisa-96 for a task, and a scheme fitted on the spot for any other env."""
    compared_with: str = "auto"
    """For `none` and `ideal`: the scheme whose capacity they get, and whose encoder `latent` reads by."""
    codec: str | None = None
    """module:Name of the scheme's codec, if it is your own."""

    def scheme(self, seed: int = 0) -> Scheme:
        name = self.compared_with if self.comms in CONTROLS else self.comms
        if name == "auto":
            env = find_env(self.env, self.env_options)
            return load("pisa-96") if isinstance(env, Task) else fit(env(), seed=seed)
        if name not in shipped() and not Path(name).expanduser().exists():
            raise unknown("comms", name, [*shipped(), *CONTROLS, "auto", "a scheme's folder"])
        return self.load(name)

    def load(self, scheme: str | Path) -> Scheme:
        return load(scheme, imported(self.codec, Codec) if self.codec else None)  # type: ignore[type-abstract]

    def batch(self, scheme: Scheme, count: int) -> Informed | Ideal:
        """A batch whose agents observe the objects that they know."""
        env = find_env(self.env, self.env_options)
        batch = Batch(env, count) if isinstance(env, Task) else Foreign(env, count)
        if self.comms == "ideal":
            return Ideal(batch, scheme.codec.capacity, self.memory)
        return Informed(batch, scheme, replace(self, rounds=0) if self.comms == "none" else self)


def random_policy(batch: Worlds, seed: int) -> Policy:
    return batch.random_policy(seed) if isinstance(batch, Foreign) else RandomPolicy(batch.task, seed)


def setting_in(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a job's `options` that belong to its `Setting`."""
    return {each.name: options[each.name] for each in fields(Setting) if each.name in options}
