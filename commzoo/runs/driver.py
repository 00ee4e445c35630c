"""The one loop that runs a learner: it logs, saves, resumes, and stops cleanly on a signal."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from commzoo import ranks
from commzoo.errors import UsageError
from commzoo.runs.checkpoint import Checkpoint, State
from commzoo.runs.folder import CHECKPOINT, Run
from commzoo.runs.signals import Stopped, deferred_signals

type Metrics = dict[str, float]


class Resumable(Protocol):
    """A learner that can be saved: a new one that loads its `state_dict()` must go on exactly as it would."""

    @property
    def finished(self) -> bool: ...

    def update(self) -> Metrics:
        """Do the next piece of work, and return its line of metrics."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class Driver:
    """Runs `learner` in `run`, from the checkpoint if there is one. Ranks other than 0 have no `run`."""

    def __init__(self, learner: Resumable, run: Run | None) -> None:
        self.learner, self.run = learner, run
        self.lines, self.seconds = 0, 0.0
        self._path = run.path / CHECKPOINT if run else Path(CHECKPOINT)
        if content := ranks.answer_of(0, self._read):
            self._restore(Checkpoint.decode(content, self._path))
        ranks.answer_of(0, lambda: run.cut_metrics(self.lines) if run else None)

    def _read(self) -> bytes:
        with suppress(FileNotFoundError):
            if self.run:
                return self._path.read_bytes() or b" "  # an empty file is a damaged one, not a missing one
        return b""

    def _restore(self, checkpoint: Checkpoint) -> None:
        states, self.lines, self.seconds = checkpoint
        if len(states) != ranks.rank_count():
            raise UsageError(
                f"{self._path} is of {len(states)} process(es), not {ranks.rank_count()}: "
                "resume it with as many as torchrun started before"
            )
        try:
            self.learner.load_state_dict(states[ranks.rank()])
        except UsageError:
            raise
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise UsageError(f"{self._path} does not fit the run's config: {error!r}") from error

    def _save(self) -> None:
        def own() -> bytes:
            return Checkpoint([self.learner.state_dict()]).encode()

        if ranks.rank_count() > 1:
            parts = [ranks.answer_of(each, own) for each in range(ranks.rank_count())]
            states = [Checkpoint.decode(part, self._path).states[0] for part in parts if self.run]
        else:
            states = [self.learner.state_dict()] if self.run else []

        def write() -> None:
            if self.run:
                content = Checkpoint(states, self.lines, self.seconds).encode()
                self.run.sync_metrics()
                self.run.write(CHECKPOINT, content)

        ranks.answer_of(0, write)

    def _update(self) -> Metrics:
        start = time.monotonic()
        metrics = self.learner.update()
        for name, value in metrics.items():
            if name.endswith("loss") and not math.isfinite(value):
                raise UsageError(f"{name} is {value} at step {metrics.get('steps', self.lines + 1)}")
        if self.run and metrics:
            self.run.log(metrics)
        self.lines += bool(metrics)
        self.seconds += time.monotonic() - start
        return metrics

    def finish(self, every: float, show: Callable[[Metrics], None] = lambda metrics: None) -> None:
        """Update until the learner has finished, with a checkpoint `every` so many seconds and at the end.

        An update that fails may have left the learner half changed, so nothing is saved after one.
        """
        try:
            with deferred_signals() as received:
                saved = time.monotonic()
                while not self.learner.finished:
                    show(self._update())
                    # Ranks hear a signal, and read their clocks, at different moments: they must agree.
                    due, stop = ranks.greatest(time.monotonic() - saved >= every, max(received, default=0))
                    if due or stop or self.learner.finished:
                        self._save()
                        saved = time.monotonic()
                    if stop:
                        raise Stopped(f"stopped{self._how_to_resume()}", stop)
            if received and ranks.rank_count() == 1:  # it came during the last save
                raise Stopped(f"stopped{self._how_to_resume()}", received[0])
        except UsageError as error:
            kept = "; the last good checkpoint is kept" if self.run and self._path.exists() else ""
            raise UsageError(f"{error}{kept}") from error
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror or error}{self._how_to_resume()}") from error

    def _how_to_resume(self) -> str:
        return f"; continue with --resume {self.run.path}" if self.run else ""
