"""The whole idea in a few minutes: pretrain a code for camera patches, freeze it, and train teams on it."""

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
from commzoo.jobs.setup.sights import witness_of
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained
from commzoo.options import Count, Options, Seed
from commzoo.runs.folder import Run
from commzoo.runs.report.plots import save_curves
from commzoo.storage import require_unused

_ENV, _BUDGET = "Find-v0", 32  # bytes in a message
_EPISODES, _FILMED_STEPS = 128, 60


@dataclass(frozen=True, kw_only=True)
class Config(Options):
    out: Path | None = None
    """A new folder. Default: runs/demo, or runs/demo-2 if that is taken, and so on."""
    steps: Count = 1_200_000
    """Agent-steps for each team."""
    pretraining_steps: Count = 3000
    """Batches of patches for the encoder."""
    seed: Seed = 0


def demo(*, progress: bool = True, **options: Any) -> dict[str, Any]:
    """Leaves a scheme, two runs, `curves.png` and `teams.gif`. Returns the teams' returns."""
    config = Config.of(options)
    names = (Path("runs", f"demo-{n}" if n > 1 else "demo") for n in count(1))
    out = config.out or next(name for name in names if not name.exists())
    require_unused(out)
    scheme = str(out / "scheme")
    common: dict[str, Any] = {"seed": config.seed, "progress": progress}
    card = pretrain(data=_ENV, perception={"steps": config.pretraining_steps}, out=scheme, **common)

    teams = {
        "pretrained code": {"comms": scheme},
        "shrunken pixels": {"comms": "raw", "compared_with": scheme},
    }
    curves, results, films, levels = {}, {}, [], dict[str, list[np.ndarray]]()
    for label, messages in teams.items():
        folder = out / label.replace(" ", "-")
        setting: dict[str, Any] = {"env": _ENV, "channel": {"budget": _BUDGET}, **messages}
        train(out=folder, steps=config.steps, label=label, **setting, **common)
        curves[label] = Run(folder).curve()
        results[label] = evaluate(folder, episodes=_EPISODES, levels=levels, progress=progress)
        films.append(_film(folder, label, UNSEEN + config.seed))

    bars = {"scripted, told identities": "scripted_return", "random": "random_return"}
    returns = {label: results["pretrained code"][key] for label, key in bars.items()}
    save_curves(
        curves, returns, f"Find: the same learner, with messages of {_BUDGET} bytes", out / "curves.png"
    )
    save_animation([with_legend(np.hstack(pair)) for pair in zip(*films, strict=True)], out / "teams.gif")
    return {
        "things recognised by the code": card["recognised"],
        **{f"return, {label}": result["mean_return"] for label, result in results.items()},
        **{f"return, {label}": value for label, value in returns.items()},
        "learning curves": str(out / "curves.png"),
        "animation": str(out / "teams.gif"),
    }


def _film(run: Path, title: str, seed: int) -> list[np.ndarray]:
    trained = Trained(run, env_options={"max_cycles": _FILMED_STEPS})
    worlds = trained.batch(1)
    witness = witness_of(worlds, trained.config, trained.scheme, 0)
    return episode_frames(worlds, trained.team(worlds, seed), title, 0, seed, witness=witness)
