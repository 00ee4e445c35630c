"""Train a team with PPO on a frozen scheme."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from commzoo import storage
from commzoo.agents.ppo import PPO, learn
from commzoo.agents.readers import READERS, Senses
from commzoo.agents.team import ActorCritic, Group, Team
from commzoo.comms.foreign import Foreign
from commzoo.comms.informed import Ideal, Informed
from commzoo.comms.scheme import Scheme
from commzoo.envs.task import Task
from commzoo.errors import UsageError, unknown
from commzoo.jobs.lookup import find_env
from commzoo.jobs.setting import Setting
from commzoo.options import Count, Seed
from commzoo.progress import progress_bar
from commzoo.runs.folder import Run

POLICY_FILE, SCHEME_FOLDER = "policy.safetensors", "scheme"
MAX_ROLLOUT = 2**23  # agent-steps held between updates
_AGENTS_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class Config(Setting):
    out: Path
    """A new folder for the run."""
    agent: Literal["ppo"] = "ppo"
    reader: str = "set"
    """How the policy reads what it knows: `set`, object by object, or `latent`, as one flat vector."""
    steps: Count | None = None
    """Agent-steps to train for. Default: 3,000,000 on a task, and 300,000 on other envs, which are slower."""
    worlds: Count | None = None
    """Worlds played at once. Default: enough for 512 agents on a task, and 32 of any other env."""
    seed: Seed = 0
    ppo: PPO = PPO()  # noqa: RUF009 (frozen)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reader not in READERS:
            raise unknown("reader", self.reader, READERS)

    def team(self, worlds: Informed | Ideal, scheme: Scheme, seed: int) -> Team:
        """Untrained policies for the agents of `worlds`."""
        batch, groups = worlds.inner, [Group(slice(None), worlds.action_space)]
        if isinstance(batch, Foreign):
            groups = [Group(rows, batch.action_spaces[rows[0]]) for rows in batch.groups()]
        senses = Senses(scheme.codec, worlds.sensor, worlds.own_space.shape[0])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return Team([ActorCritic(g, READERS[self.reader](senses), self.ppo.hidden) for g in groups], seed)


def train(*, progress: bool = True, label: str = "training", **options: Any) -> dict[str, Any]:
    """Write a run that holds the policy and its own copy of the scheme. Returns a short summary."""
    config = Config.of(options)
    storage.require_unused(config.out)
    env = find_env(config.env, config.env_options)
    count, steps = (
        (max(_AGENTS_AT_ONCE // env.n_agents, 1), 3_000_000) if isinstance(env, Task) else (32, 300_000)
    )
    count, steps = config.worlds or count, config.steps or steps
    scheme = config.scheme(config.seed)
    worlds = config.batch(scheme, count)
    if config.ppo.rollout * count * worlds.n_agents > MAX_ROLLOUT:
        raise UsageError(f"worlds x agents x ppo.rollout must be at most {MAX_ROLLOUT:,}")
    team = config.team(worlds, scheme, config.seed)
    worlds.reset(config.seed)  # whatever the env or the channel refuses, it does so before a folder is made

    run = Run.create(config.out, "train", config.as_dict() | {"worlds": count, "steps": steps})
    scheme.save(run.path / SCHEME_FOLDER)
    latest: dict[str, float] = {}
    start = time.perf_counter()
    with progress_bar(label, steps, progress) as show:
        for metrics in learn(team, worlds, config.ppo, steps, config.seed):
            run.log(metrics)
            latest |= metrics
            show(int(latest["steps"]), f"return {latest['return']:.2f}" if "return" in latest else "")
    storage.save_weights(team, run.path / POLICY_FILE)
    seconds = round(time.perf_counter() - start, 1)
    return {
        "steps": latest["steps"],
        "last_return": latest.get("return"),
        "seconds": seconds,
        "out": str(run.path),
    }
