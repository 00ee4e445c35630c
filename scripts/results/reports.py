"""What `commzoo report` says of the sweeps, by the names that their files give to the cases."""

import csv
from functools import cache
from pathlib import Path
from typing import Any

from commzoo.jobs.report import report
from commzoo.runs.report.comparison import ALL_TASKS

RESULTS, SWEEPS = Path("runs/results"), sorted(Path("sweeps").glob("*.toml"))
TASKS = {"forage": "Forage", "track": "Track", "maze_search": "MazeSearch", "rescue": "Rescue"}
LOSSES, BUDGETS = (0.0, 0.3, 0.6, 0.9), (9, 11, 14, 22, 38)
# name -> its runs below RESULTS, and the settings to evaluate them against
REPORTS: dict[str, tuple[list[str], dict[str, Any]]] = {
    **{file.stem: ([file.stem], {}) for file in SWEEPS},
    **{f"budgets-{team}": ([f"budgets/*team={team}_*"], {}) for team in ("raw", "pretrained")},
    "loss": (["teams/*team=frozen,*"], {"channel.loss": LOSSES[1:]}),
    "bytes": (
        ["teams/task=forage,team=frozen,*", "teams/task=forage,team=raw,*"],
        {"channel.budget": BUDGETS},
    ),
    "messages": (
        ["teams/task=forage,team=frozen,*", "teams/*team=attention,*", "forage/team=commnet,*"],
        {"messages": ["shuffle"]},
    ),
}

type Line = dict[str, str]


def folders(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in RESULTS.glob(pattern))


@cache
def lines(name: str) -> list[Line]:
    """The report's CSV. Its page stays beside it, in RESULTS/reports."""
    (patterns, against), page = REPORTS[name], RESULTS / "reports" / f"{name}.html"
    allow = ["scripts.results.muted_mpe:speaker_listener"]
    ignore = ["comms"] if name == "budgets-pretrained" else []  # each seed has its own scheme
    result = report(*folders(*patterns), out=page, against=against, allow=allow, ignore=ignore, animations=0)
    if "left_out" in result:
        raise SystemExit(f"the report {name} left out {result['left_out']}")
    with Path(result["table"]).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def line(name: str, *cell: str, against: str = "") -> Line:
    """The one line of a report whose runs' folders are named by all of `cell`, such as `team=raw`."""
    (found,) = (
        each
        for each in lines(name)
        if each["task"] != ALL_TASKS
        and each["against"] == against
        and {*cell} <= {*Path(each["run_names"].split(" | ")[0]).name.split(",")}
    )
    return found


def score(found: Line) -> float:
    return float(found["score_iqm"])


def scripted_score(found: Line) -> float:
    return float(found["scripted_return"]) - float(found["random_return"])


def under_loss(task: str) -> list[Line]:
    return [line("loss", f"task={task}", against=f"channel.loss={loss}" if loss else "") for loss in LOSSES]


def under_budget(team: str) -> list[Line]:
    """At each of BUDGETS, and then with none."""
    changes = [*(f"channel.budget={budget}" for budget in BUDGETS), ""]
    return [line("bytes", f"team={team}", against=change) for change in changes]
