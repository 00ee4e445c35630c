"""Every team that is compared, trained on demand and kept on disk."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from commzoo import storage
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.train import train
from commzoo.jobs.trained import code_in
from commzoo.runs.folder import Run

SEEDS, TUNING_SEED = (1, 2, 3), 100
RATES, TUNING_STEPS = (0.0025, 0.005, 0.01), 1_000_000
BUDGETS = 9, 11
TASKS = "Forage-v0", "Track-v0", "MazeSearch-v0", "Rescue-v0"
FORAGE, RESCUE, MPE = TASKS[0], TASKS[3], "scripts.team_results.muted_mpe:speaker_listener"

MAIN = {
    "none": {"comms": "none"},
    "none, recurrent": {"comms": "none", "recurrent": True},
    "frozen": {},
    "frozen, latent reader": {"reader": "latent"},
    "ideal": {"comms": "ideal"},
}
RIVALS = "commnet", "attention"
TUNED = "none", "none, recurrent", "frozen", *RIVALS
ARMS: dict[str, dict[str, Any]] = {
    **MAIN,
    **{name: {"comms": name} for name in (*RIVALS, "raw", "untrained")},
    "fine-tuned": {"fine_tune": True},
    "4 agents": {"env_options": {"n_agents": 4, "arena": 2**0.5}},
    "flat": {"agent": "ppo"},
    **{
        f"{comms}, {budget} bytes": {"comms": comms, "channel": {"budget": budget}}
        for budget in BUDGETS
        for comms in ("raw", "pretrained")
    },
}


@dataclass(frozen=True)
class Arms:
    """Several processes may share `folder`. Where another is at work, they wait `patience` seconds."""

    folder: Path
    patience: float = -1

    def _lock(self, path: Path) -> FileLock:
        return FileLock(self.folder / "locks" / "-".join(path.relative_to(self.folder).parts), self.patience)

    def _trained(self, path: Path, options: dict[str, Any]) -> Path:
        with self._lock(path):
            if options.get("comms") == "pretrained":
                options = options | {"comms": str(scheme := path.with_name(f"{path.name}-scheme"))}
                data = {"data": options["env"], "codec": "pca", "seed": options["seed"]}
                pretrain(out=scheme, resume=scheme, progress=False, **data)
            train(out=path, resume=path, progress=False, **options)
        return path

    def tuning(self, arm: str) -> Iterator[float]:
        """The score on Forage after a short run at each of RATES."""
        for rate in RATES:
            options = {"steps": TUNING_STEPS, "seed": TUNING_SEED, "ppo": {"learning_rate": rate}}
            path = self._trained(self.folder / "tuning" / f"{arm}-{rate}", ARMS[arm] | options)
            yield self.played([path], seed=TUNING_SEED)["score"]

    def run(self, env: str, arm: str, seed: int) -> Path:
        options: dict[str, Any] = {"env": env, "seed": seed}
        if env == RESCUE:
            options["agent"] = "hierarchical"
        if env == MPE:
            options |= {"reader": "latent", "rounds": 1}
        if arm in TUNED and arm != "frozen" and env != MPE:
            options["ppo"] = {"learning_rate": RATES[np.argmax(list(self.tuning(arm)))]}
        return self._trained(self.folder / env.rpartition(":")[2] / f"{arm}-{seed}", options | ARMS[arm])

    def kept(self, path: Path, compute: Callable[[], Any]) -> Any:
        with self._lock(path):
            if not path.exists():
                storage.write_whole(path, storage.as_json(compute()))
                print(f"finished {path}", flush=True)
        return json.loads(path.read_text())

    def played(self, runs: list[Path], label: str = "usual", **changes: Any) -> dict[str, Any]:
        """What `commzoo eval` says of `runs` as one team. `label` names the `changes`."""
        play = partial(evaluate, *runs, progress=False, **code_in(Run(runs[0]).config), **changes)
        return self.kept(runs[0] / f"played-{label}.json", play)

    def scores(self, env: str, arm: str, label: str = "usual", **changes: Any) -> np.ndarray:
        runs = [self.run(env, arm, seed) for seed in SEEDS]
        return np.array([self.played([run], label, **changes)["score"] for run in runs])
