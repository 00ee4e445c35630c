"""Ship the first seed's frozen team of each task: `python scripts/ship_teams.py [NAME...]`.

`commzoo sweep sweeps/teams.toml` and `scripts/find_results.py` train them.
"""

import shutil
import sys
from pathlib import Path

from commzoo import storage
from commzoo.jobs.setup.kept_evaluations import evaluation
from commzoo.jobs.setup.shipped_teams import SHIPPED
from commzoo.runs.folder import CHECKPOINT, FORMAT_VERSION, METRICS, RECORD, RESULT, Run
from commzoo.runs.job import INCIDENTAL

LEFT_OUT = shutil.ignore_patterns(".*", "*.gif", "evaluations", CHECKPOINT, METRICS, RESULT)
RUNS = {
    name: f"teams/task={name.replace('-', '_')},team=frozen,seed=1"
    for name in ("forage", "track", "maze-search", "rescue")
} | {"find": "find/pretrained-1"}
RUNS["explore"] = "explore"  # commzoo train --env Explore-v0 --coder short --out runs/results/explore

if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        run = Run(Path("runs/results", RUNS[name]))
        print(name, evaluation(run)["mean_return"])
        shutil.rmtree(SHIPPED / name, ignore_errors=True)
        shutil.copytree(run.path, SHIPPED / name, ignore=LEFT_OUT)
        config = {option: value for option, value in run.config.items() if option not in INCIDENTAL}
        storage.write_record(SHIPPED / name / RECORD, "run", FORMAT_VERSION, run.record | {"config": config})
