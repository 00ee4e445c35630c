"""What `pretrain`, `train` and `rpi` share: starting a run, or taking one up again."""

import json
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from commzoo import ranks, storage
from commzoo.errors import UsageError
from commzoo.options import NonNegative, Options, dotted, overlaid
from commzoo.runs.folder import CHECKPOINT, RECORD, Run, require_new
from commzoo.runs.wandb.tracking import Wandb, tracked


@dataclass(frozen=True, kw_only=True)
class Keeping(Options):
    """The options that say where a run is saved and logged. They do not affect its result."""

    out: Path | None = None
    """A new folder for the run."""
    resume: Path | None = None
    """Continue the run in this folder. If --out names it too, start the run when it is not there yet."""
    wandb: Wandb = Wandb()  # noqa: RUF009 (frozen)

    def refuse_imports(self, typed: Container[str]) -> None:
        """Refuse a stored config that names code to import, unless the user has `typed` that option again."""

    @classmethod
    def asked(cls, options: Mapping[str, Any]) -> Self:
        """The config of a new run, from the options that a user gave."""
        return cls.of(options)

    def pinned(self) -> Self:
        """This config with its task's defaults written out, so that later edits leave the run alone."""
        return self


@dataclass(frozen=True, kw_only=True)
class Checkpointing(Keeping):
    """The same, for a job that can be stopped and resumed."""

    checkpoint_seconds: NonNegative = 5.0
    """Time between checkpoints, which are made between updates."""


INCIDENTAL = (*(each.name for each in fields(Checkpointing)), "device", "workers")
"""The options that a resume may change, and that do not tell one method from another."""


def experiment(config: Mapping[str, Any]) -> dict[str, Any]:
    """The options that decide a run's result, as JSON has them, by their dotted names."""
    return dotted(json.loads(storage.as_json({k: v for k, v in config.items() if k not in INCIDENTAL})))


def require_same(path: Path, saved: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    """Refuse to resume the run in `path` with options that would change its result."""
    was, now = experiment(saved), experiment(asked)
    for name in was | now:
        if was.get(name) != now.get(name):
            raise UsageError(
                f"{path} was started with {name} = {was.get(name)!r}, and cannot go on with {now.get(name)!r}"
            )


class Job[C: Keeping]:
    """One call of a job with a user's `options`. Building this checks them, and writes nothing.

    `resolve` fills in a config's defaults, as they are to be saved. A `shared` job may have several
    ranks, of which the first alone sees the folder. `inputs` are what the job copies into a new run.
    """

    def __init__(
        self,
        name: str,
        kind: type[C],
        options: Mapping[str, Any],
        resolve: Callable[[C], C] = lambda config: config,
        shared: bool = False,
        inputs: Sequence[str] = (),
    ) -> None:
        kind.check_names(options)
        if ranks.launched() and not shared:
            raise UsageError(f"`commzoo {name}` runs in one process: start it without torchrun")
        self.name, self.inputs, self._had_folder = name, inputs, True
        where = Keeping.of({key: options.get(key) for key in ("out", "resume")})
        if where.out and where.resume and where.out.resolve() != where.resume.resolve():
            raise UsageError("a run is resumed where it is: drop --out, or copy the folder first")
        self.path = where.resume or where.out
        found = json.loads(ranks.answer_of(0, lambda: storage.as_json(self._stored(where))))
        self.resumed, self.result = "config" in found, found.get("result")
        """`result` is that of a run which had finished already."""
        if not self.resumed:
            self.config = resolve(kind.asked(options)).pinned()
            return
        stored = kind.stored(found["config"])
        saved = kind.of(stored)
        config = kind.of(overlaid(stored, kind.current(options) | {"out": self.path}))
        config.refuse_imports(dotted(options))
        self.config = resolve(config)
        require_same(self.folder, saved.as_dict(), self.config.as_dict())

    def _stored(self, where: Keeping) -> dict[str, Any]:
        """The config and result of the run to be resumed. Empty for a new run, whose folder must be free."""
        if where.resume and (not where.out or (where.resume / RECORD).exists()):
            run = Run(where.resume, self.name)
            return {"config": run.config, "result": run.result() if run.finished else None}
        if where.out:
            require_new(where.out)
        return {}

    @property
    def folder(self) -> Path:
        if self.path is None:
            raise UsageError("option 'out' is required")
        return self.path

    def repeat(self) -> dict[str, Any]:
        """The result of a finished run, which also goes to W&B if that is on."""
        assert self.result is not None
        if self.config.wandb.mode != "off" and ranks.rank() == 0:
            with tracked(Run(self.folder), self.config.wandb):
                pass
        return self.result

    def claim(self) -> Run:
        """The run, new or resumed, with its lock."""
        if self.resumed:
            return Run(self.folder, self.name).hold()
        self._had_folder = self.folder.exists()
        return Run.create(self.folder, self.name, self.config.as_dict() | {"resume": None})

    def withdraw(self, run: Run) -> None:
        """Undo `claim` for a new run that has done nothing, so that a corrected command finds no obstacle."""
        if not (self.resumed or run.metrics() or (run.path / CHECKPOINT).exists()):
            run.discard(*self.inputs, keep_folder=self._had_folder)

    @contextmanager
    def writing(self, required: bool = True) -> Iterator[Run | None]:
        """Yields the run, locked and copied to W&B while the block lasts.

        Other ranks than 0 get None. So does a job with no folder, unless one is `required`.
        """
        runs: list[Run] = []
        ranks.answer_of(0, lambda: runs.append(self.claim()) if self.path or required else None)
        if not runs:
            yield None
            return
        with runs[0] as run:
            try:
                with tracked(run, self.config.wandb):
                    yield run
            except Exception:
                self.withdraw(run)
                raise
