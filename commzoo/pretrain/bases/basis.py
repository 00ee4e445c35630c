"""A frozen basis: its vectors, its files, and the observations that it gives an env."""

import os
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from scipy import sparse

from commzoo import storage
from commzoo.envs.mazes.samples import Samples
from commzoo.errors import UsageError
from commzoo.paths import user_path
from commzoo.pretrain.bases.sampling import discrete_spaces

FORMAT_VERSION = 1
MAX_NUMBERS = 40_000_000
RECORD, VECTORS = "basis.json", "basis.safetensors"


@dataclass(frozen=True, eq=False)
class Basis:
    """A fixed feature vector for each state of an env, on which a learner fits linear weights."""

    vectors: np.ndarray
    """Read-only [states, dim], or [states, actions, dim] where each action has a vector of its own."""
    card: dict[str, Any] = field(default_factory=dict)
    """How it was made."""

    def __post_init__(self) -> None:
        vectors = np.array(self.vectors, np.float64, order="C")
        if vectors.ndim not in (2, 3) or not vectors.size:
            raise UsageError(f"a basis is [states, dim] or [states, actions, dim], not {list(vectors.shape)}")
        if not np.isfinite(vectors).all():
            raise UsageError("the basis holds numbers that are not finite")
        vectors.flags.writeable = False
        object.__setattr__(self, "vectors", vectors)

    def looking_ahead(self, samples: Samples) -> Basis:
        """A vector for each action: the mean vector of the states that it led to in `samples`.

        A learner then needs `dim` weights in all, not `dim` an action, and need not learn what actions do.
        An action that was never tried is taken to change nothing.
        """
        if self.vectors.ndim == 3:
            raise UsageError("lookahead needs a basis of states, and this one has a vector for each action")
        (states, actions), counts = samples.shape, samples.counts.ravel()
        pair, untried = samples.pair, np.flatnonzero(counts == 0)
        rows, columns = np.r_[pair, untried], np.r_[samples.after, untried // actions]
        shares = 1 / np.maximum(counts, 1)[rows]
        onward = sparse.csr_array((shares, (rows, columns)), shape=(states * actions, states))
        return Basis((onward @ self.vectors).reshape(states, actions, -1), self.card | {"lookahead": True})

    def wrap(self, env: gymnasium.Env) -> gymnasium.Env:
        """`env`, with each state's vector as its observation, flat and float32, for any learner."""
        states, _ = discrete_spaces(env)
        if states.n != len(self.vectors):
            raise UsageError(f"the basis is for {len(self.vectors):,} states, and the env has {states.n:,}")
        table = self.vectors.reshape(len(self.vectors), -1).astype(np.float32)
        bound = float(np.abs(table).max()) or 1.0
        space = gymnasium.spaces.Box(-bound, bound, table.shape[1:])
        return gymnasium.wrappers.TransformObservation(env, lambda s: table[s - states.start].copy(), space)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write two files in `folder`, which must not hold a basis already."""
        path = user_path(folder)
        if (path / RECORD).exists() or (path / VECTORS).exists() or path.is_file():
            storage.require_unused(path)
        storage.make_folder(path)
        storage.save_arrays({"vectors": self.vectors}, path / VECTORS)
        content = {"shape": self.vectors.shape, "card": self.card}
        storage.write_record(path / RECORD, "basis", FORMAT_VERSION, content)


def load(folder: str | os.PathLike[str]) -> Basis:
    """The basis that `Basis.save`, or `commzoo rpi --out`, wrote."""
    path = user_path(folder)
    record = storage.read_record(path / RECORD, "basis", FORMAT_VERSION, "shape", "card")
    try:
        shape, card = [int(size) for size in record["shape"]], dict(record["card"])
    except TypeError, ValueError:
        raise UsageError(f"{path / RECORD} is damaged: its shape or its card is not one") from None
    vectors = storage.load_arrays(path / VECTORS).get("vectors")
    if vectors is None or list(vectors.shape) != shape:
        raise UsageError(f"{path / VECTORS} does not fit its settings: it has no vectors of shape {shape}")
    return Basis(vectors, card)
