"""Trained teams at play, their pictures, and reports on many runs."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import commzoo
from commzoo import storage
from commzoo.envs.registry import task_ids
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.render import render
from commzoo.jobs.report import report
from commzoo.jobs.setup.kept_evaluations import (
    EVALUATION_FILE,
    EVALUATION_VERSION,
    inputs_digest,
    read_evaluation,
)
from commzoo.jobs.setup.shipped_teams import SHIPPED, shipped_teams
from commzoo.jobs.trained import POLICY_FILE, SCHEME_FOLDER, Trained
from commzoo.runs.folder import METRICS, Run
from scripts.speed.timing import Case, Work, doing
from scripts.speed.worlds import AGENTS

_SEEDS, _UPDATES = 7, 367


def _acting(agents: int) -> Work:
    env = commzoo.make("Forage-v0", n_agents=agents)
    return doing(agents, commzoo.load_team("forage", env).act, env.reset(seed=0)[0])


def _loading(team: str, size: int) -> Work:
    config = Run(SHIPPED / team).config
    return doing(size, commzoo.load_team, team, commzoo.make(config["env"], **config["env_options"]))


def _evaluating(team: str, episodes: int) -> Work:
    return doing(episodes, evaluate, team, episodes=episodes, env_options={"max_cycles": 37}, progress=False)


def _drawing(name: str, agents: int) -> Work:
    env = commzoo.make(name, n_agents=agents, render_mode="rgb_array")
    env.reset(seed=0)
    return doing(agents, env.render)


def _animating(team: str, steps: int) -> Work:
    return lambda: render(team, env_options={"max_cycles": steps}, progress=False)["frames"]


def playing() -> Iterator[Case]:
    for team in shipped_teams():
        yield Case(f"`{team}`: `load_team`", (1,), "", "", partial(_loading, team))
        yield Case(f"`{team}`: `evaluate`", (3, 149), "episodes", "episode", partial(_evaluating, team))
        yield Case(f"`{team}`: `render`", (3, 53), "steps", "frame", partial(_animating, team))
    yield Case("`forage`: `act`", AGENTS, "agents", "agent", _acting)
    for name in task_ids():
        yield Case(f"{name}: `env.render`", AGENTS, "agents", "agent", partial(_drawing, name))


def evaluated_runs(count: int) -> Path:
    """A folder of copies of a shipped team, as methods of several seeds with made-up curves and scores."""
    root, source, rng = Path(f"runs-{count}"), Run(SHIPPED / "forage"), np.random.default_rng(0)
    figures = read_evaluation(source.path / EVALUATION_FILE)
    for number in range(0 if root.exists() else count):
        config = source.config | {"seed": number % _SEEDS, "memory": number // _SEEDS}
        with Run.create(root / str(number), "train", config) as run:
            shutil.copytree(source.path / SCHEME_FOLDER, run.path / SCHEME_FOLDER)
            shutil.copy(source.path / POLICY_FILE, run.path)
            names = "return", "episode_length", "bytes_sent", "policy_loss", "value_loss", "entropy"
            lines = ({"steps": 8192 * n} | {name: rng.random() for name in names} for n in range(_UPDATES))
            run.write(METRICS, b"".join(storage.as_json(line, indent=None) for line in lines))
            scored = figures | {"score": rng.random(), "inputs": inputs_digest(Trained(run.path))}
            storage.write_record(run.path / EVALUATION_FILE, "evaluation", EVALUATION_VERSION, scored)
    return root


def _reporting(count: int) -> Work:
    return doing(count, report, evaluated_runs(count), animations=0, progress=False)


def reports() -> Iterator[Case]:
    yield Case("`report`", (3, 203), "runs", "run", _reporting)
