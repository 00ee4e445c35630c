"""Where a team plays: an env, and what its agents get to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from commzoo.comms import controls
from commzoo.comms.codecs import Codec
from commzoo.comms.foreign import Foreign
from commzoo.comms.informed import Ideal, Informed
from commzoo.comms.knowledge import Messaging
from commzoo.comms.linked import Linked
from commzoo.comms.scheme import Scheme, load, shipped
from commzoo.envs.batch import Batch
from commzoo.envs.policies import Policy, RandomPolicy
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds
from commzoo.errors import unknown
from commzoo.jobs.lookup import find_env
from commzoo.options import imported, names_code
from commzoo.paths import user_path
from commzoo.pretrain.recipe import fit

RIVALS = {"commnet": "commzoo.agents.rivals:CommNet", "attention": "commzoo.agents.rivals:Attention"}
DEFAULT_SCHEME = "pisa-96"  # what `auto` means on a task
CONTROLS = ("none", "ideal", "raw", "untrained", *RIVALS)


@dataclass(frozen=True, kw_only=True)
class Setting(Messaging):
    env: str = "Forage-v0"
    """A task's id, an id in PettingZoo's registry, or module:Name of your own Task or ParallelEnv."""
    env_options: dict[str, Any] = field(default_factory=dict)
    """The env's options, such as n_agents=4 noise=0.03."""
    comms: str = "auto"
    """A shipped scheme or a scheme's folder. `auto` is pisa-96 for a task, and a scheme fitted on the spot
    for any other env. Controls: `none` (no messages), `ideal` (the whole team's view), `raw` (sort-and-pad)
    and `untrained`. Learned from reward: `commnet`, `attention`, or module:Name of your own `Talk`."""
    compared_with: str = "auto"
    """For controls and learned messages: the scheme whose capacity and bytes they get."""
    codec: str | None = None
    """module:Name of the scheme's codec, if it is your own."""

    @property
    def rival(self) -> str | None:
        """module:Name of the messages, if they are learned from reward alone."""
        own = names_code(self.comms) and not user_path(self.comms).exists()
        return self.comms if own else RIVALS.get(self.comms)

    @property
    def talks(self) -> bool:
        """Whether the policy itself passes the messages."""
        return self.rival is not None

    def scheme(self, seed: int = 0) -> Scheme:
        name = self.compared_with if self.comms in CONTROLS or self.rival else self.comms
        env = find_env(self.env, self.env_options)
        if name == "auto":
            scheme = load(DEFAULT_SCHEME) if isinstance(env, Task) else fit(env(), seed=seed)
        elif name in shipped() or user_path(name).exists():
            scheme = self.load(name)
        else:
            raise unknown("comms", name, [*shipped(), *CONTROLS, "auto", "a scheme's folder"])
        if self.comms == "raw":
            return controls.raw(scheme.codec, env.object_bounds() if isinstance(env, Task) else None)
        return controls.untrained(scheme.codec, seed) if self.comms == "untrained" else scheme

    def load(self, scheme: str | Path) -> Scheme:
        return load(scheme, imported(self.codec, Codec) if self.codec else None)  # type: ignore[type-abstract]

    def batch(self, scheme: Scheme, count: int, with_state: bool = False) -> Informed | Ideal:
        """A batch whose agents observe the objects that they know. `with_state` is as in `Foreign`."""
        env = find_env(self.env, self.env_options)
        return self.informed(
            Batch(env, count) if isinstance(env, Task) else Foreign(env, count, with_state), scheme
        )

    def informed(self, batch: Worlds, scheme: Scheme) -> Informed | Ideal:
        if self.comms == "ideal":
            return Ideal(batch, scheme.codec.capacity, self.memory, scheme.codec.units())
        if self.talks:
            return Linked(batch, scheme, self)
        return Informed(batch, scheme, replace(self, rounds=0) if self.comms == "none" else self)


def random_policy(batch: Worlds, seed: int) -> Policy:
    return batch.random_policy(seed) if isinstance(batch, Foreign) else RandomPolicy(batch.task, seed)


def setting_in(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a job's `options` that belong to its `Setting`."""
    return {each.name: options[each.name] for each in fields(Setting) if each.name in options}
