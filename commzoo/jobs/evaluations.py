"""A run's evaluations, kept in its folder so that each is made once."""

import hashlib
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from commzoo import storage
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import Bars, evaluate
from commzoo.jobs.trained import code_in
from commzoo.options import dotted, overlaid
from commzoo.runs.folder import Run

EVALUATION_FILE, EVALUATION_VERSION = "evaluation.json", 1
_FIGURES = ("score", "mean_return", "random_return", "episodes")


def allowed_code(run: Run, allow: Collection[str]) -> dict[str, Any]:
    return {option: name for option, name in code_in(run.config).items() if name in allow}


def read_evaluation(path: Path) -> dict[str, Any]:
    return storage.read_record(path, "evaluation", EVALUATION_VERSION, *_FIGURES)


def evaluation(
    run: Run,
    episodes: int | None = None,
    allow: Collection[str] = (),
    changes: Mapping[str, Any] | None = None,
    bars: Bars | None = None,
) -> dict[str, Any]:
    """What `commzoo eval` says of `run` with `changes`. It is kept in the run, where that can be written.

    Text in `changes` may name a file, which may change, so such an evaluation is made anew each time.
    """
    path, changes = run.path / EVALUATION_FILE, changes or {}
    if changes:
        path = run.path / "evaluations" / f"{hashlib.sha256(storage.as_json(changes)).hexdigest()[:16]}.json"
    lasting = not any(isinstance(value, str) for name, value in dotted(changes).items() if name != "messages")
    figures = read_evaluation(path) if lasting and path.exists() else {}
    if not figures or episodes not in (None, figures["episodes"]):
        options = overlaid(allowed_code(run, allow), changes)
        figures = evaluate(run.path, episodes=episodes, progress=False, bars=bars, **options)
        with suppress(OSError, UsageError), run:
            path.parent.mkdir(exist_ok=True)
            storage.write_record(path, "evaluation", EVALUATION_VERSION, figures | {"changes": changes})
    if not all(isinstance(figures[name], Real) and math.isfinite(figures[name]) for name in _FIGURES):
        raise UsageError("its evaluation is not finite")
    return figures
