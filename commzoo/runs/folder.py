"""The folder that a job writes: `run.json` with its config, and `metrics.jsonl`, a line for each report."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from commzoo import storage
from commzoo.errors import UsageError

FORMAT_VERSION = 1
_PACKAGES = ("commzoo", "torch", "numba", "numpy")


class Run:
    """An existing run of the given `job`. `create` starts a new one."""

    def __init__(self, path: str | Path, job: str) -> None:
        self.path = Path(path).expanduser()
        record = storage.read_record(self.path / "run.json", "run", FORMAT_VERSION, "job", "config")
        if record["job"] != job:
            raise UsageError(f"{path} was written by `commzoo {record['job']}`, not `commzoo {job}`")
        self.config: dict[str, Any] = record["config"]

    @classmethod
    def create(cls, path: Path, job: str, config: Mapping[str, Any]) -> "Run":
        """Claim `path`, which must be new or empty. Of two processes that try at once, one is refused."""
        storage.require_unused(path)
        storage.as_json(config)  # a config that cannot be saved is refused before anything is made
        path.mkdir(parents=True, exist_ok=True)
        (path / "metrics.jsonl").touch(exist_ok=False)
        content = {"job": job, "config": config, "versions": {name: version(name) for name in _PACKAGES}}
        storage.write_record(path / "run.json", "run", FORMAT_VERSION, content)
        return cls(path, job)

    def log(self, metrics: Mapping[str, float]) -> None:
        with (self.path / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(metrics) + "\n")

    def metrics(self) -> list[dict[str, float]]:
        return [json.loads(line) for line in (self.path / "metrics.jsonl").read_text().splitlines()]
