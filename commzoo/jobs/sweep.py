"""Train and evaluate a grid of teams with Ray. The same command again continues where it stopped."""

import sys
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from commzoo import storage
from commzoo.agents.models.mlp import WIDEST
from commzoo.devices import device_named
from commzoo.errors import UsageError
from commzoo.jobs.setup.imports import code_in
from commzoo.jobs.setup.kept_evaluations import evaluation
from commzoo.jobs.train import Config as Training
from commzoo.jobs.train import animate, copy_inputs, job_for, train
from commzoo.options import Between, Count, NonNegative, Options, from_file, is_options, overlaid
from commzoo.paths import user_path
from commzoo.progress import progress_bar
from commzoo.runs.folder import Run
from commzoo.runs.job import Job, require_same
from commzoo.runs.locks import FolderLock
from commzoo.runs.signals import Stopped, deferred_signals
from commzoo.runs.sweep.cluster import Assignment, Scheduler, connected, starts_ray
from commzoo.runs.sweep.grid import cells
from commzoo.runs.wandb.tracking import Tracker, Wandb

FAILURES_FILE = "failures.log"


@dataclass(frozen=True, kw_only=True)
class Config(Options):
    file: Path | None = None
    """A TOML file with the options below. Flags override it."""
    out: Path | None = None
    """The folder that gets a run for each cell of the grid. Default: runs/ and the file's name."""
    train: dict[str, Any] = field(default_factory=dict)
    """Options of `commzoo train` that all runs share."""
    grid: dict[str, Any] = field(default_factory=dict)
    """Options of `commzoo train`, each with a list of values. Every combination is run."""
    cases: dict[str, Any] = field(default_factory=dict)
    """Further axes of the grid, whose values are named sets of options: [cases.team] quiet = {rounds = 0}."""
    address: str | None = None
    """On a node of a Ray cluster, its HOST:PORT or `auto`. Default: start Ray on this machine."""
    cpus: Count = 1
    """Cores for each run."""
    gpus: Annotated[float, Between(0.01, 1)] = 1.0
    """The share of a GPU for each run whose device is cuda or cuda:N."""
    node_wait: NonNegative | None = None
    """Seconds that a run waits for a node that fits it. Default: 30, or 900 where one is likely to come."""
    at_once: Count | None = None
    """Most runs at a time. Default: as many as there is room for."""
    wandb: Wandb = Wandb()  # noqa: RUF009 (frozen)

    def runs(self, out: Path) -> dict[str, dict[str, Any]]:
        """Each run's options. A misspelt name is refused now; a bad value fails only its own runs."""
        runs = cells(self.train, self.grid, self.cases)
        tables = {k: v for k, v in get_type_hints(Training).items() if is_options(v)}
        for options in map(Training.current, runs.values()):
            Training.check_names(options)
            for name in options.keys() & tables:
                tables[name].check_names(options[name] if isinstance(options[name], Mapping) else ())
            if taken := options.keys() & {"out", "resume", "wandb"}:
                raise UsageError(
                    f"the sweep sets each run's {min(taken)}; give out and wandb at its top level"
                )
        wandb = self.wandb.as_dict() | {"group": self.wandb.group or out.resolve().name}
        return {k: overlaid(v, {"out": out / k, "resume": out / k, "wandb": wandb}) for k, v in runs.items()}


def _work(folder: Path, options: Mapping[str, Any], film: bool) -> None:
    """On a worker. W&B follows the sweep's own copy of the run, so a worker needs no login."""
    train(resume=folder, wandb={"mode": "off"}, progress=False, **options)
    evaluation(Run(folder), allow=code_in(options).values())
    if film:
        animate(folder, options)


def _is_of_version_1(folder: Path) -> bool:
    with suppress(UsageError, OSError):  # there is no run yet, or one that will fail by itself
        return bool(Training.formerly.keys() - Run(folder, "train").config.keys())
    return False


def _require_as_asked(job: Job[Training], asked: Training) -> None:
    """A resume keeps options that are not given, but in a sweep they are the defaults."""
    if asked.dtype == "auto" and asked.hidden > WIDEST:  # another CPU may have chosen for this run
        asked = replace(asked, dtype=job.config.dtype)
    require_same(job.folder, job.config.pinned().as_dict(), asked.resolved().pinned().as_dict())


class _Sweep:
    def __init__(self, config: Config, out: Path, closers: ThreadPoolExecutor) -> None:
        self.config, self.out, self._closers = config, out, closers
        self.local = starts_ray(config.address)
        self.finished, self.skipped, self.failed = 0, 0, dict[str, str]()

    def fail(self, name: str, cause: str) -> None:
        """`cause` is one line, and then perhaps a traceback."""
        self.failed[name] = cause.partition("\n")[0]
        print(f"commzoo: {name} failed: {self.failed[name]}", file=sys.stderr)
        with (self.out / FAILURES_FILE).open("a", encoding="utf-8") as file:
            print(f"{name}: {cause}", file=file)

    def unfinished(self, runs: Mapping[str, Mapping[str, Any]]) -> deque[tuple[str, Job[Training]]]:
        jobs: deque[tuple[str, Job[Training]]] = deque()
        # All runs of a sweep have the defaults that it began with, or its seeds would not be of one method.
        defaults = Training.formerly if any(_is_of_version_1(self.out / name) for name in runs) else {}
        for name, given in runs.items():
            try:
                options = overlaid(defaults, given)
                job = job_for(options)
                if job.resumed:
                    _require_as_asked(job, Training.asked(options))
                if job.result is None:
                    self.needs(job)  # refuses a GPU that cannot be had
            except Exception as error:  # a user's own env may raise anything
                self.fail(name, _cause(error))
                continue
            self.skipped += job.result is not None
            if job.result is None:
                jobs.append((name, job))
        return jobs

    def needs(self, job: Job[Training]) -> dict[str, float]:
        """Ray chooses a GPU for `cuda`, and shows it as cuda:0. On this machine, cuda:N is that very GPU."""
        device, cores = job.config.device, {"CPU": float(self.config.cpus)}
        if device == "cuda" or (device == "cuda:0" and not self.local):
            return cores | {"GPU": self.config.gpus}
        if device == "cpu":
            return cores
        if not self.local:
            raise UsageError(f"on a cluster Ray chooses each run's GPU: use device cuda or cpu, not {device}")
        return cores | {str(device_named(device)): self.config.gpus}

    def named_gpus(self, jobs: Iterable[tuple[str, Job[Training]]]) -> set[str]:
        wanted = {resource for _, job in jobs for resource in self.needs(job)} - {"CPU"}
        if "GPU" in wanted and len(wanted) > 1:
            raise UsageError("runs on cuda and on cuda:N could meet on one GPU: use one form in a sweep")
        return wanted - {"GPU"}

    def assignment(self, name: str, job: Job[Training]) -> Assignment:
        config, run = job.config, job.claim()
        try:
            # Files of this machine go along with the run. Any other scheme is the worker's to make.
            sources = (config.comms, config.compared_with)
            if config.hierarchy.skills or any(user_path(source).is_dir() for source in sources):
                copy_inputs(config, run)
        except BaseException:
            with run:
                job.withdraw(run)
            raise
        tracker = Tracker(run, config.wandb)

        def done(cause: str | None) -> None:
            with run:
                self.finished += run.finished and not cause
                job.withdraw(run)
            self._closers.submit(tracker.close)  # the next run does not wait for W&B
            if cause:
                self.fail(name, cause)

        own: dict[str, Any] = {
            "device": config.device,
            "checkpoint_seconds": config.checkpoint_seconds,
            "workers": config.workers,
        }
        own |= {
            "agent": config.agent,
            "hierarchy": {"basis": config.hierarchy.basis},
        }  # these too may name code
        work = partial(_work, options=code_in(run.config) | own, film=config.wandb.mode != "off")
        return Assignment(run, work, self.needs(job), done)

    def start(self, jobs: deque[tuple[str, Job[Training]]], scheduler: Scheduler) -> None:
        """Send as many as there is room for, in their order."""
        while jobs and len(scheduler) != self.config.at_once:
            name, job = jobs[0]
            try:
                if not scheduler.has_room(self.needs(job)):
                    return
                assignment = self.assignment(name, job)
            except Exception as error:
                self.fail(name, _cause(error))
            else:
                scheduler.send(assignment)
            jobs.popleft()

    def run(self, jobs: deque[tuple[str, Job[Training]]], total: int, progress: bool) -> int:
        """Take `jobs` to their ends. Returns how often a run was resumed after the loss of its worker."""
        with (
            connected(self.config.address, self.named_gpus(jobs), self.config.node_wait) as scheduler,
            progress_bar("sweeping", total, progress) as show,
            deferred_signals() as received,
        ):
            try:
                while (jobs or scheduler) and not received:
                    self.start(jobs, scheduler)
                    scheduler.attend(seconds=1)
                    show(total - len(jobs) - len(scheduler), f"{len(scheduler)} under way")
            except UsageError:
                if not received:  # else the same signal has ended Ray, as Slurm sends it to every process
                    raise
            if received:
                raise Stopped("stopped; the same command continues the sweep", received[0])
            return scheduler.resumed


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, UsageError | OSError) else repr(error)


def sweep(file: str | Path | None = None, *, progress: bool = True, **options: Any) -> dict[str, Any]:
    """Returns how many runs were `finished` now or `skipped` as finished before, and why any `failed`."""
    config = Config.of(from_file(file, **options) if file else options)
    if not (config.grid or config.cases or config.train):
        raise UsageError("a sweep needs a TOML file with a [grid], or --grid NAME=[VALUES]")
    out = config.out or Path("runs", Path(file or "sweep").stem)
    runs = config.runs(out)
    storage.make_folder(out)
    with ExitStack() as stack:
        stack.enter_context(FolderLock(out))
        state = _Sweep(config, out, stack.enter_context(ThreadPoolExecutor(64)))
        (out / FAILURES_FILE).unlink(missing_ok=True)  # every run that it names is tried again now
        jobs = state.unfinished(runs)
        resumed = state.run(jobs, len(runs), progress) if jobs else 0
    counts = {"finished": state.finished, "skipped": state.skipped, "lost_workers": resumed}
    return {**counts, "failed": state.failed, "out": str(out)}
