"""Train a team, and keep it in a run's folder."""

import json
import sys
from collections.abc import Container, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from commzoo import ranks, storage
from commzoo.agents.trainer import Trainer
from commzoo.comms.scheme import Scheme
from commzoo.devices import device_named
from commzoo.errors import UsageError
from commzoo.jobs.render import render
from commzoo.jobs.setup.assembly import Assembly, assembly
from commzoo.jobs.setup.env_identity import env_defaults
from commzoo.jobs.setup.imports import code_in, refuse_imports
from commzoo.jobs.setup.learning import Learning
from commzoo.jobs.setup.setting import usual_workers
from commzoo.jobs.trained import SCHEME_FOLDER
from commzoo.options import Count, refuse_code
from commzoo.progress import progress_bar
from commzoo.runs.driver import Driver
from commzoo.runs.folder import CHECKPOINT, Run
from commzoo.runs.job import Checkpointing, Job
from commzoo.runs.transfer import on_every_rank

_INPUTS = (SCHEME_FOLDER, "skills.json", "skills.safetensors")


@dataclass(frozen=True, kw_only=True)
class Config(Learning, Checkpointing):
    device: str = "cpu"
    """Where the networks learn: cpu, cuda or cuda:N. Worlds stay on the CPU."""
    workers: Count | None = None
    """Processes that step envs written in Python, on Linux. It never changes a result. Default: one for each
    of torch's threads, or 1 in a run of under 50,000 steps."""

    def refuse_imports(self, typed: Container[str]) -> None:
        refuse_imports(self.as_dict(), typed)
        refuse_code({"agent": self.agent, "hierarchy.basis": self.hierarchy.basis}, typed)

    def pinned(self) -> Self:
        # Runs of version 1 have no `identities`, and had none.
        identities = True if self.identities is None and self.maker().task is None else self.identities
        return replace(self, env_options=env_defaults(self.env) | self.env_options, identities=identities)


def job_for(options: Mapping[str, Any]) -> Job[Config]:
    return Job("train", Config, options, Config.resolved, shared=True, inputs=_INPUTS)


def copy_inputs(config: Config, run: Run) -> Scheme | None:
    """Give `run` its own skills and scheme, so that it can be moved. Returns the scheme if it had none."""
    if (run.path / SCHEME_FOLDER / "scheme.json").exists() or (run.path / CHECKPOINT).exists():
        return None
    scheme = config.scheme(config.seed)
    assembly(config, scheme).copy_inputs(run.path)
    scheme.save(run.path / SCHEME_FOLDER)
    return scheme


def animate(folder: Path, options: Mapping[str, Any]) -> None:
    """Leave an episode in a finished run, for W&B, if its env can be drawn."""
    with suppress(UsageError, OSError):
        render(folder, progress=False, **code_in(options))


def _trainer(config: Config, run: Run | None, device: torch.device) -> tuple[Assembly, Trainer]:
    made: list[Scheme | None] = []
    ranks.answer_of(0, lambda: made.append(copy_inputs(config, run)) if run else None)
    with on_every_rank(run, _INPUTS) as folder:
        scheme = made[0] if made and made[0] else config.load(folder / SCHEME_FOLDER)
        parts = assembly(config, scheme, folder)
        return parts, parts.trainer(device, config.workers or usual_workers(config.steps or 0))


def _finish(config: Config, run: Run, trainer: Trainer, seconds: float) -> dict[str, Any]:
    if config.wandb.mode != "off":
        animate(run.path, run.config)
    returns = [line["return"] for line in run.metrics() if "return" in line]
    last = returns[-1] if returns else None
    return run.finish({"steps": trainer.total, "last_return": last, "seconds": round(seconds, 1)})


def train(*, progress: bool = True, label: str = "training", **options: Any) -> dict[str, Any]:
    """Write a run that holds the policy and its own copy of the scheme. Returns a short summary.

    Under torchrun every rank calls this, and plays `worlds` of its own. Only rank 0 touches the folder.
    """
    with ranks.joined():
        job = job_for(options)
        if job.result:
            return job.repeat()
        config, device = job.config, device_named(job.config.device)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        with job.writing() as run, ExitStack() as stack:
            parts, trainer = _trainer(config, run, device)
            stack.callback(trainer.close)
            driver, latest = Driver(trainer, run), dict[str, float]()
            if run and driver.lines and not (trainer.resumable or trainer.finished):
                cause = f"{config.env} cannot save an episode that is under way"
                print(f"commzoo: {cause}, so the run resumes at fresh episodes", file=sys.stderr)
            with progress_bar(label, trainer.total, progress and run is not None) as show:

                def report(line: dict[str, float]) -> None:
                    latest.update(line)
                    show(int(line["steps"]), f"return {latest['return']:.2f}" if "return" in latest else "")

                driver.finish(config.checkpoint_seconds, report)

            def result() -> bytes | None:
                if run is None:
                    return None
                parts.save(trainer.team, run.path)
                return storage.as_json(_finish(config, run, trainer, driver.seconds))

            return json.loads(ranks.answer_of(0, result))
