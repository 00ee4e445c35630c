"""Nested states, of tensors, arrays and plain values, as one safetensors file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from commzoo import storage
from commzoo.errors import UsageError
from commzoo.runs.folder import CHECKPOINT_VERSION

type State = dict[str, Any]


class Checkpoint(NamedTuple):
    states: Sequence[State]
    """One for each rank."""
    lines: int = 0
    """Lines of metrics that had been logged."""
    seconds: float = 0.0
    """Spent on the updates behind it, in all processes that have had the run."""

    def encode(self) -> bytes:
        """The file's bytes. A tensor with NaN is refused, but an array may hold it: envs mark gaps so."""
        arrays: dict[str, np.ndarray] = {}
        trees = [_flattened(state, str(rank), arrays) for rank, state in enumerate(self.states)]
        content = self._asdict() | {"states": trees}
        return storage.pack("checkpoint", CHECKPOINT_VERSION, arrays, **content)

    @classmethod
    def decode(cls, content: bytes, path: Path) -> Checkpoint:
        """Tensors come back on the CPU, and named tuples as plain ones. `path` is for messages."""
        arrays, record = storage.unpack(content, path, "checkpoint", CHECKPOINT_VERSION)
        return cls([_rebuilt(tree, arrays) for tree in record["states"]], record["lines"], record["seconds"])


def _flattened(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`, whose arrays go into `arrays`. All but plain values become [kind, content]."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        kind = "scalar" if isinstance(value, np.generic) else "array"
        if isinstance(value, torch.Tensor):
            if value.isnan().any():
                raise UsageError(f"{name.partition('/')[2]} holds NaN")
            kind, value = "tensor", value.numpy(force=True)
        if value.dtype.kind not in "biuf":
            raise UsageError(
                f"{name.partition('/')[2]} cannot be kept in a checkpoint: it holds {value.dtype}"
            )
        while name in arrays:  # the keys 1 and "1", or a key with a slash, may spell one name twice
            name += "'"
        arrays[name] = np.asarray(value)
        return [kind, name]
    if isinstance(value, Mapping):  # as pairs, since an optimiser's keys are numbers
        pairs = value.items()
        return [
            "dict",
            [[_flattened(k, name, arrays), _flattened(v, f"{name}/{k}", arrays)] for k, v in pairs],
        ]
    if isinstance(value, list | tuple):
        parts = [_flattened(each, f"{name}/{i}", arrays) for i, each in enumerate(value)]
        return ["list" if isinstance(value, list) else "tuple", parts]
    if value is None or isinstance(value, int | float | str):
        return value
    raise UsageError(
        f"{name.partition('/')[2]} cannot be kept in a checkpoint: it is a {type(value).__name__}"
    )


def _rebuilt(tree: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match tree:
        case ["tensor", name]:
            return torch.tensor(arrays[name])
        case ["array", name]:
            return arrays[name].copy()
        case ["scalar", name]:
            return arrays[name][()]
        case ["dict", pairs]:
            return {_rebuilt(key, arrays): _rebuilt(value, arrays) for key, value in pairs}
        case ["list" | "tuple" as kind, parts]:
            return (list if kind == "list" else tuple)(_rebuilt(each, arrays) for each in parts)
    return tree
