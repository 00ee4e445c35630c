"""A policy's memory. On the CPU, a kernel runs whole sequences, where torch takes a dozen calls a step."""

from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.models.mlp import WIDEST
from commzoo.comms.arrays import first_order, kernels_take, to_numpy
from commzoo.comms.kernels.cores import parts_for
from commzoo.comms.kernels.recurrence import Played, recur_backwards, recur_forwards
from commzoo.threads import in_parts

type Array = np.ndarray


class GRU(nn.GRUCell):
    def sequences(self, inputs: Tensor, memory: Tensor, fresh: Tensor) -> Tensor:
        """[rows, input_size + hidden_size]: each row's input, then its new memory.

        The rows of `inputs` and bool `fresh` are consecutive steps of `len(memory)` agents, one step after
        another. Memory starts from 0 where `fresh`.
        """
        agents = memory.shape[0]
        fits = inputs.shape == (len(fresh), self.input_size) and memory.shape[1] == self.hidden_size
        plain = inputs.dtype is memory.dtype is torch.float32 and not memory.requires_grad
        small = max(self.input_size, self.hidden_size) <= WIDEST
        if fits and plain and small and agents and len(fresh) % agents == 0 and kernels_take(inputs):
            layers = self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh
            weights = torch.cat([each.flatten() for each in layers])
            if torch.is_grad_enabled():
                return _Recurrence.apply(weights, inputs, memory, fresh)
            return torch.from_numpy(_played(weights, inputs, memory, fresh, keep=False)[0])
        memories = []
        for now, starts in zip(inputs.split(agents), fresh.split(agents), strict=True):
            memory = self(now, memory.masked_fill(starts[:, None], 0))
            memories.append(memory)
        return torch.cat([inputs, torch.cat(memories)], dim=1)


def _played(*given: Tensor, keep: bool) -> tuple[Array, dict[int, Played]]:
    """The result, and what each thread kept for the backward pass, by its first agent."""
    weights, inputs, memory, fresh = map(to_numpy, given)
    (rows, size), (agents, hidden) = inputs.shape, memory.shape
    cut, out = 3 * hidden * (size + 1), np.empty((rows, size + hidden), np.float32)
    layers = (weights[:cut], np.array([size, 3 * hidden])), (weights[cut:], np.array([hidden, 3 * hidden]))

    def work(first: int, last: int) -> tuple[int, Played]:
        return first, recur_forwards(*layers, inputs, memory, fresh, first, last, out, keep)

    return out, dict(in_parts(work, agents, parts_for(agents, rows // agents * len(weights))))


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, inputs: Tensor, memory: Tensor, fresh: Tensor) -> Tensor:
        out, context.kept = _played(weights, inputs, memory, fresh, keep=True)
        context.shape, context.agents = inputs.shape, len(memory)
        return torch.from_numpy(out)

    @staticmethod
    @first_order
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        given, kept, of_inputs = to_numpy(gradient), context.kept, np.empty(context.shape, np.float32)

        def work(first: int, last: int) -> Array:
            return recur_backwards(kept[first], given, first, last, of_inputs)

        of_weights = reduce(np.add, in_parts(work, context.agents, len(kept)))
        return torch.from_numpy(of_weights), torch.from_numpy(of_inputs), None, None
