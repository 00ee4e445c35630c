"""Pretrain a communication scheme, without reward, and freeze it."""

import shlex
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from commzoo.array_files import holds_arrays
from commzoo.envs.external.makers import imports_own_code
from commzoo.errors import UsageError
from commzoo.jobs.setup.lookup import find_env
from commzoo.options import dotted, refuse_code
from commzoo.paths import user_path
from commzoo.pretrain.data import from_file, from_gaussian, from_table
from commzoo.pretrain.recipe import Recipe, pretraining_on
from commzoo.pretrain.subjects import Subject
from commzoo.progress import progress_bar
from commzoo.runs.driver import Driver
from commzoo.runs.job import INCIDENTAL, Checkpointing, Job

_SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".txt")  # of names that are a file's, even if it is missing


@dataclass(frozen=True, kw_only=True)
class Config(Recipe, Checkpointing):
    out: Path | None = None
    """A new folder for the scheme."""
    data: str = "gaussian"
    """`gaussian` for synthetic scenes, an env as `train` takes it, a .npy or .npz file of sets or of raw
    readings, or a table of detections as CSV or text."""
    columns: list[str | int] | None = None
    """Which of a table's columns make an object, by name or counted from 0. Default: all but the frame."""
    env_options: dict[str, Any] = field(default_factory=dict)
    """The env's options, where `data` is an env."""
    places: str | None = None
    """For other people's envs: module:name of a function from the env to its agents' positions."""

    def refuse_imports(self, typed: Container[str]) -> None:
        is_code = imports_own_code(self.data) and not user_path(self.data).is_file()
        names = {"codec": self.codec, "data": self.data if is_code else None, "places": self.places}
        refuse_code(names | {"perception.encoder": self.perception.encoder}, typed)

    def subject(self) -> Subject:
        path, kind = user_path(self.data), self.perception.reading
        is_file = self.data != "gaussian" and (path.suffix.lower() in _SUFFIXES or path.is_file())
        is_table = is_file and not holds_arrays(path)
        if self.columns and not is_table:
            raise UsageError(f"columns needs a table as the data, not {self.data}")
        if kind and (is_table or not is_file):
            raise UsageError(f"perception.reading needs a .npy file as the data, not {self.data}")
        if self.data != "gaussian" and not is_file:
            env = find_env(self.data, self.env_options, places=self.places, others=["gaussian"])
            return Subject.of_maker(env, self.capacity, self.seed)
        if self.env_options or self.places:
            raise UsageError(f"env_options and places need an env as the data, not {self.data}")
        if kind:
            return Subject.of_file(path, kind, self.capacity)
        if is_table:
            return Subject.of_sets(from_table(path, self.capacity, self.columns))
        return Subject.of_sets(from_file(path, self.capacity) if is_file else from_gaussian(self.capacity))

    def command(self, folder: Path) -> str:
        """The command that makes this scheme again."""

        def flags(config: Config) -> dict[str, Any]:
            options = config.as_dict()
            return dotted({"perception": options.pop("perception")}) | options

        words, defaults = ["commzoo", "pretrain"], flags(Config())
        for name, value in sorted(flags(self).items(), key=lambda flag: "." in flag[0]):
            if value != defaults[name] and name not in INCIDENTAL:
                parts = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
                words += [
                    f"--{name.replace('_', '-')}",
                    *map(str, parts if isinstance(parts, list) else [parts]),
                ]
        return shlex.join([*words, "--out", folder.name])


def pretrain(*, progress: bool = True, **options: Any) -> dict[str, Any]:
    """Write a folder that `comms.load` and `--comms` take. Returns the figures on the scheme's card."""
    job = Job("pretrain", Config, options)
    if job.result:
        return job.repeat()
    config, folder = job.config, job.folder
    pretraining = pretraining_on(config.subject(), config)
    with job.writing() as run, progress_bar("pretraining", pretraining.steps, progress) as show:
        assert run

        def report(line: dict[str, float]) -> None:
            show(int(line["steps"]), f"codec error {line['codec_loss']:.0e}" if "codec_loss" in line else "")

        Driver(pretraining, run).finish(config.checkpoint_seconds, report)
        scheme = pretraining.run()
        scheme.card["command"] = config.command(folder)
        if not (folder / "scheme.json").exists():  # else a kill came just after it was saved
            scheme.save(folder)
        return run.finish(scheme.card["measured"])
