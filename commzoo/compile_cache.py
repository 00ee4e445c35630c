"""A place for Numba's cache where it finds none, as in a container whose user has no home."""

import atexit
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

_IN_PACKAGE = Path(__file__).parent / "__pycache__"


def _can_write(folder: str | Path) -> bool:
    """Whether files can be made in `folder`, which need not exist yet."""
    folder = Path(folder).absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def ensure_place() -> None:
    """Numba refuses to define a cached function if it can write none of its three places."""
    caches = os.getenv("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111 (pathlib's may raise)
    places = os.getenv("NUMBA_CACHE_DIR"), _IN_PACKAGE, Path(caches, "numba")
    if any(place and _can_write(place) for place in places):
        return
    # A new and private folder, because Numba runs what it finds there.
    os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="commzoo-numba-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()
    logging.getLogger(__name__).warning(
        "commzoo: compiled code cannot be kept, so starts are slow; set NUMBA_CACHE_DIR to a writable folder"
    )
