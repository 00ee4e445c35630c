"""Compare trained teams: one HTML page, and its table as CSV."""

import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np

from commzoo import storage
from commzoo.envs.registry import task_ids
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.render import render
from commzoo.jobs.train import code_in
from commzoo.jobs.trained import POLICY_FILE
from commzoo.options import Between, Options
from commzoo.progress import progress_bar
from commzoo.runs import page, table
from commzoo.runs.comparison import ALL_TASKS, Entry, Row, compare
from commzoo.runs.folder import RECORD, Run
from commzoo.runs.job import experiment

EVALUATION_FILE, EVALUATION_VERSION = "evaluation.json", 1
_FIGURES = ("score", "mean_return", "random_return", "episodes")


@dataclass(frozen=True, kw_only=True)
class Config(Options):
    runs: list[Path]
    """Folders that `commzoo train` wrote, or folders with such runs anywhere below them, as a sweep's."""
    out: Path = Path("report.html")
    """The page. The table goes beside it, as .csv. Only an earlier report is ever replaced."""
    episodes: Annotated[int, Between(2, 100_000)] | None = None
    """Episodes to evaluate each run on. Default: those it was last evaluated on, else as `commzoo eval`."""
    animations: Annotated[int, Between(0, 100)] = 12
    """Most animations in the page. Each task's best methods come first."""
    ignore: list[str] = field(default_factory=list)
    """Options in which runs of one method may differ, such as comms when each seed has its own scheme."""
    allow: list[str] = field(default_factory=list)
    """Each module:Name of your own that the runs use. A file alone never makes commzoo import code."""


def _allowed(run: Run, allow: Collection[str]) -> dict[str, Any]:
    return {option: name for option, name in code_in(run.config).items() if name in allow}


def evaluation(run: Run, episodes: int | None = None, allow: Collection[str] = ()) -> dict[str, Any]:
    """What `commzoo eval` says of `run`. It is kept in the run, where that can be written."""
    path = run.path / EVALUATION_FILE
    if path.exists():
        kept = storage.read_record(path, "evaluation", EVALUATION_VERSION, *_FIGURES)
        if episodes in (None, kept["episodes"]):
            return kept
    figures = evaluate(run.path, episodes=episodes, progress=False, **_allowed(run, allow))
    with suppress(OSError, UsageError), run:
        storage.write_record(path, "evaluation", EVALUATION_VERSION, figures)
    return figures


def _folders(roots: Sequence[Path]) -> Iterator[Path]:
    """Each run once, however many of `roots` lead to it."""
    seen = set()
    for root in roots:
        if not root.is_dir():
            raise UsageError(f"{root} is not a folder")
        for folder, below, names in os.walk(root, followlinks=True):
            real = Path(folder).resolve()
            if RECORD in names and real not in seen:
                yield Path(folder)
            below[:] = [] if RECORD in names or real in seen else sorted(below)
            seen.add(real)


def _entry(folder: Path, config: Config, earlier: Mapping[str, Entry]) -> Entry:
    run = Run(folder, "train")
    if not (folder / POLICY_FILE).exists():
        raise UsageError("its training has not finished")
    options = experiment(run.config)
    if options.get("env") in task_ids():  # there `auto` is no method of its own
        options |= {name: "pisa-96" for name in ("comms", "compared_with") if options.get(name) == "auto"}
    if twin := earlier.get(_identity(options)):
        raise UsageError(f"it has the options and the seed of {twin.name}, so it would count twice")
    points = [(line["steps"], line["return"]) for line in run.metrics() if {"steps", "return"} <= set(line)]
    figures = evaluation(run, config.episodes, config.allow)
    if not all(isinstance(figures[name], Real) and math.isfinite(figures[name]) for name in _FIGURES):
        raise UsageError("its evaluation is not finite")
    return Entry(str(folder), options, figures, np.array(points, float).reshape(-1, 2).T)


def _identity(options: Mapping[str, Any]) -> str:
    return repr(sorted(options.items()))


def _films(
    comparison: Mapping[str, Sequence[Row]], config: Config, progress: bool
) -> dict[str, dict[str, bytes]]:
    placed = [pair for task, rows in comparison.items() if task != ALL_TASKS for pair in enumerate(rows)]
    chosen = [row for _, row in sorted(placed, key=lambda pair: pair[0])][: config.animations]
    films: dict[str, dict[str, bytes]] = {}
    with (
        TemporaryDirectory() as scratch,
        progress_bar("drawing", len(chosen), progress and bool(chosen)) as show,
    ):
        for done, row in enumerate(chosen, 1):
            run, film = Run(row.typical().name), Path(scratch, "film.gif")
            with suppress(UsageError):  # only tasks can be drawn
                render(run.path, out=film, progress=False, **_allowed(run, config.allow))
                films.setdefault(row.task, {})[row.method] = film.read_bytes()
            show(done, "")
    return films


def _require_replaceable(path: Path, mark: str) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        if (start := file.read(200)) and mark.encode() not in start:
            raise UsageError(f"{path} exists and is not a commzoo report; nothing was overwritten")


def report(*folders: str | Path, progress: bool = True, **options: Any) -> dict[str, Any]:
    """Runs that differ only in their seed are one method. Any that cannot be compared are listed as such."""
    config = Config.of({"runs": list(folders), **options} if folders else options)
    if config.out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"out must name an .html file, not {config.out}")
    sheet = config.out.with_suffix(".csv")
    _require_replaceable(config.out, page.MARK)
    _require_replaceable(sheet, ",".join(table.HEADER[:6]))
    found, entries, left_out = list(_folders(config.runs)), dict[str, Entry](), dict[str, str]()
    with progress_bar("evaluating", len(found), progress and bool(found)) as show:
        for done, folder in enumerate(found, 1):
            try:
                entry = _entry(folder, config, entries)
                entries[_identity(entry.options)] = entry
            except (UsageError, OSError) as error:
                left_out[str(folder)] = re.sub(r"add --\S+ (\S+:\S+)$", r"add --allow \1", str(error))
            show(done, "")
    if not entries:
        causes = [f"{name}: {cause}" for name, cause in left_out.items()] or ["these folders hold no run"]
        raise UsageError(f"there is nothing to report: {causes[0]}")
    comparison = compare(list(entries.values()), config.ignore)
    config.out.parent.mkdir(parents=True, exist_ok=True)
    storage.write_whole(sheet, table.as_csv(comparison))
    storage.write_whole(config.out, page.as_html(comparison, _films(comparison, config, progress), left_out))
    scores = {task: {row.method: float(row.score.value) for row in rows} for task, rows in comparison.items()}
    result = {"scores": scores, "runs": len(entries), "page": str(config.out), "table": str(sheet)}
    return result | ({"left_out": left_out} if left_out else {})
