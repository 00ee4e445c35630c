"""The `commzoo` command: flags to jobs, and their results to text."""

import gc
import importlib
import json
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from types import ModuleType
from typing import Any

from commzoo import flags
from commzoo.errors import UsageError, one_line, unknown

# command -> the module in commzoo.jobs, which has a call of its own name and a `Config`
COMMANDS = {
    "demo": ("demo", "Pretrain a code for camera patches, and compare teams that send it or pixels."),
    "list": (
        "catalogue",
        "List the tasks, shipped schemes and teams, codecs, algorithms, readers and bases.",
    ),
    "pretrain": ("pretrain", "Pretrain a communication scheme, without reward, and freeze it."),
    "train": ("train", "Train a team on a frozen scheme."),
    "eval": ("evaluate", "Measure a trained team on worlds that training never saw."),
    "render": ("render", "Animate one episode of a trained or a scripted team."),
    "rpi": ("rpi", "Learn a graph basis for a maze without reward, then a linear policy on it."),
    "sweep": ("sweep", "Train a grid of teams with Ray, on this machine or on a cluster."),
    "report": ("report", "Compare trained teams in one HTML page and a CSV table."),
}


def _as_text(result: Mapping[str, Any], indent: str = "") -> str:
    width, lines = max(map(len, result), default=0), []
    for name, value in result.items():
        if isinstance(value, Mapping):
            lines += [f"{indent}{name}", _as_text(value, indent + "  ")] if value else []
        else:
            lines.append(f"{indent}{name:<{width}}  {format(value, '.4g' * isinstance(value, float))}")
    return "\n".join(lines)


def _job(name: str, own_process: bool) -> ModuleType:
    """Imported only now, because torch is slow to import."""
    if not own_process:
        return importlib.import_module(f"commzoo.jobs.{name}")
    # Libraries make some 300,000 objects that stay. Searching them for garbage, as they come and again at
    # the exit, would take a third of a short command's time.
    gc.disable()
    try:
        return _job(name, own_process=False)
    finally:
        gc.freeze()
        gc.enable()


def _answer(words: Sequence[str], own_process: bool) -> tuple[str, int]:
    """The text to print, and the exit status."""
    if not words or words[0] in ("-h", "--help"):
        commands = {name: about for name, (_, about) in COMMANDS.items()}
        return f"usage: commzoo COMMAND [--help]\n\n{_as_text(commands, '  ')}", 0
    if words[0] == "--version":
        return f"commzoo {version('commzoo')}", 0
    if words[0] not in COMMANDS:
        raise unknown("command", words[0], COMMANDS)
    name, about = COMMANDS[words[0]]
    job = _job(name, own_process)
    options = flags.parse(job.Config, words[1:], f"commzoo {words[0]}", about)
    as_json = options.pop("json", False)
    with redirect_stdout(sys.stderr):  # whatever an env prints is no part of the result
        result = getattr(job, name)(**options)
    if os.environ.get("RANK", "0") != "0" and "WORLD_SIZE" in os.environ:  # under torchrun, rank 0 answers
        return "", 0
    return json.dumps(result) if as_json else _as_text(result), int(bool(result.get("failed")))


def main(words: Sequence[str] | None = None) -> int:
    if "" not in sys.path:
        sys.path.append("")  # so that module:Name finds a file in the current folder
    try:
        text, status = _answer(sys.argv[1:] if words is None else words, own_process=words is None)
        print(text, end="\n" if text else "")
    except (UsageError, OSError) as error:
        print(f"commzoo: {one_line(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print(f"commzoo: {str(stop) or 'interrupted'}", file=sys.stderr)
        return 128 + getattr(stop, "signal", signal.SIGINT)
    return status
