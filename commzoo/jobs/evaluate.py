"""Measure a trained team, beside a random and a scripted one, on worlds that training never saw."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from commzoo.agents.evaluation import UNSEEN, Episodes, play
from commzoo.comms.informed import Informed
from commzoo.comms.knowledge import Messaging
from commzoo.comms.scheme import load
from commzoo.envs.policies import Policy, ScriptedPolicy, has_script
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds
from commzoo.jobs.lookup import find_env
from commzoo.jobs.setting import Setting, random_policy, setting_in
from commzoo.jobs.trained import Trained
from commzoo.options import Between, Seed
from commzoo.progress import progress_bar


@dataclass(frozen=True, kw_only=True)
class Config(Setting):
    """Options of the setting default to the run's own."""

    run: Path
    """A folder that `commzoo train` wrote."""
    episodes: Annotated[int, Between(2, 100_000)] | None = None
    """Default: 512 on a task, fewer for teams of over 16, and 128 on other envs."""
    seed: Seed = 0


def evaluate(run: str | Path, *, progress: bool = True, **options: Any) -> dict[str, Any]:
    """Returns are per agent and episode. `score` is the mean return less the random team's.

    The scripted team always has three rounds of perfect messages, so it is one bar for all runs.
    """
    config = Config.of({"run": run, **options})
    trained, seed = Trained(config.run, **setting_in(options)), UNSEEN + config.seed
    env = find_env(trained.config.env, trained.config.env_options)
    count = config.episodes or (min(512, 8192 // env.n_agents) if isinstance(env, Task) else 128)
    worlds = trained.batch(count)
    teams: list[tuple[Policy, Worlds]] = [
        (trained.team(worlds, seed), worlds),
        (random_policy(worlds.inner, seed), worlds.inner),
    ]
    if isinstance(env, Task) and has_script(env):
        teams.append((ScriptedPolicy(env, seed), Informed(worlds.inner, load("pisa-96"), Messaging())))
    played: list[Episodes] = []
    with progress_bar("evaluating", 100 * len(teams), progress) as show:
        for team in teams:
            played.append(play(*team, seed, lambda share: show(int(100 * (len(played) + share)), "")))
        show(100 * len(teams), "")
    episodes = played[0]
    mean, floor, *scripted = (float(each.returns.mean()) for each in played)
    return {
        "mean_return": mean,
        "standard_error": float(episodes.returns.std(ddof=1) / count**0.5),
        "random_return": floor,
        "scripted_return": scripted[0] if scripted else None,
        "score": mean - floor,
        "episodes": count,
        "mean_length": float(episodes.lengths.mean()),
        **episodes.info,
    }
