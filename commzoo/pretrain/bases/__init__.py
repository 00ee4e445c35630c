"""Bases for an env's states, learned from samples without their rewards.

A new basis is one file and one line in `BASES`.
"""

import pkgutil
from typing import Any

from commzoo.envs.mazes.samples import Samples
from commzoo.errors import unknown
from commzoo.options import imported
from commzoo.pretrain.bases.basis import Basis, load
from commzoo.pretrain.bases.method import Method
from commzoo.pretrain.bases.sampling import sample

__all__ = ["BASES", "Basis", "Method", "Samples", "fit", "load", "method_class", "sample"]

BASES = {
    "geodesic": "commzoo.pretrain.bases.geodesic:Geodesic",
    "pvf": "commzoo.pretrain.bases.pvf:ProtoValues",
    "node2vec": "commzoo.pretrain.bases.node2vec:Node2Vec",
    "struc2vec": "commzoo.pretrain.bases.struc2vec:Struc2Vec",
    "graphwave": "commzoo.pretrain.bases.graphwave:GraphWave",
    "vgae": "commzoo.pretrain.bases.vgae:Vgae",
    "state2vec": "commzoo.pretrain.bases.state2vec:State2Vec",
    "one-hot": "commzoo.pretrain.bases.controls:OneHot",
    "random": "commzoo.pretrain.bases.controls:Gaussian",
}


def method_class(name: str) -> type[Method]:
    """The method that a name in `BASES`, or a user's `module:Name`, stands for."""
    if name in BASES:
        return pkgutil.resolve_name(BASES[name])
    if ":" not in name:
        raise unknown("basis", name, BASES)
    return imported(name, Method)  # type: ignore[type-abstract]


def fit(name: str, samples: Samples, **options: Any) -> Basis:
    """The basis that the named method, with these options, makes of `samples`."""
    return method_class(name).of(options).fit(samples)
