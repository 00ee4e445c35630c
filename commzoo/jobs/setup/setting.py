"""Where a team plays: an env, and what its agents get to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from commzoo.comms.codecs import Codec
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.scheme import Scheme, load, shipped
from commzoo.comms.wrappers.fused import FusedWorlds, OracleWorlds
from commzoo.envs.engine.batch import Batch
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.envs.task import Task
from commzoo.errors import unknown
from commzoo.jobs.setup.lookup import find_env
from commzoo.jobs.setup.strategies import STRATEGIES, Strategy, strategy_for
from commzoo.options import imported
from commzoo.paths import user_path
from commzoo.pretrain.recipe import fit

DEFAULT_SCHEME = "pisa-96"  # what `auto` means on a task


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
    send: str = "all"
    """What agents say in each round: `all` that they know, or module:Name of your own `Sender`."""
    compared_with: str = "auto"
    """For controls and learned messages: the scheme whose capacity and bytes they get."""
    codec: str | None = None
    """module:Name of the scheme's codec, if it is your own."""

    @property
    def strategy(self) -> Strategy:
        return strategy_for(self.comms)

    @property
    def scheme_name(self) -> str:
        return getattr(self, self.strategy.scheme_option)

    def scheme(self, seed: int = 0) -> Scheme:
        name, env = self.scheme_name, find_env(self.env, self.env_options)
        if name == "auto":
            named = load(DEFAULT_SCHEME) if isinstance(env, Task) else fit(env(), seed=seed)
        elif name in shipped() or user_path(name).exists():
            named = self.load(name)
        else:
            raise unknown("comms", name, [*shipped(), *STRATEGIES, "auto", "a scheme's folder"])
        return self.strategy.scheme(named, env.object_bounds() if isinstance(env, Task) else None, seed)

    def load(self, scheme: str | Path) -> Scheme:
        return load(scheme, imported(self.codec, Codec) if self.codec else None)  # type: ignore[type-abstract]

    def batch(self, scheme: Scheme, count: int, with_state: bool = False) -> FusedWorlds | OracleWorlds:
        """A batch whose agents observe the objects that they know. `with_state` is as in `ExternalWorlds`."""
        env = find_env(self.env, self.env_options)
        bare = Batch(env, count) if isinstance(env, Task) else ExternalWorlds(env, count, with_state)
        return self.strategy.worlds(bare, scheme, self)


@dataclass(frozen=True, kw_only=True)
class Replaying(Setting):
    """The options with which a trained team is opened."""

    reader: str = "set"
    """module:Name of the run's reader, if it is your own."""


def setting_in(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a job's `options` that say how a trained team is opened."""
    return {each.name: options[each.name] for each in fields(Replaying) if each.name in options}
