"""Temporary folders for copies of runs. A process that is killed leaves its folder to the next to remove."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock

_PREFIX, _LOCK, _CONTENT = "commzoo-scratch-", "owner.lock", "scratch-run"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    remove_abandoned()
    with (
        TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as top,
        FileLock(Path(top, _LOCK), thread_local=False),
    ):
        (folder := Path(top, _CONTENT)).mkdir()  # only under the lock, so nobody takes it for abandoned
        yield folder


def remove_abandoned() -> None:
    """The system frees a lock when its process ends, however it ends."""
    for top in Path(gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            if not top.is_symlink() and (top / _CONTENT).is_dir():
                with FileLock(top / _LOCK, timeout=0):
                    pass
                shutil.rmtree(top)
