"""Temporary folders for copies of runs. A process that is killed leaves its folder to the next to remove."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from commzoo.errors import UsageError
from commzoo.runs.locks import FolderLock

_PREFIX, _CONTENT = "commzoo-scratch-", "scratch-copy"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    remove_abandoned()
    with (
        TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as top,
        FolderLock(Path(top)),
    ):
        (folder := Path(top, _CONTENT)).mkdir()  # only under the lock, so nobody takes it for abandoned
        yield folder


def remove_abandoned() -> None:
    """Remove the folders whose lock is free: their processes have ended."""
    for top in Path(gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(UsageError, OSError):  # it is in use, or another user's
            if not top.is_symlink() and (top / _CONTENT).is_dir():
                FolderLock(top, outlast_lease=False).release()
                shutil.rmtree(top)
