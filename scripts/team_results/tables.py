"""The tables of docs/team-results.md, a row at a time. Making a row trains whatever it lacks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from commzoo.runs.folder import Run
from scripts.team_results.arms import (
    BUDGETS,
    FORAGE,
    MAIN,
    MPE,
    RATES,
    RESCUE,
    RIVALS,
    SEEDS,
    TASKS,
    TUNED,
    Arms,
)
from scripts.team_results.going import going

Row = Callable[[Arms], list[str]]


def _seeds(values: np.ndarray, form: str = "#.3g") -> str:
    each = f" ({', '.join(format(value, form) for value in values)})" if len(values) > 1 else ""
    return f"{values.mean():{form}}{each}"


def _share(part: np.ndarray, whole: np.ndarray) -> str:
    return f"{part.mean() / whole.mean():.0%}"


def _scripted(arms: Arms, env: str, arm: str = "frozen", label: str = "usual") -> np.ndarray:
    played = arms.played([arms.run(env, arm, SEEDS[0])], label)
    return np.array([played["scripted_return"] - played["random_return"]])


def tuning(arm: str, arms: Arms) -> list[str]:
    return [arm, *(f"{score:.2f}" for score in arms.tuning(arm))]


def score(env: str, arm: str, arms: Arms) -> list[str]:
    scores = arms.scores(env, arm)
    return [arm, _seeds(scores), _share(scores, arms.scores(env, "frozen"))]


def across(arm: str, arms: Arms) -> list[str]:
    return [arm, *(_seeds(arms.scores(env, arm)) for env in TASKS)]


def ratios(env: str, arms: Arms) -> list[str]:
    none, recurrent, frozen, latent, ideal = (arms.scores(env, arm) for arm in MAIN)
    best = max(none.mean(), recurrent.mean())
    return [
        env,
        f"{frozen.mean() / best:.1f}x" if best > frozen.mean() / 100 else "over 100x",
        _share(frozen, ideal),
        _share(frozen, _scripted(arms, env)),
        _share(latent, frozen),
    ]


def budget(size: int, arms: Arms) -> list[str]:
    raw, pretrained = (arms.scores(FORAGE, f"{comms}, {size} bytes") for comms in ("raw", "pretrained"))
    return [str(size), _seeds(raw), _seeds(pretrained)]


def disturbed(arm: str, arms: Arms) -> list[str]:
    runs, usual = [arms.run(FORAGE, arm, seed) for seed in SEEDS], arms.scores(FORAGE, arm)
    mixed = [arms.played([run, runs[k - 1]], "mixed")["score"] for k, run in enumerate(runs)]
    changed = [arms.scores(FORAGE, arm, how, messages=how) for how in ("mute", "shuffle")]
    return [arm, *(_share(each, usual) for each in (np.array(mixed), *changed))]


def catching_up(rival: str, arms: Arms) -> list[str]:
    """When the frozen team's training return, as a mean of 3 rounds of episodes, passes the rival's last."""
    level = np.mean([arms.played([arms.run(FORAGE, rival, seed)])["mean_return"] for seed in SEEDS])
    shares = []
    for seed in SEEDS:
        lines = [line for line in Run(arms.run(FORAGE, "frozen", seed)).metrics() if "return" in line]
        passed = np.convolve([line["return"] for line in lines], np.ones(3) / 3)[: len(lines)] >= level
        shares.append(lines[passed.argmax()]["steps"] / lines[-1]["steps"] if passed.any() else np.inf)
    return [rival, _seeds(np.array(shares), ".0%")]


def team_size(team: str, arms: Arms) -> list[str]:
    large = {"env_options": {"n_agents": 32, "n_kinds": 4, "arena": 4.0}}
    scores = [arms.scores(FORAGE, "4 agents"), arms.scores(FORAGE, "4 agents", "32", **large)]
    if team == "scripted":
        scores = [_scripted(arms, FORAGE, "4 agents", label) for label in ("usual", "32")]
    return [team, *(_seeds(each) for each in scores), _share(*scores[::-1])]


def go_to(skill: str, arms: Arms) -> list[str]:
    found = [arms.kept(arms.folder / f"going-{seed}.json", partial(going, seed))[skill] for seed in SEEDS]
    arrived, steps = np.array(found).T
    return [skill, _seeds(arrived, ".1%"), _seeds(steps)]


def _rows(row: Callable[..., list[str]], keys: tuple | dict) -> list[Row]:
    return [partial(row, key) for key in keys]


_SCORES = ["team", "score", "of frozen"]
TABLES: dict[str, tuple[list[str], list[Row]]] = {
    "tuning": (["team", *map(str, RATES)], _rows(tuning, TUNED)),
    "tasks": (["team", *TASKS], _rows(across, MAIN)),
    "ratios": (
        ["task", "frozen / best without", "frozen / ideal", "frozen / scripted", "latent / set"],
        _rows(ratios, TASKS),
    ),
    "mpe": (_SCORES, _rows(partial(score, MPE), ("none", "frozen"))),
    "hierarchy": (_SCORES, _rows(partial(score, RESCUE), ("frozen", "flat"))),
    "disturbed": (["team", "mixed", "muted", "shuffled"], _rows(disturbed, ("frozen", *RIVALS))),
    "samples": (["rival", "share of the samples"], _rows(catching_up, RIVALS)),
    "size": (["team", "4 agents", "32 agents", "kept"], _rows(team_size, ("frozen", "scripted"))),
    "budgets": (["bytes", "`raw`", "pretrained on Forage"], _rows(budget, BUDGETS)),
    "going": (
        ["skill", "arrived", "steps"],
        _rows(go_to, ("shortest paths", "`successor`", "`state2vec`", "`geodesic`", "PPO")),
    ),
    "forage": (_SCORES, _rows(partial(score, FORAGE), ("frozen", *RIVALS, "raw"))),
    "weights": (_SCORES, _rows(partial(score, FORAGE), ("untrained", "fine-tuned"))),
}
