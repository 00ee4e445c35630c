"""Train whatever is not yet on disk, then rewrite the tables of docs/team-results.md."""

from contextlib import suppress
from pathlib import Path

import torch
import tyro
from filelock import Timeout

from scripts.pages import rewrite
from scripts.team_results.arms import Arms
from scripts.team_results.tables import TABLES


def main(
    only: tuple[str, ...] = tuple(name for name in TABLES if name != "weights"),
    results: Path = Path("runs/teams"),
    page: Path = Path("docs/team-results.md"),
) -> None:
    """Compare teams. Start this once for each core: the processes share out the work.

    Args:
        only: The tables to make.
        results: Where the runs are kept. Delete it to start again.
        page: The page whose tables are rewritten.
    """
    torch.set_num_threads(1)
    for name in only:
        for row in TABLES[name][1]:
            with suppress(Timeout):
                row(Arms(results, patience=0))
    arms = Arms(results)
    rewrite(page, {name: [TABLES[name][0], *(row(arms) for row in TABLES[name][1])] for name in only})


if __name__ == "__main__":
    tyro.cli(main)
