"""A finished training run, opened again, perhaps in another setting."""

from pathlib import Path
from typing import Any

from commzoo import storage
from commzoo.agents.team import Team
from commzoo.comms.informed import Ideal, Informed
from commzoo.envs.registry import task_ids
from commzoo.errors import UsageError
from commzoo.jobs.setting import CONTROLS
from commzoo.jobs.train import POLICY_FILE, SCHEME_FOLDER, Config
from commzoo.options import overlaid
from commzoo.runs.folder import Run


class Trained:
    """`changes` replace parts of the run's `Setting`, such as `rounds` or `channel={"loss": 0.3}`."""

    def __init__(self, path: str | Path, **changes: Any) -> None:
        run = Run(path, "train")
        if not (run.path / POLICY_FILE).exists():
            raise UsageError(f"{path} holds no policy: its training has not finished")
        self.config = config = Config.of(overlaid(run.config, changes))
        for option, name in (("env", config.env), ("codec", config.codec or "")):
            if ":" in name and name not in task_ids() and option not in changes:
                raise UsageError(
                    f"a file never makes commzoo import code; to allow it, add --{option} {name}"
                )
        another = changes.get("comms", "auto") not in ("auto", *CONTROLS) or "compared_with" in changes
        self.scheme = config.scheme() if another else config.load(run.path / SCHEME_FOLDER)
        if another and config.reader == "latent":
            raise UsageError("a `latent` reader understands only the scheme that it was trained on")
        self._policy_file = run.path / POLICY_FILE

    def batch(self, n_worlds: int) -> Informed | Ideal:
        """Worlds like those of the run, with its scheme and channel."""
        return self.config.batch(self.scheme, n_worlds)

    def team(self, worlds: Informed | Ideal, seed: int = 0) -> Team:
        """The trained policy, to act in `worlds`."""
        team = self.config.team(worlds, self.scheme, seed)
        storage.load_weights(team, self._policy_file)
        return team
