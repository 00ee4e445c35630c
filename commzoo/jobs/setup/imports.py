"""A run's files never make commzoo import code: the user must name each module:Name again."""

from collections.abc import Collection, Container, Mapping
from typing import Any

from commzoo.envs.external.makers import imports_own_code
from commzoo.envs.registry import task_ids
from commzoo.errors import UsageError
from commzoo.jobs.setup.setting import Replaying, setting_in
from commzoo.jobs.setup.strategies import STRATEGIES
from commzoo.options import names_code, refuse_code


def code_in(options: Mapping[str, Any]) -> dict[str, str]:
    """Those of a run's `options` that read module:Name, which opening its team needs to be given again."""
    named = ("comms", "codec", "encoder", "reader", "send", "links", "places")
    code = {name: options[name] for name in named if names_code(str(options.get(name)))}
    return code | ({"env": options["env"]} if imports_own_code(str(options.get("env"))) else {})


def allowed_code(options: Mapping[str, Any], allow: Collection[str]) -> dict[str, Any]:
    """The options to give again to open a run with these `options`, if `allow` has all the code it names."""
    for name in _own_code(options).values():
        if name not in allow:
            raise UsageError(f"a file never makes commzoo import code; to allow it, add --allow {name}")
    return {option: name for option, name in code_in(options).items() if name in allow}


def refuse_imports(options: Mapping[str, Any], allowed: Container[str]) -> None:
    """Options from a file may name code only where the user has typed them again."""
    refuse_code(_own_code(options), allowed)


def _own_code(options: Mapping[str, Any]) -> dict[str, str]:
    config = Replaying.of(setting_in(options))
    names = {
        "links": config.links,
        "places": config.places,
        "codec": config.codec,
        "encoder": config.encoder,
        "comms": config.strategy.talk,
        "reader": config.reader,
        "send": config.send,
    }
    names["env"] = config.env if imports_own_code(config.env) else None
    known = (*task_ids(), *(strategy.talk for strategy in STRATEGIES.values()))
    return {option: name for option, name in names.items() if name and ":" in name and name not in known}
