"""Compare trained teams: one HTML page, and its table as CSV."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple, get_type_hints

from commzoo import storage
from commzoo.envs.tally import OWN_FIGURES
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import Config as Evaluating
from commzoo.jobs.evaluate import EpisodeCount, Levels
from commzoo.jobs.render import render
from commzoo.jobs.setup.imports import allowed_code
from commzoo.jobs.setup.kept_evaluations import evaluation, last_episodes
from commzoo.jobs.setup.method_identity import default_options, resolved_options
from commzoo.jobs.setup.shipped_teams import team_folder
from commzoo.jobs.trained import Trained, require_policy
from commzoo.options import Between, Options, checked, dotted, nested
from commzoo.progress import progress_bar
from commzoo.runs.folder import RECORD, Run
from commzoo.runs.report import page, table
from commzoo.runs.report.comparison import ALL_TASKS, Change, Entry, Row, compare, task_name

# A flag's word `none` is read as no value, which these options do not take.
_TEXT_OPTIONS = {name for name, hint in get_type_hints(Evaluating).items() if hint is str}


@dataclass(frozen=True, kw_only=True)
class Config(Options):
    runs: list[Path]
    """Folders that `commzoo train` wrote, or folders with such runs anywhere below them, as a sweep's."""
    out: Path = Path("report.html")
    """The page. The table goes beside it, as .csv. Only an earlier report is ever replaced."""
    episodes: EpisodeCount | None = None
    """Episodes to evaluate each run on. Default: the most that any run of its task needs, where a run
    needs as many as it was last evaluated on, or else as many as `commzoo eval` plays."""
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
        changes = {}
        for name, values in dotted(self.against).items():
            for value in checked(name, values, list[Any]):
                meant = "none" if value is None and name in _TEXT_OPTIONS else value
                changes[Change(name, str(meant))] = nested({name: meant})
        return changes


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


class _Team(NamedTuple):
    """A finished run, before it is evaluated."""

    run: Run
    options: dict[str, Any]
    defaults: dict[str, Any]
    episodes: int


def _open(folder: Path, config: Config) -> _Team:
    run = Run(folder, "train")
    require_policy(run)
    trained = Trained(folder, **allowed_code(run.config, config.allow))
    episodes = config.episodes or last_episodes(run) or trained.config.maker().sizes.episodes
    return _Team(run, resolved_options(trained), default_options(trained), episodes)


def _entries(config: Config, left_out: dict[str, str], progress: bool) -> list[Entry]:
    """Each run that can be compared, evaluated on the same episodes as the others of its task."""
    teams: dict[str, _Team] = {}
    for folder in _folders(config.runs):
        with _noting(str(folder), left_out):
            team = _open(folder, config)
            if (twin := teams.setdefault(repr(sorted(team.options.items())), team)) is not team:
                raise UsageError(
                    f"it has the options and the seed of {twin.run.path}, so it would count twice"
                )
    by_episodes = sorted(teams.values(), key=lambda team: team.episodes)
    most_episodes = {task_name(team.options): team.episodes for team in by_episodes}
    entries: list[Entry] = []
    levels: Levels = {}
    with progress_bar("evaluating", len(teams), progress and bool(teams)) as show:
        for done, (run, options, defaults, _) in enumerate(teams.values(), 1):
            name, episodes = str(run.path), most_episodes[task_name(options)]
            with _noting(name, left_out):
                curve, figures = run.curve(), evaluation(run, episodes, config.allow, levels=levels)
                changed = {}
                for change, flags in config.changes().items():
                    with _noting(f"{name} with {change}", left_out):
                        changed[change] = evaluation(run, episodes, config.allow, flags, levels)
                reported = [figure for figure in figures if figure not in OWN_FIGURES]
                entries.append(Entry(name, options, figures, curve, changed, defaults, reported))
            show(done, "")
    return entries


@contextmanager
def _noting(name: str, left_out: dict[str, str]) -> Iterator[None]:
    """Turn a refusal into a line of the report's list of what was left out."""
    try:
        yield
    except (UsageError, OSError) as error:
        left_out[name] = str(error)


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
            with suppress(UsageError):  # not every env can be drawn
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
    left_out: dict[str, str] = {}
    entries = _entries(config, left_out, progress)
    if not entries:
        causes = [f"{name}: {cause}" for name, cause in left_out.items()] or ["these folders hold no run"]
        raise UsageError(f"there is nothing to report: {causes[0]}")
    changes = list(config.changes())
    for change in changes:
        if not any(change in entry.changed for entry in entries):
            cause = left_out[f"{entries[0].name} with {change}"]
            raise UsageError(f"no run can be evaluated with {change}: {cause}")
    comparison = compare(entries, config.ignore)
    config.out.parent.mkdir(parents=True, exist_ok=True)
    storage.write_whole(sheet, table.as_csv(comparison, changes))
    films = _films(comparison, config, progress)
    storage.write_whole(config.out, page.as_html(comparison, changes, films, left_out))
    scores = {task: {row.method: float(row.score.value) for row in rows} for task, rows in comparison.items()}
    result = {"scores": scores, "runs": len(entries), "page": str(config.out), "table": str(sheet)}
    return result | ({"left_out": left_out} if left_out else {})
