"""`python stopped_rank.py PORT WORDS...`: a rank of `commzoo train WORDS`, stopped and then resumed.

Rank 1 alone, which does not write, gets SIGTERM in its third update. The resume meets at the second PORT.
"""

import os
import signal
import sys

from commzoo.agents.trainer import Trainer
from commzoo.cli import main

update = Trainer.update


def interrupted(self):
    if os.environ["RANK"] == "1" and self.stages[0].done == 2 * self.stages[0].per_update:
        signal.raise_signal(signal.SIGTERM)
    return update(self)


Trainer.update = interrupted
assert main(["train", *sys.argv[2:], "--out", "run"]) == 128 + signal.SIGTERM
os.environ["MASTER_PORT"] = sys.argv[1]
sys.exit(main(["train", "--resume", "run"]))
