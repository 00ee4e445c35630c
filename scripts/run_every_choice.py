"""Briefly run every `--comms`, `--agent`, `--reader`, codec and basis, into the current folder.

It needs nothing but an installed commzoo. Any warning is a failure.
"""

import sys
import warnings
from collections.abc import Iterator

warnings.simplefilter("error")

from commzoo import comms  # noqa: E402
from commzoo.agents.models.readers import READERS  # noqa: E402
from commzoo.cli import main  # noqa: E402
from commzoo.comms.codecs import CODECS  # noqa: E402
from commzoo.jobs.setup.learning import AGENTS  # noqa: E402
from commzoo.jobs.setup.strategies import STRATEGIES  # noqa: E402
from commzoo.pretrain.bases import BASES  # noqa: E402

_TASK_OF_SCHEME = {"find": "Find-v0", "explore": "Explore-v0"}


def commands() -> Iterator[str]:
    teams = {
        "comms": [*comms.shipped(), *STRATEGIES],
        "agent": AGENTS,
        "reader": [name for name in READERS if name != "image"],  # no task gives whole images
    }
    for option, names in teams.items():
        for name in names:
            env = _TASK_OF_SCHEME.get(name, "Forage-v0")
            yield f"train --env {env} --{option} {name} --steps 1 --worlds 2 --out {option}-{name}"
            yield f"eval {option}-{name} --episodes 2 --env-options max_cycles=3"
    for name in CODECS:
        yield f"pretrain --codec {name} --capacity 3 --steps 2 --out codec-{name}"
    for name in BASES:
        yield f"rpi --maze two_room --basis {name} --dim 8"


if __name__ == "__main__":
    for command in commands():
        if main(command.split()):
            sys.exit(f"commzoo {command} failed")
