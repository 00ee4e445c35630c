"""Reading a user's .npy or .npz file, which never runs code."""

import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError

import numpy as np

from commzoo.errors import UsageError, one_line

type Array = np.ndarray
MAX_NUMBERS = 2**28  # in a file: 1 GiB of float32
_CHANNELS = (1, 3, 4)
# What NumPy's parser of headers, the zip reader and its decompressor raise on damaged bytes.
_UNREADABLE = (
    *(OSError, ValueError, EOFError, SyntaxError, TokenError, MemoryError),
    *(zipfile.BadZipFile, RuntimeError, zlib.error),
)


def holds_arrays(path: Path) -> bool:
    """Whether a file is NumPy's, by its name or else by its first bytes."""
    with suppress(OSError), path.open("rb") as file:  # its reader says why a file cannot be opened
        if path.suffix.lower() != ".xlsx" and file.read(6).startswith((b"\x93NUMPY", b"PK\x03\x04")):
            return True
    return path.suffix.lower() in (".npy", ".npz")


def read_arrays(path: Path) -> dict[str, Array]:
    """By name. That of a .npy is "sets"."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
        if not zipped:
            return {"sets": np.asarray(np.lib.format.open_memmap(path, "r"))}
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 10 * MAX_NUMBERS:
                raise ValueError(f"it holds more than the limit of {MAX_NUMBERS:,} numbers")
            return {name.removesuffix(".npy"): _member(archive, name) for name in archive.namelist()}
    except _UNREADABLE as error:
        objects = "pickle" in str(error) or "Python objects" in str(error)
        cause = "it is not a plain array; pad sets of unequal size with NaN" if objects else one_line(error)
        raise UsageError(f"cannot read {path}: {cause}") from error


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(1):  # the checksum is compared only at the end
            raise ValueError(f"{name} is longer than its header says")
    return array


def read_numbers(path: Path, shapes: str, *ranks: int) -> Array:
    """A file's one array, as finite float32. It must have one of these `ranks`, which `shapes` describes."""
    arrays = read_arrays(path)
    if len(arrays) != 1:
        raise UsageError(f"{path} must hold one array, not: {', '.join(arrays)}")
    (array,) = arrays.values()
    if array.dtype.kind not in "biuf" or array.ndim not in ranks or not array.size:
        raise UsageError(f"{path} must hold numbers of shape {shapes}, not {array.dtype} {list(array.shape)}")
    if array.size > MAX_NUMBERS:
        raise UsageError(f"{path} holds {array.size:,} numbers, and the limit is {MAX_NUMBERS:,}")
    with np.errstate(over="ignore"):
        array = np.array(array, np.float32, order="C")
    if not (finite := np.isfinite(array).reshape(len(array), -1).all(1)).all():
        raise UsageError(
            f"{path}: entry {finite.argmin()} holds NaN, infinity or a value past float32's range"
        )
    return array


def read_pictures(path: Path) -> Array:
    """[n, rows, columns] or [n, rows, columns, channels]. Torch's order, with channels first, is read too."""
    pictures = read_numbers(path, "[n, rows, columns] or [n, rows, columns, channels]", 3, 4)
    if pictures.ndim == 4 and pictures.shape[1] in _CHANNELS and pictures.shape[3] not in _CHANNELS:
        pictures = np.ascontiguousarray(pictures.transpose(0, 2, 3, 1))
    return pictures[..., 0] if pictures.shape[3:] == (1,) else pictures
