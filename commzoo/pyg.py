"""The parts of PyG that commzoo uses. Importing this takes seconds, so do it only where they are needed.

PyG 2.8 calls `torch.jit.script` while it is imported, and torch 2.16 has none. Once this module is imported,
so is PyG, and `import torch_geometric` works anywhere.
"""

import warnings
from types import SimpleNamespace
from typing import Any, get_type_hints

import torch

__all__ = [
    "VGAE",
    "Aggregation",
    "GCNConv",
    "MessagePassing",
    "SimpleConv",
    "add_remaining_self_loops",
    "softmax",
    "to_dense_batch",
]


def _evaluated_hint(hint: Any, names: dict[str, Any]) -> Any:
    return get_type_hints(SimpleNamespace(__annotations__={"hint": hint}), names)["hint"]


_lent = {} if hasattr(torch.jit, "script") else {"script": lambda code: code}
vars(torch.jit).update(_lent)
try:
    with warnings.catch_warnings(action="ignore"):
        from torch_geometric import inspector
        from torch_geometric.nn import VGAE, GCNConv, MessagePassing, SimpleConv, sequential
        from torch_geometric.nn.aggr import Aggregation
        from torch_geometric.utils import add_remaining_self_loops, softmax, to_dense_batch
finally:
    for _name in _lent:
        delattr(torch.jit, _name)

# PyG's own makes a deprecated call, and so warns each time that a `MessagePassing` layer is built.
inspector.eval_type = sequential.eval_type = _evaluated_hint
