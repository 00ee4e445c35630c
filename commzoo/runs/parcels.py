"""A run's files as bytes, to pass between machines that share no disk."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import safetensors.numpy

from commzoo import ranks, storage
from commzoo.runs.folder import CHECKPOINT, RESULT, WANDB_FOLDER, Run
from commzoo.runs.scratch import scratch_folder

type Parcel = dict[str, bytes]
"""By path within the run, in an order in which they can be written with a crash at any point."""

_POLL = 0.25  # seconds


def _place(name: str) -> tuple[int, bool]:
    """A record vouches for its weights, a checkpoint for the metrics, and the result for everything."""
    return {CHECKPOINT: 1, RESULT: 2}.get(name, 0), name.endswith(".json")


def packed(folder: Path, seen: dict[str, object] | None = None, ongoing: bool = False) -> Parcel:
    """The files that have changed since the last call with `seen`. W&B's own stay where they are.

    They are read in the reverse of the order of writing, so a run that is under way gives a sound parcel.
    """
    seen = {} if seen is None else seen
    paths = (path for path in folder.rglob("*") if not storage.is_scratch(path) and path.is_file())
    names = [path.relative_to(folder).as_posix() for path in paths]
    names = [name for name in names if not name.startswith(f"{WANDB_FOLDER}/")]
    if ongoing:  # files that came after the listing would be missing from a run that looked whole
        names = [name for name in names if name != RESULT]
    parcel = {}
    for name in sorted(names, key=_place, reverse=True):
        if seen.get(name) != (stamp := _stamp(folder / name)):
            seen[name], parcel[name] = stamp, (folder / name).read_bytes()
    return dict(reversed(parcel.items()))


def _stamp(path: Path) -> object:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def deliver(parcel: Parcel, run: Run) -> None:
    for name, content in parcel.items():
        run.write(name, content)


@contextmanager
def _unpacked(parcel: Parcel) -> Iterator[Path]:
    with scratch_folder() as folder:
        for name, content in parcel.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        yield folder


@contextmanager
def on_every_rank(run: Run | None, names: Collection[str]) -> Iterator[Path]:
    """A folder with these files and folders of rank 0's `run`."""

    def sent() -> bytes | None:
        parcel = packed(run.path) if run and ranks.rank_count() > 1 else {}
        wanted = {
            name: np.frombuffer(parcel[name], np.uint8) for name in parcel if name.split("/")[0] in names
        }
        return safetensors.numpy.save(wanted)

    files = safetensors.numpy.load(ranks.answer_of(0, sent))
    with nullcontext(run.path) if run else _unpacked({k: v.tobytes() for k, v in files.items()}) as folder:
        yield folder


def worked_on(parcel: Parcel, work: Callable[[Path], object]) -> Iterator[Parcel]:
    """Do `work` on a copy of a run. Yields its changes at each checkpoint, and at the end, even a bad one."""
    with _unpacked(parcel) as folder, ThreadPoolExecutor(1) as thread:
        seen = {name: _stamp(folder / name) for name in parcel}
        future = thread.submit(work, folder)
        while not wait([future], _POLL).done:
            if _stamp(folder / CHECKPOINT) != seen.get(CHECKPOINT):
                yield packed(folder, seen, ongoing=True)
        yield packed(folder, seen) if (folder / CHECKPOINT).exists() else {}
        future.result()
