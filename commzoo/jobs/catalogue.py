"""List the tasks, shipped schemes and teams, codecs, algorithms, readers and bases."""

import inspect
from typing import Any

from commzoo.agents.algorithms import ALGORITHMS
from commzoo.agents.models.choice import ALL_READERS
from commzoo.comms.codecs import CODECS, codec_class
from commzoo.comms.scheme import load, shipped
from commzoo.envs.registry import make_task, task_ids
from commzoo.jobs.setup.kept_evaluations import EVALUATION_FILE, read_evaluation
from commzoo.jobs.setup.shipped_teams import SHIPPED, shipped_teams
from commzoo.options import Options
from commzoo.pretrain.bases import BASES, method_class
from commzoo.runs.folder import Run

Config = Options


def _summary(kind: type) -> str:
    return (inspect.getdoc(kind) or "").partition("\n")[0]


def _scheme_summary(name: str) -> str:
    scheme = load(name)
    codec, noisy = scheme.codec, ", noisy positions" if any(scheme.card["noise"]) else ""
    if stage := scheme.perception:
        return f"Up to {codec.capacity} objects, each with its {stage.reading} in {stage.size} numbers."
    error = scheme.card["measured"]["mse"]
    return f"Up to {codec.capacity} objects in {codec.latent} numbers{noisy}; mean squared error {error:.1g}."


def _team_summary(name: str) -> str:
    run, figures = Run(SHIPPED / name), read_evaluation(SHIPPED / name / EVALUATION_FILE)
    returns = f"return {figures['mean_return']:.3g}, against the script's {figures['scripted_return']:.3g}"
    return f"{run.config['env']}, {run.config['agent']}; {returns}."


def catalogue() -> dict[str, Any]:
    """For each kind of thing, its names with a line about each."""
    return {
        "tasks": {name: _summary(type(make_task(name))) for name in task_ids()},
        "schemes": {name: _scheme_summary(name) for name in shipped()},
        "teams": {name: _team_summary(name) for name in shipped_teams()},
        "codecs": {name: _summary(codec_class(name)) for name in CODECS},
        "algorithms": {name: _summary(kind) for name, kind in ALGORITHMS.items()},
        "readers": {name: _summary(kind) for name, kind in ALL_READERS.items()},
        "bases": {name: _summary(method_class(name)) for name in BASES},
    }
