"""The checks behind docs/experiments.md: `python scripts/check_runs.py kills|gaps|memory|ranks`."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import tyro

from commzoo import storage
from commzoo.runs.folder import CHECKPOINT, CHECKPOINT_VERSION, METRICS, Run

TRAIN = [sys.executable, "-m", "commzoo", "train"]
# Everything that has a state: a GRU, remembered objects, messages in flight, and noisy sensors.
STATEFUL = (
    "--worlds 4 --recurrent --memory 3 --channel.loss 0.2 --channel.delay 1 "
    "--env-options n_agents=4 max_cycles=25 noise=0.02"
)
CHEAP = "--rounds 1 --ppo.epochs 1 --hidden 16 --ppo.minibatch 4096 --env-options n_objects=4"
_UPDATE = 16 * 4 * 4  # agent-steps, with STATEFUL


def _lines(folder: Path) -> int:
    return (folder / METRICS).read_bytes().count(b"\n") if (folder / METRICS).exists() else 0


def _stamp(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def outcome(folder: Path) -> dict[str, object]:
    """All that a run ends with, but for the time that it took."""
    path = folder / CHECKPOINT
    arrays, record = storage.unpack(path.read_bytes(), path, "checkpoint", CHECKPOINT_VERSION)
    files = {name: (folder / name).read_bytes() for name in (METRICS, "policy.safetensors")}
    return files | {"state": [record["states"], {name: array.tobytes() for name, array in arrays.items()}]}


def _kill_once(command: list[str], folder: Path, aim: str, rng: random.Random) -> str:
    """Start the run, or resume it, and kill it. Returns where the kill did land."""
    partial = folder / f".{CHECKPOINT}.partial"
    stale, target = _stamp(partial), _lines(folder) + rng.randint(1, 4)
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def until(happened: Callable[[], bool], pause: float = 0.002) -> None:
        while not happened() and process.poll() is None:
            time.sleep(pause)

    if aim == "start":
        until(folder.exists, 0.0002)
    else:
        until(lambda: _lines(folder) >= target)
    if aim == "save":
        until(lambda: _stamp(partial) not in (None, stale), 0.00005)
    elif aim == "anywhere":
        time.sleep(rng.uniform(0, 0.1))
    process.kill()
    if process.wait() != -signal.SIGKILL:
        raise SystemExit(f"the run ended by itself, with status {process.returncode}")
    if _stamp(partial) not in (None, stale):
        return "during a save"
    return "between saves" if (folder / CHECKPOINT).exists() else "before the first checkpoint"


def kills(count: int = 20, seed: int = 0, options: str = STATEFUL, updates: int = 300) -> None:
    """Kill one run `count` times with SIGKILL, and compare its end with that of an unbroken run."""
    rng, words = random.Random(seed), [*TRAIN, *shlex.split(options), "--steps", str(updates * _UPDATE)]
    with TemporaryDirectory() as scratch:
        whole, broken = Path(scratch, "whole"), Path(scratch, "broken")
        subprocess.run([*words, "--out", str(whole)], check=True, capture_output=True)
        command = [*words, "--out", str(broken), "--resume", str(broken), "--checkpoint-seconds", "0.05"]
        aims = ["start", *(("save", "anywhere", "anywhere")[n % 3] for n in range(count - 1))]
        landed = Counter(_kill_once(command, broken, aim, rng) for aim in aims)
        subprocess.run([*TRAIN, "--resume", str(broken)], check=True, capture_output=True)
        expected, found = outcome(whole), outcome(broken)
    if different := [name for name in expected if expected[name] != found[name]]:
        raise SystemExit(f"after kills {dict(landed)}, these differ: {different}")
    print(f"policy, metrics and final state are bit-identical after kills: {dict(landed)}")


def gaps(saves: int = 4) -> None:
    """Seconds between checkpoints with all defaults: the work that a kill can lose."""
    for job in ("train", "pretrain"):
        with TemporaryDirectory() as folder:
            command, stamps = [*TRAIN[:-1], job, "--out", folder], set[int]()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while len(stamps) < saves and process.poll() is None:
                stamps.update(filter(None, [_stamp(Path(folder, CHECKPOINT))]))
                time.sleep(0.2)
            process.kill()
            process.wait()
            print(job, [round((later - earlier) / 1e9, 2) for earlier, later in pairwise(sorted(stamps))])


def memory(steps: int = 30_000_000, options: str = CHEAP) -> None:
    """Resident memory at each tenth of a long run."""
    with TemporaryDirectory() as folder:
        command = [*TRAIN, *shlex.split(options), "--steps", str(steps), "--out", folder]
        process, tenth = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 1
        while process.poll() is None:
            size, count = process.memory_info().rss, _lines(Path(folder))
            done = Run(folder).metrics(count - 1)[0]["steps"] if count else 0
            if size and done >= steps * min(tenth / 10, 0.98) and tenth <= 10:
                print(f"{done:>12,} agent-steps  {size / 2**20:.1f} MiB", flush=True)
                tenth += 1
            time.sleep(0.5)
        if process.returncode:
            raise SystemExit(f"the run ended with status {process.returncode}")


def ranks(steps: int = 600_000, options: str = "--worlds 32") -> None:
    """Train with two ranks on loopback, compare their weights, and evaluate the team."""
    launch = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port 29517"
    with TemporaryDirectory() as folder:
        words = [*TRAIN[1:], *shlex.split(options), "--steps", str(steps), "--out", folder]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        subprocess.run([sys.executable, *launch.split(), *words], check=True, env=environment)
        path = Path(folder, CHECKPOINT)
        arrays, _ = storage.unpack(path.read_bytes(), path, "checkpoint", CHECKPOINT_VERSION)
        names = [name[1:] for name in arrays if name[0] == "0" and "generator" not in name]
        equal = sum(arrays[f"0{name}"].tobytes() == arrays[f"1{name}"].tobytes() for name in names)
        print(f"{equal} of {len(names)} tensors of weights, normalisers and optimisers are equal")
        if equal < len(names):
            raise SystemExit("the ranks have drifted apart")
        result = subprocess.run([*TRAIN[:-1], "eval", folder, "--json"], check=True, capture_output=True)
        print({name: value for name, value in json.loads(result.stdout).items() if "return" in name})


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"kills": kills, "gaps": gaps, "memory": memory, "ranks": ranks})
