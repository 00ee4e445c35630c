"""How much more memory this process may take, so that what cannot fit is refused before it is made."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from commzoo.errors import UsageError

if sys.platform != "win32":
    import resource

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
SMALL = 2**24  # bytes that are not worth the time it takes to ask
# The files of a control group's limit and use, and the part of the use that the kernel can take back.
_VERSION_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file"))
_VERSION_2 = ("memory.max", "memory.current", ("inactive_file", "active_file"))
_SAMPLE = 8  # things, which must also have taken `4 * SMALL` bytes, before their mean size is trusted
_LARGEST_REUSED = 31 * 2**20  # glibc adapts to blocks of less than 32 MiB


def free_bytes() -> int:
    """The least that the machine, a container or job (cgroup), or `ulimit` leaves."""
    return min(_free_pages(), _free_addresses())


def fits(size: float) -> bool:
    return size <= SMALL or size <= free_bytes()


def require(size: float, what: str) -> None:
    """Refuse `what`, a plural such as "64 worlds", unless `size` more bytes are free."""
    if not fits(size):
        raise _refusal(what, size, free_bytes())


def expect_blocks(size: int) -> None:
    """Prepare the allocator for steps that each take and give back about `size` bytes.

    glibc hands large freed blocks back to the system, and faults their pages in again at the next step,
    until it has seen a larger one freed. So free one, whose pages are never touched.
    """
    np.empty(min(size, _LARGEST_REUSED), np.uint8)


def while_they_fit(count: int, what: str) -> Iterator[int]:
    """`range(count)` for making things of unknown size: refuses once the first show that all cannot fit."""
    process, before = psutil.Process(), None
    for made in range(count):
        if made > 0:
            now = process.memory_info()
            before = before or now  # the first also paid for imports
            for grown, free in (now.rss - before.rss, _free_pages), (now.vms - before.vms, _free_addresses):
                if grown > 4 * SMALL and (made & (made - 1) == 0 or made < _SAMPLE):
                    each = grown / (made - 1)
                    if each * (count - made if made >= _SAMPLE else 1) > free():
                        raise _refusal(what, each * count, free() + each * made)
        yield made


def _refusal(what: str, size: float, free: float) -> UsageError:
    return UsageError(
        f"{what} need about {size / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free; use fewer"
    )


def _free_pages() -> int:
    return max(min([psutil.virtual_memory().available, *_left_in_cgroups()]), 0)


def _free_addresses() -> int:
    """What `ulimit -v` and `ulimit -d` leave."""
    free = sys.maxsize
    if sys.platform != "win32":
        used = psutil.Process().memory_info()
        for kind, taken in (resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, getattr(used, "data", 0)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                free = min(free, limit - taken)
    return max(free, 0)


def _left_in_cgroups() -> Iterator[int]:
    """For the process's group and each above it, since a scheduler may limit the job and not its steps."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, use, cached = _VERSION_1 if controllers else _VERSION_2
        group = Path(path.lstrip("/"))
        for folder in (CGROUPS / controllers / each for each in (group, *group.parents)):
            with suppress(OSError, ValueError):  # the group is not visible, or its limit is "max"
                left = int((folder / limit).read_text()) - int((folder / use).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield left + sum(int(counts.get(name, 0)) for name in cached)
