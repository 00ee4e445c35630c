"""A run's evaluations, kept in its folder so that each is made once."""

import hashlib
import math
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from commzoo import storage
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import Levels, evaluate
from commzoo.jobs.imports import allowed_code
from commzoo.jobs.shipped_teams import is_shipped
from commzoo.jobs.trained import POLICY_FILE
from commzoo.options import dotted, overlaid
from commzoo.runs.folder import Run

EVALUATION_FILE, EVALUATION_VERSION = "evaluation.json", 1
_FIGURES = ("score", "mean_return", "random_return", "episodes")


def read_evaluation(path: Path) -> dict[str, Any]:
    return storage.read_record(path, "evaluation", EVALUATION_VERSION, *_FIGURES)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _keep(run: Run, path: Path, figures: Mapping[str, Any]) -> None:
    if not is_shipped(run.path):
        with suppress(OSError, UsageError), run:
            path.parent.mkdir(exist_ok=True)
            storage.write_record(path, "evaluation", EVALUATION_VERSION, figures)


def evaluation(
    run: Run,
    episodes: int | None = None,
    allow: Collection[str] = (),
    changes: Mapping[str, Any] | None = None,
    levels: Levels | None = None,
) -> dict[str, Any]:
    """What `commzoo eval` says of `run` with `changes`. It is kept in the run, where that can be written.

    Text in `changes` may name a file, which may change, so such an evaluation is made anew each time.
    """
    path, changes = run.path / EVALUATION_FILE, changes or {}
    if changes:
        path = run.path / "evaluations" / f"{_digest(storage.as_json(changes))}.json"
    policy = _digest((run.path / POLICY_FILE).read_bytes())
    texts = [name for name, value in dotted(changes).items() if isinstance(value, str | os.PathLike)]
    figures = read_evaluation(path) if path.exists() and texts in ([], ["messages"]) else {}
    if not figures or figures.get("policy", policy) != policy or episodes not in (None, figures["episodes"]):
        options = overlaid(allowed_code(run.config, allow), changes)
        figures = evaluate(run.path, episodes=episodes, progress=False, levels=levels, **options)
        _keep(run, path, figures | {"policy": policy, "changes": changes})
    if not all(isinstance(figures[name], Real) and math.isfinite(figures[name]) for name in _FIGURES):
        raise UsageError("its evaluation is not finite")
    return figures
