"""Measure a trained team, beside a random and a scripted one, on worlds that training never saw."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from commzoo.agents.evaluation import UNSEEN, play
from commzoo.comms.channel import Channel
from commzoo.comms.foreign import Foreign
from commzoo.comms.scheme import load
from commzoo.envs.policies import ScriptedPolicy, has_script
from commzoo.envs.task import Task
from commzoo.jobs.lookup import find_env
from commzoo.jobs.setting import Setting, random_policy, setting_in
from commzoo.jobs.trained import Trained
from commzoo.options import Between, Seed


@dataclass(frozen=True, kw_only=True)
class Config(Setting):
    """Options of the setting default to the run's own."""

    run: Path
    """A folder that `commzoo train` wrote."""
    episodes: Annotated[int, Between(2, 100_000)] | None = None
    """Default: 512 on a task, fewer for teams of over 16, and 128 on other envs."""
    seed: Seed = 0


def evaluate(run: str | Path, **options: Any) -> dict[str, Any]:
    """Returns are per agent and episode. `score` is the mean return less the random team's.

    The scripted team always has three rounds of perfect messages, so it is one bar for all runs.
    """
    config = Config.of({"run": run, **options})
    trained, seed = Trained(config.run, **setting_in(options)), UNSEEN + config.seed
    setting, env = trained.config, find_env(trained.config.env, trained.config.env_options)
    count = config.episodes or (min(512, 8192 // env.n_agents) if isinstance(env, Task) else 128)
    worlds = trained.batch(count)
    episodes = play(trained.team(worlds, seed), worlds, seed)
    mean = float(episodes.returns.mean())
    floor = float(play(random_policy(worlds.inner, seed), worlds.inner, seed).returns.mean())
    scripted = None
    if not isinstance(worlds.inner, Foreign) and has_script(worlds.task):
        reference = replace(setting, comms="auto", rounds=3, memory=0, channel=Channel())
        talking = reference.batch(load("pisa-96"), count)
        scripted = float(play(ScriptedPolicy(worlds.task, seed), talking, seed).returns.mean())
    return {
        "mean_return": mean,
        "standard_error": float(episodes.returns.std(ddof=1) / count**0.5),
        "random_return": floor,
        "scripted_return": scripted,
        "score": mean - floor,
        "episodes": count,
        "mean_length": float(episodes.lengths.mean()),
        **episodes.info,
    }
