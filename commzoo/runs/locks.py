"""The right to write a folder, which one process has at a time and which ends with that process.

Where the file system has `flock`, the system keeps the lock. Some cluster file systems have none. There
the holder renews a lease, which any machine may take over once the renewals have stopped.
"""

import errno
from collections.abc import Callable
from pathlib import Path
from typing import Self

from filelock import FileLock, SoftFileLease, Timeout

from commzoo.errors import UsageError
from commzoo.storage import LEASE_FILE, LOCK_FILE

LEASE_SECONDS = 60.0  # as long as NFS may show a file's old time
RENEWAL_SECONDS = 1.0
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}


class FolderLock:
    """Takes the lock of `folder`, or raises a UsageError if a living process has it.

    With `wait`, it waits for that process. Without `outlast_lease`, it does not wait to learn whether the
    holder of a lease on another machine is alive.
    """

    def __init__(self, folder: Path, *, wait: bool = False, outlast_lease: bool = True) -> None:
        self.folder = folder
        self._lock: FileLock | SoftFileLease
        try:
            if not self._take_flock(wait):
                self._take_lease(wait, outlast_lease)
        except Timeout:
            raise UsageError(f"another process is writing {folder}; nothing was overwritten") from None

    def _take_flock(self, wait: bool) -> bool:
        # filelock's own fallback is a marker that only the machine that left it can remove.
        self._lock = FileLock(self.folder / LOCK_FILE, thread_local=False, fallback_to_soft=False)
        try:
            self._lock.acquire(blocking=wait)
        except OSError as error:
            if error.errno in _NO_FLOCK:
                return False
            raise
        return True

    def _take_lease(self, wait: bool, outlast_lease: bool) -> None:
        path = self.folder / LEASE_FILE
        self._lock = SoftFileLease(
            path, lease_duration=LEASE_SECONDS, heartbeat_interval=RENEWAL_SECONDS, thread_local=False
        )
        if wait:
            self._lock.acquire()
        else:
            self._lock.acquire(2 * LEASE_SECONDS if outlast_lease else 0, cancel_check=_renewal_of(path))

    def require_held(self) -> None:
        """A process that was suspended for longer than its lease may have lost the folder to another."""
        if isinstance(self._lock, SoftFileLease) and self._lock.compromise:
            raise UsageError(f"the lease on {self.folder} ran out, so another process may be writing it")

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()


def _renewal_of(lease: Path) -> Callable[[], bool]:
    """A test of whether `lease` has been renewed since now, which shows that its holder is alive."""

    def renewed_at() -> int | None:
        try:
            return lease.stat().st_mtime_ns
        except FileNotFoundError:
            return None

    first = renewed_at()
    return lambda: renewed_at() not in (first, None)
