"""The whole idea in a few minutes: pretrain, freeze, train teams with and without messages, compare."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from commzoo.agents.evaluation import UNSEEN
from commzoo.envs.render.animation import save_animation, with_legend
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.render import episode_frames
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained
from commzoo.options import Count, Options, Seed
from commzoo.runs.folder import Run
from commzoo.runs.report.plots import save_curves
from commzoo.storage import require_unused


@dataclass(frozen=True, kw_only=True)
class Config(Options):
    out: Path | None = None
    """A new folder. Default: runs/demo, or runs/demo-2 if that is taken, and so on."""
    steps: Count | None = None
    """Agent-steps for each team. Default: that of `commzoo train`."""
    seed: Seed = 0


def demo(*, progress: bool = True, **options: Any) -> dict[str, Any]:
    """Leaves a scheme, two runs, `curves.png` and `teams.gif`. Returns the teams' returns."""
    config = Config.of(options)
    names = (Path("runs", f"demo-{n}" if n > 1 else "demo") for n in count(1))
    out = config.out or next(name for name in names if not name.exists())
    require_unused(out)
    pretrain(out=out / "scheme", seed=config.seed, progress=progress)

    curves, results, films, seed = {}, {}, [], UNSEEN + config.seed
    for label, comms in {"with messages": str(out / "scheme"), "without messages": "none"}.items():
        folder = out / label.replace(" ", "-")
        train(out=folder, comms=comms, steps=config.steps, seed=config.seed, progress=progress, label=label)
        curves[label], results[label] = Run(folder).curve(), evaluate(folder, progress=progress)
        trained = Trained(folder)
        worlds = trained.batch(1)
        films.append(episode_frames(worlds, trained.team(worlds, seed), label, 0, seed))

    levels = {"scripted, with messages": "scripted_return", "random": "random_return"}
    returns = {label: results["with messages"][key] for label, key in levels.items()}
    save_curves(curves, returns, "Forage: the same learner, with and without messages", out / "curves.png")
    save_animation([with_legend(np.hstack(pair)) for pair in zip(*films, strict=True)], out / "teams.gif")
    return {
        **{f"return, trained {label}": result["mean_return"] for label, result in results.items()},
        **{f"return, {label}": value for label, value in returns.items()},
        "learning curves": str(out / "curves.png"),
        "animation": str(out / "teams.gif"),
    }
