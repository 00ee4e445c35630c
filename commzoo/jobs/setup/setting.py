"""Where a team plays: an env, and what its agents get to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.units import LIMIT
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.scheme import Scheme, load, shipped
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.envs.engine.validation import is_shipped
from commzoo.envs.makers import Maker
from commzoo.envs.worlds import Worlds
from commzoo.errors import unknown
from commzoo.jobs.setup.lookup import find_env
from commzoo.jobs.setup.strategies import STRATEGIES, Strategy, strategy_for
from commzoo.options import imported
from commzoo.paths import user_path
from commzoo.pretrain.perception.training import own_encoder
from commzoo.pretrain.recipe import Recipe, pretraining_on
from commzoo.pretrain.subjects import Subject

DEFAULT_SCHEME = "pisa-96"  # what `auto` means on a task
_DEFAULT_WIDTH, _LEAST_EXTENT = 6, 0.01  # of that scheme's objects, and of a column that varies
_CONTROL_STEPS = 100  # in which a control's filter learns


@dataclass(frozen=True, kw_only=True)
class Setting(Messaging):
    env: str = "Forage-v0"
    """A task's id; a PettingZoo id; vmas/SCENARIO; Gymnasium's module:id of an env with Tuple spaces; or
    module:Name of your own Task or env."""
    env_options: dict[str, Any] = field(default_factory=dict)
    """The env's options, such as n_agents=4 noise=0.03."""
    links: str | None = None
    """For other people's envs: module:name of a function from the env to its links, [2, edges]."""
    places: str | None = None
    """The same for its agents' positions, [agents, 2]. They join each observation, and give --channel.range
    its meaning."""
    comms: str = "auto"
    """A shipped scheme or a scheme's folder. `auto` is the shipped one that suits the env, or else one
    fitted on the spot. Controls: `none` (no messages), `ideal` (the whole team's view), `raw` (sort-and-pad)
    and `untrained`. Learned from reward: `commnet`, `attention`, or module:Name of your own `Talk`."""
    send: str = "all"
    """What agents say: `all` that they know, only the `news`, or module:Name of your own `Sender`."""
    compared_with: str = "auto"
    """For controls and learned messages: the scheme whose capacity and bytes they get."""
    codec: str | None = None
    """module:Name of the scheme's codec, if it is your own."""
    encoder: str | None = None
    """module:name of the encoder in the scheme's perception, if it is your own."""

    @property
    def strategy(self) -> Strategy:
        return strategy_for(self.comms)

    @property
    def scheme_name(self) -> str:
        return getattr(self, self.strategy.scheme_option)

    def maker(self) -> Maker:
        return find_env(self.env, self.env_options, self.links, self.places)

    def scheme(self, seed: int = 0) -> Scheme:
        name, env = self.scheme_name, self.maker()
        name = (shipped_for(env) or name) if name == "auto" else name
        if name == "auto":
            if self.strategy.perception(None, self) and Subject.of_maker(env, None, seed).readings():
                return self._control(env, None, seed)
            named = fitted_to(env, seed)
        elif name in shipped() or user_path(name).exists():
            named = self.load(name)
        else:
            raise unknown("comms", name, [*shipped(), *STRATEGIES, "auto", "a scheme's folder"])
        if named.perception and self.strategy.perception(named.perception.size, self):
            return self._control(env, named, seed)
        return self.strategy.scheme(named, env.object_bounds, seed)

    def _control(self, env: Maker, named: Scheme | None, seed: int) -> Scheme:
        """A scheme with the strategy's own perception, measured on the env as a pretrained one is."""
        stage = self.strategy.perception(named.perception.size if named and named.perception else None, self)
        capacity = named.codec.capacity if named else None
        if self.strategy.talk and env.task and not self.memory:  # its sets hold only what an agent senses
            capacity = env.task.view_size
        assert stage
        recipe = Recipe(codec="sort-pad", steps=_CONTROL_STEPS, perception=stage, seed=seed)
        return pretraining_on(Subject.of_maker(env, capacity, seed), recipe).run()

    def load(self, scheme: str | Path) -> Scheme:
        codec = imported(self.codec, Codec) if self.codec else None  # type: ignore[type-abstract]
        return load(scheme, codec, own_encoder(self.encoder) if self.encoder else None)

    def batch(
        self, scheme: Scheme, count: int, with_state: bool = False, workers: int = 1
    ) -> KnowledgeWorlds:
        """A batch whose agents observe the objects that they know. The last two are as in `Maker.batch`."""
        return self.communicating(self.maker().batch(count, with_state, workers), scheme)

    def communicating(self, bare: Worlds, scheme: Scheme) -> KnowledgeWorlds:
        """It takes `bare` over, and closes it if it cannot be used."""
        try:
            return self.strategy.worlds(bare, scheme, self)
        except BaseException:
            bare.close()
            raise


@dataclass(frozen=True, kw_only=True)
class Replaying(Setting):
    """The options with which a trained team is opened."""

    reader: str = "set"
    """module:Name of the run's reader, if it is your own."""


def takes_default_scheme(env: Maker) -> bool:
    """Whether a task's objects lie within that scheme's range, and vary by more than it resolves."""
    if env.object_bounds is None:
        return False
    low, high = np.array(env.object_bounds, float)
    varies = (high == low) | (high - low >= _LEAST_EXTENT)
    return len(low) == _DEFAULT_WIDTH and max(-low.min(), high.max()) <= LIMIT and varies.all()


def shipped_for(env: Maker) -> str | None:
    """The shipped scheme that `auto` stands for on this env, if one does."""
    task = env.task
    if task and task.reading and is_shipped(type(task)) and (name := env.name.lower()) in shipped():
        stage = load(name).perception
        return name if stage and stage.reading == task.reading else None
    return DEFAULT_SCHEME if takes_default_scheme(env) else None


def fitted_to(env: Maker, seed: int) -> Scheme:
    return pretraining_on(Subject.of_maker(env, None, seed), Recipe(seed=seed)).run()


def usual_workers(agent_steps: int) -> int:
    """Torch's threads tell a job's share of the cores, under a scheduler, Ray or torchrun too."""
    return torch.get_num_threads() if agent_steps >= 50_000 else 1


def setting_in(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a job's `options` that say how a trained team is opened."""
    return {each.name: options[each.name] for each in fields(Replaying) if each.name in options}
