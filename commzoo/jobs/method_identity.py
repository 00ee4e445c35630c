"""Which task and method a trained team stands for in a report, by what its options resolved to."""

import os
from functools import cache
from typing import Any

from commzoo.comms.scheme import Scheme, load, shipped
from commzoo.envs.task import Task
from commzoo.jobs.env_identity import changed_options, env_name
from commzoo.jobs.learning import Learning
from commzoo.jobs.lookup import find_env
from commzoo.jobs.setting import DEFAULT_SCHEME, RIVALS
from commzoo.jobs.trained import Trained, digest_of, scheme_digest, source_option
from commzoo.runs.job import experiment
from commzoo.runs.report.comparison import Content


def resolved_options(trained: Trained) -> dict[str, Any]:
    """By dotted name. An option that named a folder holds the `Content` that the run copied from there."""
    config = trained.config
    env = {"env": env_name(config.env), "env_options": changed_options(config.env, config.env_options)}
    options = experiment(config.as_dict() | env)
    if isinstance(find_env(config.env, config.env_options), Task):
        options |= {name: DEFAULT_SCHEME for name in ("comms", "compared_with") if options[name] == "auto"}
    if (name := options[source_option(config)]) not in ("auto", *shipped()):
        options[source_option(config)] = _scheme_content(name, trained.scheme, config.comms)
    if config.rival:
        options["comms"] = next((k for k, code in RIVALS.items() if code == config.rival), config.rival)
    if skills := config.hierarchy.skills:
        digest = digest_of((trained.path / "skills.safetensors").read_bytes())
        options["hierarchy.skills"] = Content(digest, os.path.normpath(skills))
    return options


def default_options(trained: Trained) -> dict[str, Any]:
    """What each option would have been if the user had chosen only the env and the messages."""
    config = trained.config
    plain = Learning(env=config.env, env_options=config.env_options, comms=config.comms)
    chosen = ("env", "env_options", "comms")
    return experiment({k: v for k, v in plain.resolved().as_dict().items() if k not in chosen})


def _scheme_content(name: str, scheme: Scheme, comms: str) -> Content | str:
    """What the run took from the scheme called `name`. A copy of a shipped one goes by its name."""
    codec = scheme.codec
    if comms == "raw":
        taken = repr(codec.settings)
    elif comms == "untrained":  # its weights are drawn from the run's seed
        taken = repr([codec.settings, type(codec).__name__, codec.shift.tolist(), codec.scale.tolist()])
    else:
        taken = scheme_digest(scheme)
    return _shipped_names().get(taken) or Content(digest_of(taken.encode()), os.path.normpath(name))


@cache
def _shipped_names() -> dict[str, str]:
    return {scheme_digest(load(name)): name for name in shipped()}
