"""Run whatever is not yet on disk, then rewrite the tables and pictures of docs/graph-results.md."""

from pathlib import Path

import torch
import tyro

from commzoo.errors import UsageError
from scripts.graph_paper.pictures import PICTURES
from scripts.graph_paper.results import Results
from scripts.graph_paper.tables import TABLES
from scripts.pages import rewrite, save_picture


def main(
    seeds: int = 20, results: Path = Path("runs/graph-paper"), page: Path = Path("docs/graph-results.md")
) -> None:
    """Reproduce the experiments on graph bases.

    Args:
        seeds: How many seeds to report, from 0. Tuning uses seeds from 100.
        results: Where each finished seed is kept. Delete it to start again.
        page: The page whose tables are rewritten. Pictures go into `pictures/` beside it.
    """
    if not 2 <= seeds <= 100:
        raise UsageError(f"seeds must be from 2 to 100, not {seeds}")
    if not page.is_file():
        raise UsageError(f"{page} is missing; run this from the repository's root")
    torch.set_num_threads(1)  # the graphs are too small to share
    found = Results(results, seeds)
    rewrite(page, {name: table(found) for name, table in TABLES.items()})
    for picture in PICTURES:
        save_picture(picture(found), page, f"graph-{picture.__name__}")


if __name__ == "__main__":
    tyro.cli(main)
