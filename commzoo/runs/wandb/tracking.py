"""Weights & Biases, from the side of the job. The client lives in another process, which reads the run's
folder, so nothing that happens to it can end or stall training."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from commzoo.errors import one_line
from commzoo.options import Options
from commzoo.runs.folder import Run

# In seconds, what the client may take to start its service, to open the run, and to send what is left.
SERVICE_START, RUN_START, LAST_UPLOAD = 30.0, 90.0, 60.0
PATIENCE = SERVICE_START + RUN_START + LAST_UPLOAD
"""The longest that a job waits for W&B. A short job may end before the client has begun to start."""
QUIET_WAIT = 15.0  # seconds of that wait before the job says what it is waiting for


@dataclass(frozen=True, kw_only=True)
class Wandb(Options):
    """Whether a run is copied to Weights & Biases, and where to."""

    mode: Literal["off", "offline", "online"] = "off"
    """Copy the run to Weights & Biases: `online`, or `offline` for a later `wandb sync`."""
    project: str | None = None
    """Default: $WANDB_PROJECT, or else commzoo."""
    entity: str | None = None
    """Default: that of your W&B login."""
    group: str | None = None


def warn(folder: Path, cause: object) -> None:
    """Say in one line that the run in `folder` did not reach W&B."""
    print(f"commzoo: W&B failed ({one_line(cause)}); {folder} is not affected", file=sys.stderr, flush=True)


class Tracker:
    """Follows `run` from now until `close`."""

    def __init__(self, run: Run, wandb: Wandb) -> None:
        self.run, self.process = run, None
        if wandb.mode == "off":
            return
        # -P keeps the current folder off the path: it often holds a folder called `wandb`.
        command = [sys.executable, "-P", "-m", "commzoo.runs.wandb.uploader", run.path.absolute()]
        try:
            # The end of its input tells it to finish, even if we are killed. In its own session it hears
            # no Ctrl-C, and has no terminal at which to ask for a login.
            self.process = subprocess.Popen(
                [*map(str, command), json.dumps(wandb.as_dict())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            warn(run.path, error)

    def close(self) -> None:
        """Let it send what is left, for at most `PATIENCE` seconds."""
        if not self.process:
            return
        try:
            if not _ends_within(self.process, QUIET_WAIT):
                left = PATIENCE - QUIET_WAIT
                print(f"commzoo: waiting up to {left:.0f} s more for W&B", file=sys.stderr, flush=True)
                _ends_within(self.process, left)
        finally:
            if self.process.poll() is None:
                self.process.kill()
                self.process.wait()
                warn(self.run.path, "it was too slow; --resume sends the rest")


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Close its input, and wait."""
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=seconds)
    return process.poll() is not None


@contextmanager
def tracked(run: Run, wandb: Wandb) -> Iterator[None]:
    """Copy `run` to W&B while the block runs, and wait for the rest at its end."""
    tracker = Tracker(run, wandb)
    try:
        yield
    finally:
        tracker.close()
