"""Other people's envs by name: PettingZoo's ids, Gymnasium's, VMAS's scenarios, and a user's module:Name."""

import importlib
import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stderr, suppress
from functools import partial
from io import StringIO
from types import ModuleType
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport, PettingZooRegistryError

from commzoo.envs.external.copies import Copies
from commzoo.envs.external.follower import Geometry, OfEnv
from commzoo.envs.external.vmas import VmasWorlds
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.envs.makers import Maker, Sizes
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError, one_line, unknown

VMAS_STEPS = 100  # its scenarios have no time limit of their own; this is BenchMARL's usual one
_KNOWN_GYMNASIUM_IDS = re.compile(r"lbforaging:Foraging[\w.-]*|rware:rware[\w.-]*")


def imports_own_code(name: str) -> bool:
    """Whether this name makes commzoo import a module of the user's choosing."""
    return ":" in name and not _KNOWN_GYMNASIUM_IDS.fullmatch(name)


def _package(name: str, env: str) -> ModuleType:
    try:
        with redirect_stderr(StringIO()):  # Gym, on which VMAS is built, prints a notice
            return importlib.import_module(name)
    except ImportError as error:
        advice = f"pip install {name}" if error.name == name else one_line(error)
        raise UsageError(f"{env} needs the package {name}: {advice}") from error


def pettingzoo_spec(name: str) -> Any:
    """For an id in any spelling that PettingZoo takes, or None. A ParallelEnv comes before an AEC env."""
    if name.startswith("mpe/"):  # mpe2 adds its envs to the registry only when it is imported
        _package("mpe2", name)
    for kind in "parallel", "aec":
        with suppress(PettingZooRegistryError):
            return pettingzoo.spec(kind, name)
    return None


def _without_a_display() -> None:
    """lbforaging, RWARE and VMAS draw with pyglet, which can do so off the screen if it is told in time."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("PYGLET_HEADLESS", "1")
        if "pyglet" in sys.modules:
            sys.modules["pyglet"].options["headless"] = True


class PythonEnvMaker(Maker):
    """`make(**options)` gives one env, of any kind that `as_parallel_env` takes."""

    sizes = Sizes(worlds=32, steps=300_000, episodes=128, episodes_at_once=128, costly_samples=True)

    def __init__(
        self, name: str, make: Callable[..., Any], options: Mapping[str, Any], geometry: Geometry
    ) -> None:
        self.name, self._make, self.options, self.geometry = name, make, options, geometry

    def make(self, **further: Any) -> Any:
        try:
            return self._make(**{**self.options, **further})
        except (
            TypeError,
            ValueError,
            AssertionError,
            ImportError,
            FailedToImport,
            gymnasium.error.Error,
        ) as error:
            raise UsageError(f"cannot make {self.name!r}: {error}") from error

    def batch(self, n_worlds: int, with_state: bool = False, workers: int = 1) -> Worlds:
        return ExternalWorlds(self.make, n_worlds, with_state, workers, self.geometry)

    @contextmanager
    def specimen(self) -> Iterator[tuple[Any, OfEnv | None]]:
        with closing(Copies(self.make, self.geometry, with_state=False)) as copies:
            yield copies.first, self.geometry.places

    def drawn_batch(self) -> Worlds:
        def make() -> Any:
            with suppress(UsageError), warnings.catch_warnings(action="ignore"):
                return self.make(render_mode="rgb_array")
            return self.make()

        _without_a_display()
        return ExternalWorlds(make, 1, geometry=self.geometry)


class VmasMaker(Maker):
    """The options are those of `vmas.make_env` and of the scenario."""

    sizes = Sizes(worlds=128, steps=1_000_000, episodes=512, episodes_at_once=2048, costly_samples=False)

    def __init__(self, name: str, options: Mapping[str, Any], geometry: Geometry) -> None:
        self.name, self.scenario, self.geometry = name, name.removeprefix("vmas/"), geometry
        self._vmas = _package("vmas", name)
        known = [*self._vmas.scenarios, *self._vmas.mpe_scenarios, *self._vmas.debug_scenarios]
        if self.scenario not in known:
            raise unknown("env", name, [f"vmas/{each}" for each in known])
        if taken := options.keys() & {"scenario", "num_envs", "seed", "wrapper"}:
            raise UsageError(f"commzoo sets {min(taken)} of a VMAS env itself")
        self.options = {
            "max_steps": VMAS_STEPS,
            "clamp_actions": True,
            "terminated_truncated": True,
            **options,
        }

    def batch(self, n_worlds: int, with_state: bool = False, workers: int = 1) -> Worlds:
        if n_worlds > 1:  # refuse too many before VMAS allocates them
            one = self.batch(1)
            one.n_worlds = n_worlds
            one.claim_memory(0)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "Scenario kwargs")  # VMAS only warns of a misspelt option
                env = self._vmas.make_env(self.scenario, n_worlds, seed=0, **self.options)
        except (TypeError, ValueError, AssertionError, RuntimeError, UserWarning) as error:
            raise UsageError(f"cannot make {self.name!r}: {error}") from error
        return VmasWorlds(env, with_state, self.geometry)

    def drawn_batch(self) -> Worlds:
        _without_a_display()
        return self.batch(1)


def own_object(name: str) -> Any:
    """What a user's module:Name stands for, or None where Name is an id that the module gave Gymnasium."""
    module, _, member = name.partition(":")
    if not imports_own_code(name):
        _package(module, name)
        return None
    try:
        importlib.import_module(module)
        if member in gymnasium.registry or not all(map(str.isidentifier, member.split("."))):
            return None
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UsageError(f"cannot import {name!r}: {error}") from error


def external_maker(name: str, options: Mapping[str, Any], geometry: Geometry) -> Maker | None:
    if spec := pettingzoo_spec(name):
        return PythonEnvMaker(name, spec.make, options, geometry)
    if name.startswith("vmas/"):
        return VmasMaker(name, options, geometry)
    if ":" not in name and name not in gymnasium.registry:
        return None
    # Gymnasium's checker knows single agents only, and warns of a list of rewards.
    registered = partial(gymnasium.make, name, disable_env_checker=True)
    own = own_object(name) if ":" in name else None
    return PythonEnvMaker(name, registered if own is None else own, options, geometry)
