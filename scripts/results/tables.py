"""The tables of docs/results.md."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from commzoo import storage
from commzoo.jobs.evaluate import Levels, evaluate
from commzoo.jobs.setup.kept_evaluations import EVALUATION_FILE, evaluation, read_evaluation
from commzoo.jobs.setup.shipped_teams import SHIPPED, shipped_teams
from commzoo.runs.folder import Run
from scripts.pages import Table
from scripts.results.going import going
from scripts.results.reports import (
    BUDGETS,
    LOSSES,
    RESULTS,
    TASKS,
    Line,
    folders,
    line,
    lines,
    score,
    scripted_score,
    under_budget,
    under_loss,
)

TEAMS = {
    "none": "no messages",
    "recurrent": "no messages, recurrent",
    "attention": "end to end (`attention`)",
    "raw": "`raw`",
    "frozen": "**frozen**",
    "latent": "frozen, `latent` reader",
    "ideal": "`ideal`",
}
LABELS = TEAMS | {
    "mappo": "frozen, `--agent mappo`",
    "fine_tuned": "`--fine-tune`",
    "fine_tuned_quickly": "`--fine-tune --ppo.scheme-rate 1e-5`",
    "untrained": "`untrained`",
    "commnet": "`commnet`",
}


def _cell(found: Line) -> str:
    value, low, high = (float(found[f"score_{part}"]) for part in ("iqm", "low", "high"))
    digits = 1 if high >= 10 else 2 if high >= 1 else 3
    return f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def _team(task: str, team: str) -> Line:
    return line("teams", f"task={task}", f"team={team}")


def _scores(sweep: str, *names: str) -> Table:
    return [["team", "score"], *([LABELS[name], _cell(line(sweep, f"team={name}"))] for name in names)]


def teams() -> Table:
    rows = [[label, *(_cell(_team(task, team)) for task in TASKS)] for team, label in TEAMS.items()]
    scripted = (f"{scripted_score(_team(task, 'frozen')):#.3g}" for task in TASKS)
    random = (f"{float(_team(task, 'frozen')['random_return']):.3f}" for task in TASKS)
    return [["team", *TASKS.values()], *rows, ["scripted", *scripted], ["*a random team's return*", *random]]


def ratios() -> Table:
    def column(task: str) -> list[str]:
        of = {team: score(_team(task, team)) for team in TEAMS}
        return [
            TASKS[task],
            f"{of['frozen'] / max(of['none'], of['recurrent']):.1f}x",
            f"{of['frozen'] / of['attention']:.1f}x",
            *(f"{of['frozen'] / bar:.0%}" for bar in (of["raw"], of["ideal"])),
            f"{of['frozen'] / scripted_score(_team(task, 'frozen')):.0%}",
            f"{of['latent'] / of['frozen']:.0%}",
        ]

    levels = "the best without messages", "end to end", "`raw`", "`ideal`", "scripted"
    names = ["", *(f"frozen / {bar}" for bar in levels), "`latent` / `set` reader"]
    return [list(row) for row in zip(names, *map(column, TASKS), strict=True)]


def shipped() -> Table:
    figures = {name: read_evaluation(SHIPPED / name / EVALUATION_FILE) for name in shipped_teams()}
    rows = [
        [
            f"`{name}`",
            f"{each['mean_return']:#.3g} ± {each['standard_error']:.2g}",
            f"{each['scripted_return']:#.3g}",
        ]
        for name, each in figures.items()
    ]
    return [["team", "return, with its standard error", "the scripted team's"], *rows]


def hierarchy() -> Table:
    rows = {"hierarchical": _team("rescue", "frozen"), "flat": line("flat")}
    return [["learner", "score"], *([name, _cell(found)] for name, found in rows.items())]


def loss() -> Table:
    rows = [[label, *map(_cell, under_loss(task)[1:])] for task, label in TASKS.items()]
    return [["messages lost", *(f"{each:.0%}" for each in LOSSES[1:])], *rows]


def budgets() -> Table:
    def trained(team: str, budget: int) -> str:
        cell = f"channel.budget={budget}"
        return _cell(line(f"budgets-{team}", cell)) if folders(f"budgets/{cell},*") else ""

    columns = [
        *([_cell(each) for each in under_budget(team)[:-1]] for team in ("frozen", "raw")),
        *([trained(team, budget) for budget in BUDGETS] for team in ("raw", "pretrained")),
    ]
    header = [
        "bytes",
        "frozen",
        "`raw`",
        "`raw`, trained at this budget",
        "Forage's scheme, trained at this budget",
    ]
    return [header, *(list(row) for row in zip(map(str, BUDGETS), *columns, strict=True))]


def forage() -> Table:
    return _scores("forage", "mappo", "fine_tuned", "fine_tuned_quickly", "untrained", "commnet")


def _runs(task: str, team: str) -> list[Path]:
    return folders("forage/team=commnet,*" if team == "commnet" else f"teams/task={task},team={team},*")


def _mixed(task: str, team: str) -> str:
    """The share of the mean score that is left when each run plays with the one before."""
    runs, levels = _runs(task, team), Levels()
    mixed = [evaluate(run, runs[k - 1], progress=False, levels=levels)["score"] for k, run in enumerate(runs)]
    return f"{sum(mixed) / sum(evaluation(Run(run))['score'] for run in runs):.0%}"


def _catching_up(task: str, rival: str) -> str:
    """When the frozen team's training return, as a mean of 3 rounds of episodes, passes the rival's last."""
    level = np.mean([evaluation(Run(run))["mean_return"] for run in _runs(task, rival)])
    shares = []
    for run in _runs(task, "frozen"):
        steps, returns = Run(run).curve()
        passed = np.convolve(returns, np.ones(3) / 3)[: len(steps)] >= level
        shares.append(steps[passed.argmax()] / steps[-1] if passed.any() else np.inf)
    return f"{min(shares):.0%} to {max(shares):.0%}".replace("inf%", "never")


def _shuffled(task: str, team: str) -> str:
    cell = f"team={team}", *[f"task={task}"] * (team != "commnet")
    return (
        f"{score(line('messages', *cell, against='messages=shuffle')) / score(line('messages', *cell)):.0%}"
    )


def talkers() -> Table:
    rows = {
        "frozen, mixed": (_mixed, "frozen", TASKS),
        "`attention`, mixed": (_mixed, "attention", TASKS),
        "`commnet`, mixed": (_mixed, "commnet", ["forage"]),
        "frozen, shuffled": (_shuffled, "frozen", ["forage"]),
        "`attention`, shuffled": (_shuffled, "attention", TASKS),
        "`commnet`, shuffled": (_shuffled, "commnet", ["forage"]),
        "samples to pass `attention`": (_catching_up, "attention", TASKS),
        "samples to pass `commnet`": (_catching_up, "commnet", ["forage"]),
    }
    cells = (
        [label, *(figure(task, team) if task in tasks else "" for task in TASKS)]
        for label, (figure, team, tasks) in rows.items()
    )
    return [["", *TASKS.values()], *cells]


def two_kinds() -> Table:
    return _scores("two-kinds", "none", "attention", "frozen")


def sizes() -> Table:
    rows = []
    for task, label in TASKS.items():
        runs, levels = [Run(each) for each in folders(f"sizes/task={task},*")], Levels()
        large = {"n_agents": 32, "arena": runs[0].config["env_options"]["arena"] * 8**0.5}
        changes = {"env_options": large | ({"n_kinds": 4} if task == "forage" else {})}
        played = [[evaluation(run, changes=each, levels=levels) for run in runs] for each in ({}, changes)]
        few, many = (np.mean([each["score"] for each in size]) for size in played)
        scripts = [size[0]["scripted_return"] - size[0]["random_return"] for size in played]
        rows.append(
            [label, f"{few:#.3g}", f"{many:#.3g}", f"{many / few:.0%}", f"{scripts[1] / scripts[0]:.0%}"]
        )
    return [["task", "4 agents", "32 agents", "kept", "kept by the script"], *rows]


def _going(seed: int) -> dict[str, list[float]]:
    if not (path := RESULTS / f"going-{seed}.json").exists():
        storage.write_whole(path, storage.as_json(going(seed)))
    return json.loads(path.read_text())


def go_to() -> Table:
    found = [_going(seed) for seed in (1, 2, 3)]
    rows = []
    for skill in "shortest paths", "`geodesic`", "`successor`", "`state2vec`", "PPO":
        arrived, steps = np.array([each[skill] for each in found]).T
        rows.append([skill, f"{arrived.mean():.1%}", ", ".join(f"{each:.2f}" for each in steps)])
    return [["skill", "arrived", "steps, by seed"], *rows]


def mpe() -> Table:
    return _scores("mpe", "none", "frozen")


def rates() -> Table:
    values = "0.0025", "0.005", "0.01"
    rows = [
        [
            TEAMS[team],
            *(f"{score(line('rates', f'team={team}', f'ppo.learning_rate={v}')):.2f}" for v in values),
        ]
        for team in ("none", "recurrent", "frozen")
    ]
    return [["learning rate", *values], *rows]


def tuning() -> Table:
    named = {
        Path(each["run_names"]).name.partition(",")[0].partition("=")[2]: each for each in lines("tuning")
    }
    return [["case", "score"], *([f"`{name}`", f"{score(each):.2f}"] for name, each in named.items())]


TABLES: dict[str, Callable[[], Table]] = {
    table.__name__: table
    for table in (
        *(teams, ratios, shipped, hierarchy, loss, budgets, forage),
        *(talkers, two_kinds, sizes, go_to, mpe, rates, tuning),
    )
}
