"""Train a team, and keep it in a run's folder."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from commzoo import storage
from commzoo.jobs.learning import Learning
from commzoo.jobs.trained import SCHEME_FOLDER, save_team
from commzoo.progress import progress_bar
from commzoo.runs.folder import Run


@dataclass(frozen=True, kw_only=True)
class Config(Learning):
    out: Path
    """A new folder for the run."""


def train(*, progress: bool = True, label: str = "training", **options: Any) -> dict[str, Any]:
    """Write a run that holds the policy and its own copy of the scheme. Returns a short summary."""
    config = Config.of(options)
    storage.require_unused(config.out)
    config = config.resolved()
    scheme = config.scheme(config.seed)
    trainer = config.trainer(scheme)
    run = Run.create(config.out, "train", config.as_dict())
    scheme.save(run.path / SCHEME_FOLDER)
    latest: dict[str, float] = {}
    start = time.perf_counter()
    with progress_bar(label, trainer.total, progress) as show:
        while not trainer.finished:
            run.log(metrics := trainer.update())
            latest |= metrics
            show(int(latest["steps"]), f"return {latest['return']:.2f}" if "return" in latest else "")
    save_team(trainer.team, run.path)
    seconds = round(time.perf_counter() - start, 1)
    return {
        "steps": latest["steps"],
        "last_return": latest.get("return"),
        "seconds": seconds,
        "out": str(run.path),
    }
