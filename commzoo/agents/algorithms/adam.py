"""AdamW (Loshchilov and Hutter, 2019) on a `flat_gradient`, by torch's own fused call.

The optimisers of `torch.optim` take several times as long over a step of small networks, and the first that
is made imports torch's compiler, which takes seconds.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from commzoo.agents.algorithms.algorithm import unfrozen

_MOMENTS = "exp_avg", "exp_avg_sq"


class Weights(NamedTuple):
    """Some that learn alike. Those that are frozen are left out."""

    tensors: Sequence[Tensor]
    rate: float
    decay: float = 0.0


class Adam:
    def __init__(self, *groups: Weights, eps: float = 1e-5) -> None:
        learning = (group._replace(tensors=unfrozen(group.tensors)) for group in groups)
        self.groups, self.eps = [group for group in learning if group.tensors], eps
        self.weights = [weight for group in self.groups for weight in group.tensors]
        for weight in self.weights:  # the fused call ignores strides, and would mix up a transposed weight
            weight.data = weight.data.contiguous()
        sizes, first = [weight.numel() for weight in self.weights], self.weights[0]
        self.steps = first.new_zeros(())
        self._flat = first.new_zeros(3, sum(sizes))  # the gradient, and its two moments
        shaped = [
            {
                weight: part.view_as(weight)
                for weight, part in zip(self.weights, row.split(sizes), strict=True)
            }
            for row in self._flat
        ]
        self._parts = [[[row[weight] for weight in group.tensors] for row in shaped] for group in self.groups]

    @torch.no_grad()
    def step(self, gradient: Tensor, share: float = 1.0) -> None:
        """At this `share` of the rates."""
        self._flat[0] = gradient
        self.steps += 1
        for (tensors, rate, decay), (gradients, first, second) in zip(self.groups, self._parts, strict=True):
            torch._fused_adamw_(
                list(tensors),
                gradients,
                first,
                second,
                [],
                [self.steps] * len(tensors),
                lr=rate * share,
                beta1=0.9,
                beta2=0.999,
                weight_decay=decay,
                eps=self.eps,
                amsgrad=False,
                maximize=False,
            )

    def state_dict(self) -> dict[str, Any]:
        return {"moments": [{"step": self.steps, **dict(zip(_MOMENTS, self._flat[1:], strict=True))}]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Version 1 has an entry for each tensor, and none before the first step."""
        if stored := state["moments"]:
            self.steps.copy_(stored[0]["step"])
            for name, flat in zip(_MOMENTS, self._flat[1:], strict=True):
                flat.copy_(torch.cat([each[name].flatten() for each in stored]).view_as(flat))
