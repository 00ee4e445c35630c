"""Images as messages, on pursuit: codes under a budget, whole observations, and no messages.

The env's options and the run's length were chosen on seed 100, and the reader on seeds 1 and 2.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from commzoo.agents.evaluation import UNSEEN, play
from commzoo.envs.policies import RandomPolicy
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.setup.lookup import find_env
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained
from commzoo.runs.report.statistics import interquartile_mean
from scripts.kept import kept
from scripts.pages import Table

KEPT, SEEDS, STEPS, EPISODES = Path("runs/other-envs/pursuit"), (3, 4, 5), 65_536, 32
ENV, OPTIONS = "sisl/pursuit-v6", {"max_cycles": 100, "shared_reward": False}
PLACES = "scripts.other_envs.images:places"
STAGES = {"conv": {}, "whole": {"encoder": "none"}}
TEAMS: dict[str, dict[str, Any]] = {
    "codes, `--channel.budget 32`": {"comms": str(KEPT / "conv"), "channel": {"budget": 32}},
    "whole observations": {"comms": str(KEPT / "whole")},
    "no messages": {"comms": "none", "compared_with": str(KEPT / "conv")},
}


def places(env: Any) -> np.ndarray:
    """Each pursuer's cell, without which a teammate's window says nothing of where things are."""
    layer = env.unwrapped.env.pursuer_layer
    return np.array([layer.get_position(agent) for agent in range(layer.n_agents())])


def _random_return() -> float:
    with find_env(ENV, OPTIONS).batch(EPISODES) as worlds:
        return float(play(RandomPolicy(worlds.action_spaces, UNSEEN), worlds, UNSEEN).returns.mean())


def _trained_and_played(run: Path, seed: int, team: dict[str, Any]) -> dict[str, float]:
    shared = {"env": ENV, "env_options": OPTIONS, "places": PLACES, "rounds": 1, "steps": STEPS, "worlds": 8}
    train(**shared, **team, seed=seed, out=run, resume=run, progress=False)
    trained = Trained(run, places=PLACES)
    with trained.batch(EPISODES) as worlds:
        episodes = play(trained.team(worlds, UNSEEN), worlds, UNSEEN)
    return {"return": float(episodes.returns.mean()), "bytes": episodes.info["bytes_sent"]}


def images() -> Table:
    for name, stage in STAGES.items():
        data = {"data": ENV, "env_options": OPTIONS, "places": PLACES, "perception": stage}
        pretrain(**data, codec="sort-pad", steps=50, out=KEPT / name, resume=KEPT / name, progress=False)
    floor, results = kept(KEPT / "random.json", _random_return), {name: [] for name in TEAMS}
    for seed in SEEDS:
        for k, (name, team) in enumerate(TEAMS.items()):
            run = KEPT / f"team-{k}-seed-{seed}"
            results[name].append(
                kept(run.with_suffix(".json"), partial(_trained_and_played, run, seed, team))
            )
    scores = {name: np.array([each["return"] for each in runs]) - floor for name, runs in results.items()}
    table = [["messages", "bytes an agent-step", "score", "by seed", "share of whole observations'"]]
    for name, runs in results.items():
        mean = "{:.1f} ({:.1f} to {:.1f})".format(*interquartile_mean(scores[name]))
        share = scores[name].mean() / scores["whole observations"].mean()
        by_seed = ", ".join(f"{score:.1f}" for score in scores[name])
        table.append(
            [name, f"{np.mean([each['bytes'] for each in runs]):,.0f}", mean, by_seed, f"{share:.0%}"]
        )
    return table
