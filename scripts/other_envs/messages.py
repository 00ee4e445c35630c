"""Frozen messages against none, on envs that commzoo did not design. Options were chosen on seed 100."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.report import report
from commzoo.jobs.train import train
from scripts.pages import Table

KEPT, EPISODES = Path("runs/other-envs"), 2048
FORAGING, NOWHERE = "lbforaging:Foraging-2s-10x10-3p-3f-v3", "scripts.other_envs.messages:nowhere"
_FORAGING_PPO = {"worlds": 64, "ppo": {"epochs": 4, "minibatch": 768}}
_MPE_PPO = {"ppo": {"minibatch": 256}}


def nowhere(env: Any) -> np.ndarray:
    """Places that tell nothing."""
    return np.zeros((len(env.action_space), 2))


class Case(NamedTuple):
    env: str
    steps: int
    env_options: dict[str, Any] = {}  # noqa: RUF012
    training: dict[str, Any] = {}  # noqa: RUF012
    note: str = ""
    seeds: int = 3


CASES = {
    "foraging": Case(FORAGING, 1_000_000, {}, _FORAGING_PPO, "5 seeds", seeds=5),
    "speaker": Case("mpe/simple_speaker_listener-v4", 300_000, {}, _MPE_PPO),
    "spread": Case("vmas/simple_spread", 2_000_000, {"obs_agents": False, "max_steps": 25}),
    "discovery": Case("vmas/discovery", 1_000_000),
    "reference": Case("mpe/simple_reference-v3", 200_000, {}, _MPE_PPO),
    "foraging-short": Case(FORAGING, 150_000, {}, _FORAGING_PPO),
    "foraging-unplaced": Case(
        FORAGING,
        1_000_000,
        {},
        _FORAGING_PPO | {"places": NOWHERE, "identities": False},
        "without places or identities",
    ),
}


def scores(name: str) -> list[dict[str, str]]:
    """The report's lines for frozen messages and for none. Both teams get the same scheme and options."""
    case, folder = CASES[name], KEPT / name
    scheme, places = folder / "scheme", case.training.get("places")
    data = {"data": case.env, "env_options": case.env_options, "places": places}
    pretrain(**data, codec="pca", steps=100, out=scheme, resume=scheme, progress=False)
    teams = {"frozen": {"comms": str(scheme)}, "none": {"comms": "none", "compared_with": str(scheme)}}
    for seed in range(1, case.seeds + 1):
        for team, options in teams.items():
            run, env = folder / "runs" / f"{team}-{seed}", {"env": case.env, "env_options": case.env_options}
            shared = {"steps": case.steps, "rounds": 1, "seed": seed, **env, **case.training}
            train(**shared, **options, out=run, resume=run, progress=False)
    made = report(
        folder / "runs",
        out=folder / "report.html",
        episodes=EPISODES,
        animations=0,
        allow=[NOWHERE],
        progress=False,
    )
    if "left_out" in made:
        raise SystemExit(f"the report of {name} left out {made['left_out']}")
    with Path(made["table"]).open(encoding="utf-8-sig", newline="") as file:
        return sorted(csv.DictReader(file), key=lambda line: "none-" in line["run_names"])


def messages() -> Table:
    table = [["env", "agent-steps", "frozen messages", "none", "intervals apart"]]
    for name, case in CASES.items():
        frozen, none = (
            [float(line[f"score_{key}"]) for key in ("iqm", "low", "high")] for line in scores(name)
        )
        options = [f"`{option}={value}`" for option, value in case.env_options.items()]
        label = ", ".join(filter(None, [f"`{case.env}`", *options, case.note]))
        cells = ["{:.3g} ({:.3g} to {:.3g})".format(*each) for each in (frozen, none)]
        table.append(
            [label, f"{case.steps:,}", *cells, "yes" if frozen[1] > none[2] or none[1] > frozen[2] else "no"]
        )
    return table
