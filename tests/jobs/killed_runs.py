"""`python killed_runs.py OUT OPTIONS_AS_JSON` kills runs at their 1st, 2nd... write, and resumes them.

Every file of a run is synced before it counts, so SIGKILL meets each state that one can leave. The runs
are forks of one process, which saves importing torch for each.
"""

import json
import os
import signal
import sys
from itertools import count
from pathlib import Path

from commzoo.jobs.train import train

out, options = Path(sys.argv[1]), json.loads(sys.argv[2])
train(out=out / "0", **options)


def die_at(last):
    calls = count(1)
    os.fsync = lambda _: next(calls) == last and os.kill(os.getpid(), signal.SIGKILL)


for last in count(1):
    folder = out / str(last)
    if not (child := os.fork()):
        die_at(last)
        train(out=folder, **options)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status != -signal.SIGKILL:
        sys.exit(status)
    train(out=folder, resume=folder, **options)
