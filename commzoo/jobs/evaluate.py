"""Measure a trained team, beside a random and a scripted one, on worlds that training never saw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch

from commzoo.agents.evaluation import UNSEEN, Episodes, play
from commzoo.agents.talk import Talk
from commzoo.agents.team import Mixed, Team
from commzoo.agents.threads import threads_for
from commzoo.comms import controls
from commzoo.comms.codecs import codec_class
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.scheme import load
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.envs.makers import Maker, TaskMaker
from commzoo.envs.policies import Policy, RandomPolicy
from commzoo.envs.truth import ScoredWorlds, as_shares
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError
from commzoo.jobs.setup.env_identity import env_name
from commzoo.jobs.setup.setting import DEFAULT_SCHEME, Replaying, setting_in, takes_default_scheme
from commzoo.jobs.trained import SCHEME_FOLDER, Trained, same_weights
from commzoo.options import Between, Count, Seed, overlaid
from commzoo.progress import progress_bar

type EpisodeCount = Annotated[int, Between(2, 100_000)]
type Levels = dict[str, list[np.ndarray]]  # the random and scripted teams' returns, by where they played


@dataclass(frozen=True, kw_only=True)
class Config(Replaying):
    """Options of the setting default to the first run's own. Another --env starts from its own defaults."""

    runs: list[Path]
    """Shipped teams, or folders that `commzoo train` wrote. Of n, agent i plays as in run i mod n."""
    messages: Literal["normal", "mute", "shuffle"] = "normal"
    """`mute` loses every message. `shuffle` gives agents those of another world in place of their own."""
    episodes: EpisodeCount | None = None
    """Default: 512 on a task or VMAS, fewer for teams of over 16, and 128 on other envs."""
    greedy: bool = False
    """Take each agent's likeliest action. By default actions are sampled, as in training."""
    workers: Count | None = None
    """Processes that step envs written in Python. Default: torch's threads, or 1 for under 128 episodes."""
    seed: Seed = 0


def evaluate(
    *runs: str | Path, progress: bool = True, levels: Levels | None = None, **options: Any
) -> dict[str, Any]:
    """Returns are per agent and episode. `score` is the mean return less the random team's.

    The scripted team always has three rounds of perfect messages, so it is one bar for all runs.
    Calls that are given the same `levels` play the random and scripted teams once for each env.
    """
    config, changes = Config.of({"runs": list(runs), **options}), setting_in(options)
    if not config.runs:
        raise UsageError("name a shipped team, or a folder that `commzoo train` wrote")
    if config.messages == "mute":
        changes = overlaid(changes, {"channel": {"loss": 1.0}})
    trained, seed = [Trained(run, **changes) for run in config.runs], UNSEEN + config.seed
    first, env = trained[0], trained[0].config.maker()
    count = config.episodes or env.sizes.episodes
    size = math.ceil(count / math.ceil(count / env.sizes.episodes_at_once))  # pieces are equally large
    levels = {} if levels is None else levels
    played_in = repr([first.config.env, first.config.env_options, count, seed])
    workers = config.workers or (torch.get_num_threads() if count >= 128 else 1)
    with first.config.batch(first.scheme, size, workers=workers) as worlds:
        talks_itself = first.config.fine_tune or first.config.strategy.talk  # so `obs` is not all it knows
        scored = ScoredWorlds(worlds) if worlds.has_task and not talks_itself else worlds
        teams: list[tuple[Policy, Worlds]] = [(_policy(config, trained, worlds, seed), scored)]
        if played_in not in levels:
            teams.append((RandomPolicy(worlds.action_spaces, seed), worlds.bare))
            if script := env.script(seed):
                teams.append((script, with_perfect_messages(worlds.bare, env)))
        played: list[Episodes] = []
        with progress_bar("evaluating", 100 * len(teams), progress) as show, threads_for(worlds):
            for team in teams:
                played.append(
                    play(*team, seed, lambda share: show(int(100 * (len(played) + share)), ""), count)
                )
            show(100 * len(teams), "")
    episodes, *others = played
    random, *scripted = levels.setdefault(played_in, [each.returns for each in others])
    mean, floor = float(episodes.returns.mean()), float(random.mean())
    return {
        "mean_return": mean,
        "standard_error": float(episodes.returns.std(ddof=1) / count**0.5),
        "random_return": floor,
        "scripted_return": float(scripted[0].mean()) if scripted else None,
        "score": mean - floor,
        "score_error": float((episodes.returns - random).std(ddof=1) / count**0.5),
        "episodes": count,
        "mean_length": float(episodes.lengths.mean()),
        **as_shares(episodes.info),
        **episodes.figures,
    }


def _policy(config: Config, trained: Sequence[Trained], worlds: KnowledgeWorlds, seed: int) -> Policy:
    _require_one_language(trained, worlds)
    members = [each.team(worlds, seed + 2 * k) for k, each in enumerate(trained)]
    for member in members:
        member.greedy = config.greedy
    if config.messages != "normal":
        _disturb(worlds, members[0], trained[0].config.fine_tune, config.messages)
    return Mixed(members) if len(members) > 1 else members[0]


def with_perfect_messages(bare: Worlds, env: Maker) -> Worlds:
    """The worlds in which a task's script plays."""
    if env.task and env.task.has_camera:  # the script is told identities, in the same episodes
        env = TaskMaker(env.task.told())
        bare = env.batch(bare.n_worlds)
    if takes_default_scheme(env):
        return FusedWorlds(bare, load(DEFAULT_SCHEME), Messaging())
    plain = codec_class("sort-pad")(width=bare.sensor.width, capacity=16)
    return FusedWorlds(bare, controls.raw(plain, env.object_bounds), Messaging())


def _require_one_language(trained: Sequence[Trained], worlds: Worlds) -> None:
    """Refuse a mixed team whose members could not exchange messages at all."""
    first, *others = trained
    if len(trained) > worlds.n_agents:
        raise UsageError(f"{len(trained)} runs cannot share a team of {worlds.n_agents}")
    sends = first.config.strategy.sends_sets
    for other in others:
        if first.config.fine_tune or other.config.fine_tune:
            raise UsageError("a fine-tuned team has a scheme of its own, and cannot be mixed")
        sizes = {each.config.strategy.message_size(each.scheme, each.config) for each in (first, other)}
        differences = {
            "envs": env_name(first.config.env) != env_name(other.config.env),
            "kinds of message": first.config.strategy.talk != other.config.strategy.talk or len(sizes) > 1,
            "object memories": not sends and first.scheme.codec.capacity != other.scheme.codec.capacity,
        }
        for what, differ in differences.items():
            if differ:
                raise UsageError(f"{first.path} and {other.path} cannot play together: their {what} differ")
        if sends and not same_weights(first.scheme, other.scheme):
            raise UsageError(
                f"{first.path} and {other.path} cannot play together: their schemes differ; "
                f"to give both the first's, add --comms {first.path / SCHEME_FOLDER}"
            )


def _disturb(worlds: KnowledgeWorlds, team: Team, fine_tuned: bool, how: str) -> None:
    if worlds.network is None or (fine_tuned and how == "shuffle"):
        raise UsageError(f"this team's knowledge does not come by messages that `{how}` can reach")
    reader = team.actors[0].reader
    (reader if isinstance(reader, Talk) else worlds.network).shuffled = how == "shuffle"
