"""A trained team in a run's folder: kept, and opened again, perhaps in another setting."""

from collections.abc import Container
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from commzoo import storage
from commzoo.agents.hierarchy.skills import Skills
from commzoo.agents.hierarchy.team import Hierarchy
from commzoo.agents.team import Team
from commzoo.comms.informed import Ideal, Informed
from commzoo.envs.mazes.layout import WALL
from commzoo.envs.registry import task_ids
from commzoo.errors import UsageError
from commzoo.jobs.learning import Learning
from commzoo.jobs.setting import RIVALS
from commzoo.options import overlaid
from commzoo.runs.folder import Run

POLICY_FILE, SCHEME_FOLDER = "policy.safetensors", "scheme"


def save_team(team: Team, folder: Path) -> None:
    if isinstance(team, Hierarchy):
        team.skills.save(folder)
    storage.save_weights(team.weights, folder / POLICY_FILE)  # last, because it marks the run as finished


def refuse_imports(config: Learning, allowed: Container[str]) -> None:
    """A config from a file may name code only under the options that the user has typed again."""
    for option, name in (("env", config.env), ("codec", config.codec), ("comms", config.rival)):
        if name and ":" in name and name not in (*task_ids(), *RIVALS.values()) and option not in allowed:
            raise UsageError(f"a file never makes commzoo import code; to allow it, add --{option} {name}")


class Trained:
    """`changes` replace parts of the run's `Setting`, such as `rounds` or `channel={"loss": 0.3}`.

    With `env_given` the caller brings an env, so the run's own is never looked up.
    """

    def __init__(self, path: str | Path, *, env_given: bool = False, **changes: Any) -> None:
        run = Run(path, "train")
        if not (run.path / POLICY_FILE).exists():
            raise UsageError(f"{path} holds no policy: its training has not finished")
        kept = {each.name: run.config[each.name] for each in fields(Learning) if each.name in run.config}
        self.path, self.config, was = run.path, Learning.of(overlaid(kept, changes)), Learning.of(kept)
        config = self.config
        refuse_imports(config, [*changes, *["env"] * env_given])
        keeps = changes.get("comms", "auto") in ("auto", "none", "ideal") or config.rival
        another = not keeps or "compared_with" in changes
        if config.rival != was.rival:
            raise UsageError(
                f"a team trained with {was.comms} cannot use {config.comms}; try --messages mute"
            )
        if env_given and (another or {"env", "env_options"} & changes.keys()):
            raise UsageError("a team in your own env takes that env as it is, and keeps its scheme")
        if another and (config.reader == "latent" or config.fine_tune):
            raise UsageError("a `latent` reader or a fine-tuned team understands only its own scheme")
        self.scheme = config.scheme() if another else config.load(run.path / SCHEME_FOLDER)

    def batch(self, n_worlds: int) -> Informed | Ideal:
        """Worlds like those of the run, with its scheme and channel."""
        return self.config.batch(self.scheme, n_worlds)

    def team(self, worlds: Informed | Ideal, seed: int = 0) -> Team:
        """The trained policy, to act in `worlds`."""
        config, skills, compass = self.config, None, None
        if config.agent == "hierarchical":
            task = config.task_of(worlds)
            skills, compass = Skills.load(self.path, task), config.hierarchy.compass(task, seed=None)
        team = config.team(worlds, self.scheme, seed, skills, compass)
        storage.load_weights(team.weights, self.path / POLICY_FILE)
        if compass and not np.array_equal(compass.free, worlds.task.initial_grid() != WALL):
            raise UsageError(f"the basis in {self.path} is for a maze with other walls")
        return team
