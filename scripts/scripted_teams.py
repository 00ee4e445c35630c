"""Print what messages are worth to each task's scripted team, as a Markdown table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tyro

from commzoo import comms
from commzoo.agents.evaluation import play
from commzoo.comms import controls
from commzoo.comms.codecs import codec_class
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.oracle import OracleWorlds
from commzoo.envs.engine.batch import Batch
from commzoo.envs.policies import Policy, RandomPolicy, ScriptedPolicy, has_script
from commzoo.envs.registry import make_task
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds


@dataclass(frozen=True)
class Settings:
    """Every team plays the same episodes, at the task's default options."""

    envs: tuple[str, ...] = ("Forage-v0", "Track-v0", "MazeSearch-v0", "Rescue-v0")
    episodes: int = 1000
    seed: int = 1000
    scheme: str = "pisa-96"


class Played(NamedTuple):
    returns: np.ndarray
    """[episodes]: the mean over agents."""
    objects: float
    """Known to an agent, on average over the steps of those episodes."""
    objects_at_start: float


def played(worlds: Worlds, policy: Policy, seed: int) -> Played:
    begun, known = np.zeros(worlds.n_worlds, int), []

    def counting(obs: Mapping[str, np.ndarray], fresh: np.ndarray) -> np.ndarray:
        begun[fresh] += 1
        known.append(obs["mask"][begun == 1].sum(-1).mean(-1))
        return policy(obs, fresh)

    returns = play(counting, worlds, seed).returns
    return Played(returns, np.concatenate(known).mean(), known[0].mean())


def row(task: Task, settings: Settings) -> dict[str, str]:
    scheme, seed = comms.load(settings.scheme), settings.seed
    if task.object_width != scheme.codec.width:
        scheme = controls.raw(
            codec_class("sort-pad")(width=task.object_width, capacity=16), task.object_bounds()
        )
    batch = Batch(task, settings.episodes)
    talking = (FusedWorlds(batch, scheme, Messaging(rounds=rounds)) for rounds in (0, 1, 3))
    silent, one, three, ideal = (
        played(worlds, ScriptedPolicy(task, seed), seed)
        for worlds in (*talking, OracleWorlds(batch, scheme.codec.capacity))
    )
    chance = played(batch, RandomPolicy([task.action_space()], seed), seed)

    def mean(team: Played) -> str:
        error = 1.96 * team.returns.std() / np.sqrt(len(team.returns))
        return f"{team.returns.mean():.3f} ± {error:.3f}"

    def score(team: Played) -> float:
        return team.returns.mean() - chance.returns.mean()

    return {
        "random": mean(chance),
        "no messages": mean(silent),
        "1 round": mean(one),
        "3 rounds": mean(three),
        "ideal": mean(ideal),
        "gain in return": f"{three.returns.mean() / silent.returns.mean():.2f}x",
        "gain in score": f"{score(three) / score(silent):.2f}x",
        "share of ideal score": f"{score(three) / score(ideal):.0%}",
        "objects known, 1 round": f"{one.objects:.2f}",
        "objects known, 3 rounds": f"{three.objects:.2f}",
        "gain in objects": f"{three.objects / one.objects:.2f}x",
        "gain in objects, at the start": f"{three.objects_at_start / one.objects_at_start:.2f}x",
    }


def main(settings: Settings) -> None:
    tasks = {env_id: make_task(env_id).told() for env_id in settings.envs}
    rows = {env_id: row(task, settings) for env_id, task in tasks.items() if has_script(task)}
    print("| |", " | ".join(rows), "|")
    print("| --- " * (len(rows) + 1) + "|")
    for name in next(iter(rows.values()), ()):
        print(f"| {name} |", " | ".join(figures[name] for figures in rows.values()), "|")


if __name__ == "__main__":
    main(tyro.cli(Settings))
