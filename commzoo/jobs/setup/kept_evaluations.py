"""A run's evaluations, kept in its folder for as long as nothing that they depend on changes."""

import math
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from commzoo import storage
from commzoo.comms.network.senders import sender_class
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import Levels, evaluate
from commzoo.jobs.setup.env_identity import env_code, env_defaults
from commzoo.jobs.setup.imports import allowed_code
from commzoo.jobs.setup.setting import setting_in
from commzoo.jobs.setup.shipped_teams import is_shipped
from commzoo.jobs.setup.sources import source_digest
from commzoo.jobs.trained import Trained, digest_of, scheme_digest
from commzoo.options import Count, checked, dotted, names_code, overlaid
from commzoo.paths import user_path
from commzoo.runs.folder import CHECKPOINT, Run

EVALUATION_FILE, EVALUATION_VERSION = "evaluation.json", 1
_FIGURES = ("score", "mean_return", "random_return", "episodes")


def read_evaluation(path: Path) -> dict[str, Any]:
    return storage.read_record(path, "evaluation", EVALUATION_VERSION, *_FIGURES)


def last_episodes(run: Run) -> int | None:
    """How many episodes `run` was last evaluated on, if it has been."""
    path = run.path / EVALUATION_FILE
    return checked("episodes", read_evaluation(path)["episodes"], Count) if path.exists() else None


def inputs_digest(trained: Trained) -> str | None:
    """Of the weights, options, files and code that decide how `trained` plays. None if that is unknown."""
    config = trained.config
    config.maker()  # these imports are the ones that evaluation makes
    config.reader_class()
    sender_class(config.send)
    own = filter(names_code, (config.reader, config.send, config.links or "", config.places or ""))
    code = (name for name in (env_code(config.env), config.strategy.talk, config.codec, *own) if name)
    if (sources := source_digest(name.partition(":")[0] for name in code)) is None:
        return None
    env_options = env_defaults(config.env) | config.env_options
    weights = sorted(path for path in trained.path.glob("*.safetensors") if path.name != CHECKPOINT)
    inputs = {
        "config": config.as_dict() | {"env_options": env_options},
        "files": [digest_of(each.read_bytes()) for each in (*weights, *_files_named(env_options))],
        "schemes": [scheme_digest(trained.own_scheme), scheme_digest(trained.scheme)],
        "sources": sources,
    }
    return digest_of(storage.as_json(inputs))


def _files_named(options: Mapping[str, Any]) -> Iterator[Path]:
    for value in dotted(options).values():
        with suppress(UsageError, OSError):  # most text is no path
            if isinstance(value, str | os.PathLike) and user_path(value).is_file():
                yield user_path(value)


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

    Without `episodes`, it has as many as the last one had.
    """
    path, changes = run.path / EVALUATION_FILE, changes or {}
    if changes:
        path = run.path / "evaluations" / f"{digest_of(storage.as_json(changes))}.json"
    options = overlaid(allowed_code(run.config, allow), changes)
    inputs = inputs_digest(Trained(run.path, **setting_in(options)))
    figures = read_evaluation(path) if path.exists() else {}
    episodes = episodes or figures.get("episodes")
    if inputs is None or (figures.get("inputs"), figures.get("episodes")) != (inputs, episodes):
        figures = evaluate(run.path, episodes=episodes, progress=False, levels=levels, **options)
        _keep(run, path, figures | {"inputs": inputs, "changes": changes})
    if not all(isinstance(figures[name], Real) and math.isfinite(figures[name]) for name in _FIGURES):
        raise UsageError("its evaluation is not finite")
    return figures
