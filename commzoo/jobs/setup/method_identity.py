"""Which task and method a trained team stands for in a report, by what its options resolved to."""

import os
from dataclasses import replace
from functools import cache
from typing import Any

from commzoo.comms.scheme import Scheme, load, shipped
from commzoo.jobs.setup.env_identity import changed_options, env_name
from commzoo.jobs.setup.learning import Learning
from commzoo.jobs.setup.setting import shipped_for
from commzoo.jobs.setup.strategies import STRATEGIES
from commzoo.jobs.trained import Trained, digest_of, scheme_digest
from commzoo.runs.job import experiment
from commzoo.runs.report.comparison import Content


def resolved_options(trained: Trained) -> dict[str, Any]:
    """By dotted name. An option that named a folder holds the `Content` that the run copied from there."""
    config, strategy = trained.config, trained.config.strategy
    env = {"env": env_name(config.env), "env_options": changed_options(config.env, config.env_options)}
    # As one option, since a run that leaves one of the sender's out differs from a run that gives it.
    sending = ",".join(f"{name}={value}" for name, value in sorted(config.send_options.items()))
    options = experiment(config.as_dict() | env | {"send_options": sending or "default"})
    if config.ppo.epochs is None:  # it is filled in for every algorithm that reads it
        options = {name: value for name, value in options.items() if not name.startswith("ppo.")}
    if usual := shipped_for(config.maker()):
        options |= {name: usual for name in ("comms", "compared_with") if options[name] == "auto"}
    if (name := options[strategy.scheme_option]) not in ("auto", *shipped()):
        options[strategy.scheme_option] = _scheme_content(name, trained.scheme, config)
    if talk := strategy.talk:
        options["comms"] = next((name for name, each in STRATEGIES.items() if each.talk == talk), talk)
    if skills := config.hierarchy.skills:
        digest = digest_of((trained.path / "skills.safetensors").read_bytes())
        options["hierarchy.skills"] = Content(digest, os.path.normpath(skills))
    return options


def default_options(trained: Trained) -> dict[str, Any]:
    """What each option would have been if the user had chosen only the env, the messages and the sender."""
    config = trained.config
    chosen = ("env", "env_options", "comms", "send")
    plain = Learning.asked({name: getattr(config, name) for name in chosen})
    plain = replace(plain, identities=True if config.maker().task is None else None)
    return experiment({k: v for k, v in plain.resolved().as_dict().items() if k not in chosen})


def _scheme_content(name: str, scheme: Scheme, config: Learning) -> Content | str:
    """What the run took from the scheme called `name`. A copy of a shipped one goes by its name."""
    strategy = config.strategy
    if scheme.perception and strategy.perception(None, config):  # the rest of it is fitted for each seed
        taken = repr((scheme.codec.capacity, scheme.perception.size))
    else:
        taken = repr(strategy.taken_from(scheme)) if strategy.rebuilds_scheme else scheme_digest(scheme)
    return _shipped_names().get(taken) or Content(digest_of(taken.encode()), os.path.normpath(name))


@cache
def _shipped_names() -> dict[str, str]:
    return {scheme_digest(load(name)): name for name in shipped()}
