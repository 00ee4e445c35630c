"""Scores and trained models on disk, so that an interrupted run resumes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from commzoo import storage
from scripts.kept import kept


@dataclass(frozen=True)
class Store:
    folder: Path
    seconds: float
    """CPU seconds for each gradient-trained model. Each budget has a folder of its own."""

    def result(self, name: str, compute: Callable[[], Any]) -> Any:
        return kept(self._path(name, ".json"), compute)

    def trained[M: nn.Module](self, name: str, model: M, train: Callable[[M], Any]) -> tuple[M, Any]:
        """`model`, frozen, with the weights that `train` gave it, and what `train` returned."""
        weights = self._path(name, ".safetensors")

        def compute() -> Any:
            notes = train(model)
            storage.save_weights(model, weights)
            return notes

        notes = self.result(name, compute)
        storage.load_weights(model, weights)
        return model.requires_grad_(False).eval(), notes

    def _path(self, name: str, suffix: str) -> Path:
        folder = self.folder / f"{self.seconds:g}-seconds"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / (name + suffix)
