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

type RunFiles = dict[str, bytes]
"""Contents by path within the run. Written in this order, they leave a sound run wherever writing stops."""

_POLL = 0.25  # seconds


def _writing_order(name: str) -> tuple[int, bool]:
    """Each file follows those that it refers to: weights, their record, the checkpoint, then the result."""
    return {CHECKPOINT: 1, RESULT: 2}.get(name, 0), name.endswith(".json")


def read_files(folder: Path, seen: dict[str, object] | None = None, ongoing: bool = False) -> RunFiles:
    """The files that have changed since the last call with `seen`. W&B's own stay where they are.

    They are read in the reverse of the order of writing, so a run that is under way can resume from them.
    """
    seen = {} if seen is None else seen
    paths = (path for path in folder.rglob("*") if not storage.is_scratch(path) and path.is_file())
    names = [path.relative_to(folder).as_posix() for path in paths]
    names = [name for name in names if not name.startswith(f"{WANDB_FOLDER}/")]
    if ongoing:  # files that came after the listing would be missing from a run that looked whole
        names = [name for name in names if name != RESULT]
    files = {}
    for name in sorted(names, key=_writing_order, reverse=True):
        if seen.get(name) != (stamp := _stamp(folder / name)):
            seen[name], files[name] = stamp, (folder / name).read_bytes()
    return dict(reversed(files.items()))


def _stamp(path: Path) -> object:
    """A value that changes whenever the file does."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def write_files(files: RunFiles, run: Run) -> None:
    for name, content in files.items():
        run.write(name, content)


@contextmanager
def _local_copy(files: RunFiles) -> Iterator[Path]:
    with scratch_folder() as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        yield folder


@contextmanager
def on_every_rank(run: Run | None, names: Collection[str]) -> Iterator[Path]:
    """A folder with these files and folders of rank 0's `run`."""

    def sent() -> bytes | None:
        files = read_files(run.path) if run and ranks.rank_count() > 1 else {}
        wanted = {name: np.frombuffer(files[name], np.uint8) for name in files if name.split("/")[0] in names}
        return safetensors.numpy.save(wanted)

    arrays = safetensors.numpy.load(ranks.answer_of(0, sent))
    received = {name: array.tobytes() for name, array in arrays.items()}
    with nullcontext(run.path) if run else _local_copy(received) as folder:
        yield folder


def work_on_copy(files: RunFiles, work: Callable[[Path], object]) -> Iterator[RunFiles]:
    """Do `work` on a copy of a run. Yields the changed files at each checkpoint, and as it ends or fails."""
    with _local_copy(files) as folder, ThreadPoolExecutor(1) as thread:
        seen = {name: _stamp(folder / name) for name in files}
        future = thread.submit(work, folder)
        while not wait([future], _POLL).done:
            if _stamp(folder / CHECKPOINT) != seen.get(CHECKPOINT):
                yield read_files(folder, seen, ongoing=True)
        yield read_files(folder, seen) if (folder / CHECKPOINT).exists() else {}
        future.result()
