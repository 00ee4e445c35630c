"""Compare trained teams: one HTML page, and its table as CSV."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from commzoo import storage
from commzoo.envs.registry import task_ids
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import Config as Evaluating
from commzoo.jobs.evaluate import Levels
from commzoo.jobs.imports import allowed_code
from commzoo.jobs.kept_evaluations import evaluation
from commzoo.jobs.learning import default_scheme_rate
from commzoo.jobs.render import render
from commzoo.jobs.setting import DEFAULT_SCHEME
from commzoo.jobs.shipped_teams import team_folder
from commzoo.jobs.trained import POLICY_FILE
from commzoo.options import Between, Options, checked, dotted, nested
from commzoo.progress import progress_bar
from commzoo.runs import page, table
from commzoo.runs.comparison import ALL_TASKS, Change, Entry, Row, compare
from commzoo.runs.folder import RECORD, Run
from commzoo.runs.job import experiment


@dataclass(frozen=True, kw_only=True)
class Config(Options):
    runs: list[Path]
    """Folders that `commzoo train` wrote, or folders with such runs anywhere below them, as a sweep's."""
    out: Path = Path("report.html")
    """The page. The table goes beside it, as .csv. Only an earlier report is ever replaced."""
    episodes: Annotated[int, Between(2, 100_000)] | None = None
    """Episodes to evaluate each run on. Default: those it was last evaluated on, else as `commzoo eval`."""
    against: dict[str, Any] = field(default_factory=dict)
    """Also evaluate each run, as it is, at these values of flags of `commzoo eval`: channel.loss=[0.3,0.6]"""
    animations: Annotated[int, Between(0, 100)] = 12
    """Most animations in the page. Each task's best methods come first."""
    ignore: list[str] = field(default_factory=list)
    """Options in which runs of one method may differ, such as comms when each seed has its own scheme."""
    allow: list[str] = field(default_factory=list)
    """Each module:Name of your own that the runs use. A file alone never makes commzoo import code."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for options in self.changes().values():
            if taken := options.keys() & {"runs", "episodes"}:
                raise UsageError(f"a report cannot go against {min(taken)}")
            Evaluating.of({"runs": [], **options})

    def changes(self) -> dict[Change, dict[str, Any]]:
        """The options of `commzoo eval` for each value in `against`."""
        return {
            Change(name, str(value)): nested({name: "none" if (name, value) == ("comms", None) else value})
            for name, values in dotted(self.against).items()
            for value in checked(name, values, list[Any])
        }


def _folders(roots: Sequence[Path]) -> Iterator[Path]:
    """Each run once, however many of `roots` lead to it."""
    seen = set()
    for root in map(team_folder, roots):
        if not root.is_dir():
            raise UsageError(f"{root} is not a folder")
        for folder, below, names in os.walk(root, followlinks=True):
            real = Path(folder).resolve()
            if RECORD in names and real not in seen:
                yield Path(folder)
            below[:] = [] if RECORD in names or real in seen else sorted(below)
            seen.add(real)


def _entry(folder: Path, config: Config, earlier: Mapping[str, Entry], levels: Levels) -> Entry:
    run = Run(folder, "train")
    if not (folder / POLICY_FILE).exists():
        raise UsageError("its training has not finished")
    options = experiment(run.config)
    if options.get("env") in task_ids():  # there `auto` is no method of its own
        options |= {k: DEFAULT_SCHEME for k in ("comms", "compared_with") if options.get(k) == "auto"}
    if options.get("ppo.scheme_rate") == default_scheme_rate(str(options.get("comms"))):
        del options["ppo.scheme_rate"]  # it follows from `comms`
    if twin := earlier.get(_identity(options)):
        raise UsageError(f"it has the options and the seed of {twin.name}, so it would count twice")
    curve = run.curve()
    figures = evaluation(run, config.episodes, config.allow, levels=levels)
    return Entry(str(folder), options, figures, curve, changed={})


def _evaluate_changes(entry: Entry, config: Config, levels: Levels, left_out: dict[str, str]) -> None:
    run, episodes = Run(entry.name), entry.evaluation["episodes"]
    for change, options in config.changes().items():
        with _noting(f"{entry.name} with {change}", left_out):
            entry.changed[change] = evaluation(run, episodes, config.allow, options, levels)


@contextmanager
def _noting(name: str, left_out: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except (UsageError, OSError) as error:
        left_out[name] = re.sub(r"add --\S+ (\S+:\S+)$", r"add --allow \1", str(error))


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
                render(run.path, out=film, progress=False, **allowed_code(run.config, config.allow))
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
    levels: Levels = {}
    with progress_bar("evaluating", len(found), progress and bool(found)) as show:
        for done, folder in enumerate(found, 1):
            with _noting(str(folder), left_out):
                entry = _entry(folder, config, entries, levels)
                entries[_identity(entry.options)] = entry
                _evaluate_changes(entry, config, levels, left_out)
            show(done, "")
    if not entries:
        causes = [f"{name}: {cause}" for name, cause in left_out.items()] or ["these folders hold no run"]
        raise UsageError(f"there is nothing to report: {causes[0]}")
    changes = list(config.changes())
    for change in changes:
        if not any(change in entry.changed for entry in entries.values()):
            cause = left_out[f"{next(iter(entries.values())).name} with {change}"]
            raise UsageError(f"no run can be evaluated with {change}: {cause}")
    comparison = compare(list(entries.values()), config.ignore)
    config.out.parent.mkdir(parents=True, exist_ok=True)
    storage.write_whole(sheet, table.as_csv(comparison, changes))
    films = _films(comparison, config, progress)
    storage.write_whole(config.out, page.as_html(comparison, changes, films, left_out))
    scores = {task: {row.method: float(row.score.value) for row in rows} for task, rows in comparison.items()}
    result = {"scores": scores, "runs": len(entries), "page": str(config.out), "table": str(sheet)}
    return result | ({"left_out": left_out} if left_out else {})
