"""Files that users keep: JSON with a format version, and safetensors. Loading either runs no code."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from commzoo.errors import UsageError


def write_whole(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves its old content."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_unused(folder: Path) -> None:
    """Refuse a destination that already holds anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists and is not an empty folder; nothing was overwritten")


def as_json(content: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise UsageError(f"{value!r} cannot be saved: use numbers, text, paths, lists and tables")

    return (json.dumps(content, indent=2, default=plain) + "\n").encode()


def write_record(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    write_whole(path, as_json({"format": f"commzoo-{kind}", "version": version, **content}))


def read_record(path: Path, kind: str, version: int, *keys: str) -> dict[str, Any]:
    """What `write_record` wrote, which must hold `keys`."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"{path.parent} holds no {kind}: {path.name} is missing") from None
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}") from error
    if not isinstance(record, dict) or record.get("format") != f"commzoo-{kind}":
        raise UsageError(f"{path} is not a commzoo {kind}")
    if record.get("version") != version:
        found = record.get("version")
        raise UsageError(f"{path} has format version {found!r}, and this commzoo reads {version}: upgrade it")
    for key in keys:
        if key not in record:
            raise UsageError(f"{path} is damaged: it has no {key!r}")
    return record


def checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].cpu().numpy().tobytes())
    return digest.hexdigest()


def save_weights(module: torch.nn.Module, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    write_whole(path, safetensors.torch.save(tensors, {"sha256": checksum(tensors)}))


def load_weights(module: torch.nn.Module, path: Path) -> None:
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            expected = (file.metadata() or {}).get("sha256")
    except FileNotFoundError:
        raise UsageError(f"{path} is missing") from None
    except SafetensorError as error:
        raise UsageError(f"{path} is damaged: {error}") from error
    if checksum(tensors) != expected:
        raise UsageError(f"{path} is damaged: its checksum is wrong")
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        raise UsageError(f"{path} does not fit its settings: {' '.join(str(error).split())}") from error
