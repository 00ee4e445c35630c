"""A trained team in a run's folder: kept, and opened again, perhaps in another setting."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from commzoo import storage
from commzoo.agents.hierarchy.skills import Skills
from commzoo.agents.hierarchy.team import Hierarchy
from commzoo.agents.team import Team
from commzoo.comms.informed import Ideal, Informed
from commzoo.comms.linked import message_size
from commzoo.comms.scheme import Scheme
from commzoo.envs.mazes.layout import WALL
from commzoo.errors import UsageError, unknown
from commzoo.jobs.imports import refuse_imports
from commzoo.jobs.learning import Learning
from commzoo.jobs.setting import CONTROLS, Setting
from commzoo.jobs.shipped_teams import team_folder
from commzoo.options import overlaid
from commzoo.runs.folder import Run

POLICY_FILE, SCHEME_FOLDER = "policy.safetensors", "scheme"


def save_team(team: Team, folder: Path) -> None:
    if isinstance(team, Hierarchy):
        team.skills.save(folder)
    storage.save_weights(team.weights, folder / POLICY_FILE)  # last, because it marks the run as finished


def same_weights(first: Scheme, other: Scheme) -> bool:
    return first is other or storage.checksum(first.state_dict()) == storage.checksum(other.state_dict())


class Trained:
    """The team in the run at `path`, or the shipped one of that name.

    `changes` replace parts of the run's `Setting`, such as `rounds` or `channel={"loss": 0.3}`.
    With `env_given` the caller brings an env, so the run's own is never looked up.
    """

    def __init__(self, path: str | Path, *, env_given: bool = False, **changes: Any) -> None:
        run, settings = Run(team_folder(path), "train"), [each.name for each in fields(Setting)]
        if not (run.path / POLICY_FILE).exists():
            raise UsageError(f"{path} holds no policy: its training has not finished")
        for name in changes:
            if name not in settings:
                raise unknown("setting", name, settings)
        kept = {each.name: run.config[each.name] for each in fields(Learning) if each.name in run.config}
        self.path, self.config, was = run.path, Learning.of(overlaid(kept, changes)), Learning.of(kept)
        config = self.config
        refuse_imports(config, [*changes, *["env"] * env_given])
        own_control = config.comms == was.comms and was.comms in CONTROLS
        keeps = changes.get("comms", "auto") in ("auto", "none", "ideal") or own_control or config.rival
        another = not keeps or "compared_with" in changes
        if config.rival != was.rival:
            raise UsageError(
                f"a team trained with {was.comms} cannot use {config.comms}; try --messages mute"
            )
        if env_given and (another or {"env", "env_options"} & changes.keys()):
            raise UsageError("a team in your own env takes that env as it is, and keeps its scheme")
        # Whatever carries the messages, the policy reads objects in the units that it learned.
        self._own_scheme = own = (config if was.codec else was).load(run.path / SCHEME_FOLDER)
        self.scheme = config.scheme() if another else own
        if (config.reader == "latent" or config.fine_tune) and not same_weights(self.scheme, own):
            raise UsageError("a `latent` reader or a fine-tuned team understands only its own scheme")
        if config.rival and (now := message_size(self.scheme, config)) != (then := message_size(own, was)):
            raise UsageError(f"this team learned messages of {then} floats, and cannot send {now} instead")

    def batch(self, n_worlds: int) -> Informed | Ideal:
        """Worlds like those of the run, with its scheme and channel."""
        return self.config.batch(self.scheme, n_worlds)

    def team(self, worlds: Informed | Ideal, seed: int = 0) -> Team:
        """The trained policy, to act in `worlds`."""
        config, skills, compass = self.config, None, None
        if config.agent == "hierarchical":
            task = config.task_of(worlds)
            skills, compass = Skills.load(self.path, task), config.hierarchy.compass(task, seed=None)
        team = config.team(worlds, self._own_scheme, seed, skills, compass)
        try:
            storage.load_weights(team.weights, self.path / POLICY_FILE)
        except UsageError as error:
            if not isinstance(error.__cause__, RuntimeError):  # the file itself is at fault
                raise
            fixed = ["size of `self`", "actions", *["team size"] * (not config.shared)]
            *others, last = [*fixed, "maze"] if compass else fixed
            raise UsageError(
                f"the policy in {self.path} does not fit this env: "
                f"it needs the {', '.join(others)} and {last} that it was trained with"
            ) from error
        if compass and not np.array_equal(compass.free, worlds.task.initial_grid() != WALL):
            raise UsageError(f"the basis in {self.path} is for a maze with other walls")
        return team
