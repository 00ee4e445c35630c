"""Run whatever of sweeps/ is not yet on disk, then rewrite the tables and pictures of docs/results.md."""

import sys
from pathlib import Path

from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.sweep import sweep
from scripts.pages import rewrite
from scripts.results.pictures import draw_channels
from scripts.results.reports import RESULTS, SWEEPS
from scripts.results.tables import TABLES

PAGE = Path("docs/results.md")

if __name__ == "__main__":
    for seed in 1, 2, 3:
        scheme = RESULTS / "schemes" / str(seed)
        pretrain(data="Forage-v0", codec="pca", seed=seed, out=scheme, resume=scheme)
    for file in SWEEPS:
        if sweep(file)["failed"]:
            sys.exit(f"runs of {file} failed")
    rewrite(PAGE, {name: table() for name, table in TABLES.items()})
    draw_channels(PAGE)
