"""Train every team of docs/perception.md on Find-v0, and write that page's tables.

It resumes where it was stopped. Teams differ only in the options below: none is tuned.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tyro
from kept import kept
from pages import Table, rewrite

from commzoo.comms import load
from commzoo.jobs.evaluate import Levels, evaluate
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.train import train

PAGE = Path(__file__).parents[1] / "docs" / "perception.md"
STEPS, EPISODES, SEEDS = 2_000_000, 128, (1, 2, 3)
BUDGET = {"channel": {"budget": 32}}
TEAMS: dict[str, tuple[str, dict[str, Any]]] = {
    "pretrained": ("pretrained code", {"comms": "find", **BUDGET}),
    "none": ("pretrained code, no messages", {"comms": "none", **BUDGET}),
    "shrunk": ("pixels shrunk to 4 x 4", {"comms": "raw", **BUDGET}),
    "pca": ("principal components", BUDGET),
    "untrained": ("an untrained encoder", {"comms": "untrained", **BUDGET}),
    "learned": ("messages learned end to end, from pixels", {"comms": "attention", **BUDGET}),
    "ideal": ("all of the team's pixels, with no channel", {"comms": "ideal"}),
    "pixels": ("all pixels, with no budget", {"comms": "raw"}),
}
SCHEMES: dict[
    str, tuple[str, dict[str, Any]]
] = {  # the option that names a team's own scheme, and its recipe
    "pca": ("comms", {"perception": {"encoder": "pca"}}),
    "ideal": (
        "compared_with",
        {"perception": {"encoder": "pixels", "size": 256}, "codec": "sort-pad", "steps": 1},
    ),
}
NEW_LOOKS = {"tiles": "`tiles`, which it never saw", "digits": "real `digits`, which it never saw"}
_levels: Levels = {}


def timed(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    start = time.process_time()
    return work() | {"cpu_seconds": time.process_time() - start}


def scored(run: Path, looks: str = "mixed") -> dict[str, Any]:
    return evaluate(run, episodes=EPISODES, env_options={"looks": looks}, levels=_levels, progress=False)


def team_result(out: Path, team: str, seed: int) -> dict[str, Any]:
    run, options = out / f"{team}-{seed}", TEAMS[team][1]
    if team in SCHEMES:
        option, recipe = SCHEMES[team]
        pretrain(data="Find-v0", out=out / team, resume=out / team, progress=False, **recipe)
        options = options | {option: str(out / team)}
    same = {"env": "Find-v0", "steps": STEPS, "seed": seed, "out": run, "resume": run, "progress": False}
    result = timed(partial(train, **same, **options)) | scored(run)
    result["recognised"] = load(run / "scheme").card["measured"]["recognised"]
    return result | {looks: scored(run, looks)["score"] for looks in NEW_LOOKS if team == "pretrained"}


def tables(results: dict[str, list[dict[str, Any]]]) -> dict[str, Table]:
    def mean(team: str, figure: str) -> float:
        return statistics.mean(each[figure] for each in results[team])

    def seeds(team: str, figure: str) -> str:
        return ", ".join(f"{each[figure]:z.2f}" for each in results[team])

    ours = mean("pretrained", "score")
    teams = [["what agents send", "score", "by seed", "first row's lead", "recognised", "bytes a step"]]
    for team in filter(results.get, TEAMS):
        score, recognised = mean(team, "score"), f"{mean(team, 'recognised'):.0%}"
        lead = f"{ours / score:.1f}x" if score > ours / 20 else "over 20x"
        sent = f"{mean(team, 'bytes_sent'):,.0f}"
        teams.append([TEAMS[team][0], f"{score:z.2f}", seeds(team, "score"), lead, recognised, sent])
    script = mean("pretrained", "scripted_return") - mean("pretrained", "random_return")
    teams.append(["the script, told identities", f"{script:.2f}", "", f"{ours / script:.2f}x", "", ""])
    looks = [["looks", "score", "by seed", "kept"]]
    for figure, label in {"score": "`mixed`, as in pretraining", **NEW_LOOKS}.items():
        score = mean("pretrained", figure)
        looks.append([label, f"{score:.2f}", seeds("pretrained", figure), f"{score / ours:.0%}"])
    return {"teams": teams, "looks": looks}


def main(
    out: Path = Path("runs/results/find"),
    teams: tuple[str, ...] = tuple(TEAMS),
    seeds: tuple[int, ...] = SEEDS,
) -> None:
    """Train these `teams` on these `seeds`. The tables hold every result that `out` has."""
    out.mkdir(parents=True, exist_ok=True)
    files = {(team, seed): out / f"{team}-{seed}.json" for team in TEAMS for seed in SEEDS}
    for seed in seeds:
        for team in teams:
            kept(files[team, seed], partial(team_result, out, team, seed))
    results = {
        team: [kept(files[team, seed], dict) for seed in SEEDS if files[team, seed].exists()]
        for team in TEAMS
    }
    if results["pretrained"]:
        rewrite(PAGE, tables(results))


if __name__ == "__main__":
    tyro.cli(main)
