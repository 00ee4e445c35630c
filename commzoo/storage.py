"""Files that users keep: JSON and safetensors, each with a format version. Loading either runs no code."""

import errno
import hashlib
import io
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from commzoo.errors import UsageError, one_line

if TYPE_CHECKING:  # a process that only follows a run does without torch
    import torch

LOCK_FILE, LEASE_FILE = ".lock", ".lease"
_WEIGHTS_VERSION = 1
_MAX_HEADER = 10**8  # safetensors' own limit
_WINDOWS_IN_USE = (5, 32)  # access denied, and sharing violation
_READER_WAITS = (0.01, 0.1, 0.5, 2.0, 5.0)  # seconds


def write_whole(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves its old content."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
        _sync_folder(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses to replace a file that is open, so a reader is given time to finish."""
    for seconds in _READER_WAITS:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _WINDOWS_IN_USE:
                raise
        time.sleep(seconds)
    source.replace(target)


def _sync_folder(folder: Path) -> None:
    """Put a folder's names on the disk, or a power cut could keep a later file and lose an earlier one."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folders, and a folder may allow writing alone
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF):  # it has no such call
            raise
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Make `folder` and any parents that are missing, so that they outlast a power cut."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing:
        _sync_folder(each.parent)


def is_scratch(path: Path) -> bool:
    """Whether this is a lock or a half-written file, which a killed process leaves behind."""
    return path.name in (LOCK_FILE, LEASE_FILE) or path.match(".*.partial") or path.match(f"{LEASE_FILE}.*")


def require_unused(folder: Path) -> None:
    """Refuse a destination that already holds anything."""
    if folder.exists() and not (folder.is_dir() and all(map(is_scratch, folder.iterdir()))):
        raise UsageError(f"{folder} already exists and is not an empty folder; nothing was overwritten")


def as_json(content: Mapping[str, Any], indent: int | None = 2) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise UsageError(f"{value!r} cannot be saved: use numbers, text, paths, lists and tables")

    return (json.dumps(content, indent=indent, default=plain) + "\n").encode()


def write_record(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    write_whole(path, as_json({"format": f"commzoo-{kind}", "version": version, **content}))


def read_record(path: Path, kind: str, version: int, *keys: str) -> dict[str, Any]:
    """What `write_record` wrote, which must hold `keys`."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        raise UsageError(f"{path.parent} holds no {kind}: {path.name} is missing") from None
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}") from error
    return _checked(record, path, kind, version, *keys)


def _checked(record: Any, path: Path, kind: str, version: int, *keys: str) -> dict[str, Any]:
    if not isinstance(record, dict) or record.get("format") != f"commzoo-{kind}":
        raise UsageError(f"{path} is not a commzoo {kind}")
    if record.get("version") not in range(1, version + 1):
        found = record.get("version")
        raise UsageError(f"{path} has format version {found!r}, and this commzoo reads {version}: upgrade it")
    for key in keys:
        if key not in record:
            raise UsageError(f"{path} is damaged: it has no {key!r}")
    return record


def _digest(arrays: Mapping[str, np.ndarray], start: bytes = b"") -> str:
    digest = hashlib.sha256(start)
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


def _seal(arrays: Mapping[str, np.ndarray], record: Mapping[str, Any]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    return _digest(arrays, json.dumps([record, layout], sort_keys=True).encode())


def pack(kind: str, version: int, arrays: Mapping[str, np.ndarray], **content: Any) -> bytes:
    """A safetensors file whose header holds a record, with a checksum of that and of the arrays."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    record = {"format": f"commzoo-{kind}", "version": version, **content}
    # One entry, because safetensors writes several in a random order, and equal runs should give equal files.
    metadata = {"commzoo": json.dumps(record | {"sha256": _seal(arrays, record)})}
    return safetensors.numpy.save(dict(arrays), metadata)


def header(file: BinaryIO, path: Path, kind: str, version: int) -> dict[str, Any]:
    """The record that `pack` wrote, read without the arrays and so not yet compared with its checksum."""
    try:
        size = min(int.from_bytes(file.read(8), "little"), _MAX_HEADER)
        metadata = json.loads(file.read(size)).get("__metadata__", {})
        if kind == "weights" and set(metadata) == {"sha256"}:  # as in the shipped schemes
            return metadata
        record = json.loads(metadata.get("commzoo", "null"))
    except (ValueError, AttributeError, TypeError) as error:
        raise UsageError(f"{path} is damaged: its header cannot be read") from error
    return _checked(record, path, kind, version, "sha256")


def unpack(
    content: bytes, path: Path, kind: str, version: int
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the record that `pack` wrote. `path` names the file in messages."""
    record = header(io.BytesIO(content), path, kind, version)
    try:
        arrays = safetensors.numpy.load(content)
    except (SafetensorError, KeyError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error
    expected = record.pop("sha256")
    if expected != (_seal(arrays, record) if record else _digest(arrays)):
        raise UsageError(f"{path} is damaged: its checksum is wrong")
    return arrays, record


def _as_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    return _digest(_as_arrays(tensors))


def save_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    write_whole(path, pack("weights", _WEIGHTS_VERSION, arrays))


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        return unpack(path.read_bytes(), path, "weights", _WEIGHTS_VERSION)[0]
    except FileNotFoundError:
        raise UsageError(f"{path} is missing") from None


def save_weights(module: torch.nn.Module, path: Path) -> None:
    save_arrays(_as_arrays(module.state_dict()), path)


def load_weights(module: torch.nn.Module, path: Path) -> None:
    import torch

    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in load_arrays(path).items()})
    except RuntimeError as error:
        raise UsageError(f"{path} does not fit its settings: {one_line(error)}") from error
