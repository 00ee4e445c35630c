"""Each command in a new process, as a user runs it."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from commzoo.cli import COMMANDS
from scripts.speed.results import evaluated_runs
from scripts.speed.timing import Case, Work, doing

_BRIEF = "--train steps=7 worlds=3 env_options.max_cycles=7"
# command -> its words for a size, the sizes, and what they count. One that is not here is timed on --help.
_USES = {
    "list": (lambda n: "", (1,), ""),
    "demo": (lambda n: f"--steps {n} --out demo", (16_000,), "`--steps 16000`"),
    "pretrain": (lambda n: f"--steps {n} --out scheme-{n}", (3, 173), "steps"),
    "train": (lambda n: f"--steps {n} --worlds 61 --out run-{n}", (7808, 179_584), "agent-steps"),
    "eval": (lambda n: f"forage --episodes {n}", (3, 311), "episodes"),
    "render": (lambda n: f"forage --env-options max_cycles={n}", (3, 131), "steps"),
    "rpi": (lambda n: f"--maze two_room --walks {n}", (53, 5303), "walks"),
    "sweep": (lambda n: f"{_BRIEF} --grid 'seed={[*range(n)]}' --out sweep-{n}", (1, 3), "runs"),
    "report": (lambda n: f"{evaluated_runs(n)} --animations 1", (3, 101), "runs"),
}


def _run(words: str) -> None:
    command = [sys.executable, "-m", "commzoo", *shlex.split(words)]
    settings = os.environ | {"RAY_TMPDIR": str(Path.cwd())}
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"commzoo {words}\n{done.stdout}{done.stderr}")


def _using(name: str, size: int) -> Work:
    return doing(size, _run, f"{name} {_USES[name][0](size)}")


def _helping(words: str) -> Case:
    return Case(f"`commzoo {words}`", (1,), "", "", lambda size: doing(size, _run, words), warm=False)


def commands() -> Iterator[Case]:
    yield _helping("--help")
    for name in COMMANDS:
        yield _helping(f"{name} --help")
        if name in _USES:
            _, sizes, of = _USES[name]
            yield Case(
                f"`commzoo {name}`", sizes, of, of.removesuffix("s"), partial(_using, name), warm=False
            )
