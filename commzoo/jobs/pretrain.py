"""Pretrain a communication scheme, without reward, and freeze it."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from commzoo.envs.task import Task
from commzoo.errors import UsageError
from commzoo.jobs.lookup import find_env
from commzoo.pretrain.data import Data, from_env, from_file, from_gaussian, from_task
from commzoo.pretrain.recipe import Pretraining, Recipe
from commzoo.progress import progress_bar
from commzoo.runs.folder import Run
from commzoo.storage import require_unused


@dataclass(frozen=True, kw_only=True)
class Config(Recipe):
    out: Path
    """A new folder for the scheme."""
    data: str = "gaussian"
    """`gaussian` for synthetic scenes, an env as `train` takes it, or a .npy or .npz file of sets."""
    env_options: dict[str, Any] = field(default_factory=dict)
    """The env's options, where `data` is an env."""

    def sets(self) -> Data:
        path = Path(self.data).expanduser()
        if self.data == "gaussian" or path.suffix.lower() in (".npy", ".npz") or path.is_file():
            if self.env_options:
                raise UsageError(f"env_options need an env as the data, not {self.data}")
            return from_gaussian(self.capacity) if self.data == "gaussian" else from_file(path, self.capacity)
        env = find_env(self.data, self.env_options, others=["gaussian"])
        if isinstance(env, Task):
            return from_task(env, self.capacity, self.seed)
        return from_env(env(), self.capacity, self.seed)

    def command(self) -> str:
        """The command that makes this scheme again."""
        words, defaults = ["commzoo", "pretrain"], Config(out=self.out).as_dict()
        for name, value in self.as_dict().items():
            if value != defaults[name]:
                parts = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
                words += [
                    f"--{name.replace('_', '-')}",
                    *map(str, parts if isinstance(parts, list) else [parts]),
                ]
        return shlex.join([*words, "--out", self.out.name])


def pretrain(*, progress: bool = True, **options: Any) -> dict[str, Any]:
    """Write a folder that `comms.load` and `--comms` take. Returns the figures on the scheme's card."""
    config = Config.of(options)
    require_unused(config.out)
    pretraining = Pretraining(config.sets(), config)
    run = Run.create(config.out, "pretrain", config.as_dict())
    with progress_bar("pretraining", pretraining.steps, progress) as show:

        def report(step: int, losses: dict[str, float]) -> None:
            show(step, f"codec error {losses['codec_loss']:.0e}" if "codec_loss" in losses else "")
            if step % 20 == 0:
                run.log({"steps": step, **losses})

        scheme = pretraining.run(report)
    scheme.card["command"] = config.command()
    scheme.save(run.path)
    return {**scheme.card["measured"], "out": str(run.path)}
