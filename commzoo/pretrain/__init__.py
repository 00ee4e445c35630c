"""Learning without reward: sources of sets, and the training of codecs and duplicate filters on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from commzoo.pretrain.recipe import Recipe, fit

__all__ = ["Recipe", "fit"]


def __getattr__(name: str) -> Any:
    """Both need torch, which is slow to import, and which the graph bases beside them do without."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("commzoo.pretrain.recipe"), name)
