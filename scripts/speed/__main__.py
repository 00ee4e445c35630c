"""Time the groups of calls, and rewrite their tables in docs/speed.md."""

import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

from commzoo.errors import unknown
from scripts.pages import rewrite
from scripts.speed import commands, learning, messages, results, worlds
from scripts.speed.timing import table

GROUPS = {
    "tasks": worlds.tasks,
    "adapters": worlds.adapters,
    "mazes": worlds.mazes,
    "codecs": messages.codecs,
    "schemes": messages.schemes,
    "network": messages.network,
    "bases": learning.graphs,
    "teams": learning.teams,
    "playing": results.playing,
    "reports": results.reports,
    "commands": commands.commands,
}


def main(only: tuple[str, ...] = tuple(GROUPS), page: Path = Path("docs/speed.md")) -> None:
    """Time every public call and command.

    Args:
        only: The groups to time.
        page: The page whose tables are rewritten.
    """
    for name in only:
        if name not in GROUPS:
            raise SystemExit(unknown("group", name, GROUPS))
    start = time.perf_counter()
    for name in only:
        with TemporaryDirectory() as scratch, chdir(scratch):
            rows = table(GROUPS[name]())
        rewrite(page, {name: rows})
    print(f"{time.perf_counter() - start:.0f} s in all")


if __name__ == "__main__":
    tyro.cli(main)
