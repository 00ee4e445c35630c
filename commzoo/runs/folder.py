"""The folder that a job writes. Any number of processes may read it, and one at a time may write it."""

import json
import math
import os
import platform
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np

from commzoo import storage
from commzoo.errors import UsageError
from commzoo.paths import user_path
from commzoo.runs.locks import FolderLock

FORMAT_VERSION = 1
CHECKPOINT_VERSION = 1
RECORD, METRICS, CHECKPOINT, RESULT = "run.json", "metrics.jsonl", "checkpoint.safetensors", "result.json"
WANDB_FOLDER = "wandb"
_NUMBERS = {int, float, bool}
_PACKAGES = ("commzoo", "torch", "numba", "numpy")


def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def require_new(path: Path) -> None:
    """Refuse a folder for a new run if it holds anything."""
    if (path / RECORD).exists() and not (path / RESULT).exists():
        raise UsageError(f"{path} holds an unfinished run, which --resume continues; nothing was overwritten")
    storage.require_unused(path)


class Run:
    """An existing run of the given `job`, or of any. `create` starts a new one.

    The first write takes the folder's lock, as does `with`, whose end gives it back.
    """

    def __init__(self, path: str | Path, job: str | None = None) -> None:
        self.path = user_path(path)
        self.record = storage.read_record(self.path / RECORD, "run", FORMAT_VERSION, "job", "config")
        self.job: str = self.record["job"]
        self.config: dict[str, Any] = self.record["config"]
        if job not in (None, self.job):
            raise UsageError(f"{path} was written by `commzoo {self.job}`, not `commzoo {job}`")
        if not isinstance(self.config, dict):
            raise UsageError(f"{self.path / RECORD} is damaged: its config is not a table")
        self._lock: FolderLock | None = None

    @classmethod
    def create(cls, path: Path, job: str, config: Mapping[str, Any]) -> Run:
        """Claim `path`, which must be new or empty. Of two processes that try at once, one is refused.

        Until `run.json` appears, in one step, the folder still counts as empty.
        """
        require_new(path)
        storage.as_json(config)  # a config that cannot be saved is refused before anything is made
        storage.make_folder(path)
        lock = FolderLock(path)
        try:
            require_new(path)
            content = {"job": job, "id": uuid.uuid4().hex, "config": config, "versions": _versions()}
            storage.write_record(path / RECORD, "run", FORMAT_VERSION, content)
            run = cls(path, job)
        except BaseException:
            lock.release()
            raise
        run._lock = lock
        return run

    def __enter__(self) -> Self:
        return self.hold()

    def __exit__(self, *error: object) -> None:
        if self._lock:
            self._lock.release()
        self._lock = None

    def hold(self) -> Self:
        """Take the folder's lock, unless this run has it."""
        self._lock = self._lock or FolderLock(self.path)
        self._lock.require_held()
        return self

    def write(self, name: str, content: bytes) -> None:
        """Replace one of the run's files, in one step."""
        self.hold()
        storage.make_folder((self.path / name).parent)
        storage.write_whole(self.path / name, content)

    def log(self, metrics: Mapping[str, float]) -> None:
        """Add a line. JSON has no NaN, so a figure that is missing or not finite is left out."""
        self.hold()
        line = {k: v for k, v in metrics.items() if v is not None and math.isfinite(v)}
        with (self.path / METRICS).open("ab") as file:
            file.write(storage.as_json(line, indent=None))

    def _lines(self) -> list[bytes]:
        with suppress(FileNotFoundError):
            *whole, last = (self.path / METRICS).read_bytes().split(b"\n")
            with suppress(ValueError):  # a crash may have torn the last line; an editor only drops its end
                json.loads(last)
                whole.append(last)
            return [line for line in whole if line.strip()]
        return []

    def metrics(self, first: int = 0, stop: int | None = None) -> list[dict[str, float]]:
        """The logged lines, from number `first` up to `stop`."""
        rows = []
        for number, line in enumerate(self._lines()[first:stop], first + 1):
            try:
                rows.append(dict(json.loads(line)))
                if not _NUMBERS.issuperset(map(type, rows[-1].values())):
                    raise TypeError("a metric is not a number")
            except (ValueError, TypeError) as error:
                raise UsageError(f"{self.path / METRICS} is damaged in line {number}") from error
        return rows

    def curve(self) -> np.ndarray:
        """[2, points]: steps, and the return in training wherever one was logged."""
        lines = (line for line in self.metrics() if "steps" in line and "return" in line)
        return np.array([(line["steps"], line["return"]) for line in lines], float).reshape(-1, 2).T

    def sync_metrics(self) -> None:
        """Put the metrics on the disk, as they must be before a checkpoint counts them."""
        self.hold()
        with (self.path / METRICS).open("ab") as file:
            os.fsync(file.fileno())

    def cut_metrics(self, count: int) -> None:
        """Keep the first `count` lines: what came after a checkpoint will be done, and logged, again."""
        lines = self._lines()
        if len(lines) < count:
            raise UsageError(f"{self.path / METRICS} is damaged: it has {len(lines)} of its {count} lines")
        self.write(METRICS, b"".join(line + b"\n" for line in lines[:count]))

    def settled_lines(self) -> int:
        """How many lines of metrics are final. A resume repeats those after the last checkpoint."""
        if self.finished:
            return len(self._lines())
        with suppress(FileNotFoundError), (self.path / CHECKPOINT).open("rb") as file:
            return storage.header(file, self.path / CHECKPOINT, "checkpoint", CHECKPOINT_VERSION)["lines"]
        return 0

    @property
    def finished(self) -> bool:
        return (self.path / RESULT).exists()

    def finish(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """Mark the run as whole, once all else is written. Returns what `result()` will."""
        self.sync_metrics()
        storage.write_record(self.path / RESULT, "result", FORMAT_VERSION, {"result": result})
        return self.result()

    def result(self) -> dict[str, Any]:
        """What the finished job returned, with this folder as `out`."""
        record = storage.read_record(self.path / RESULT, "result", FORMAT_VERSION, "result")
        if not isinstance(record["result"], dict):
            raise UsageError(f"{self.path / RESULT} is damaged: its result is not a table")
        return {**record["result"], "out": str(self.path)}

    def discard(self, *added: str, keep_folder: bool) -> None:
        """Undo `create`, and remove the files and folders that were `added`. Anything else stays."""
        self.hold()
        for path in (self.path / name for name in (*added, METRICS, RECORD)):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        self.__exit__()
        with suppress(OSError):
            (self.path / storage.LOCK_FILE).unlink(missing_ok=True)
            if not keep_folder:
                self.path.rmdir()
