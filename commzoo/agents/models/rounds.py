"""The rounds of the shipped rivals as one kernel, where torch and PyG take some hundred calls."""

from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.talk import Talk
from commzoo.comms.arrays import first_order, to_numpy
from commzoo.comms.kernels.cores import parts_for
from commzoo.comms.kernels.talking import Talked, talk_backwards, talk_forwards
from commzoo.threads import in_parts

type Array = np.ndarray


def attended(talk: Talk, query: nn.Linear | None, read: Tensor, hears: Tensor) -> Tensor:
    """The hidden states after the rounds, where `gather` is attention by `query`, or else the mean.

    Either is a weighted mean of messages, so `speak` and the part of `listen` that reads it become one layer.
    """
    hidden, spoken = talk.embed.out_features, torch.cat([talk.speak.weight, talk.speak.bias[:, None]], dim=1)
    of_own, of_heard = talk.listen.weight.split([hidden, len(spoken)], dim=1)
    parts = [torch.cat([of_own, talk.listen.bias[:, None]], dim=1), of_heard @ spoken]
    if query is not None:
        keys = query.out_features
        parts += [torch.cat([query.weight, query.bias[:, None]], dim=1) / keys**0.5, spoken[:keys]]
    matrix, bias = torch.cat(parts).split([hidden, 1], dim=1)
    weights = torch.cat([each.flatten() for each in (talk.embed.weight, talk.embed.bias, matrix, bias)])
    return _Rounds.apply(weights, read, to_numpy(hears), hidden, torch.is_grad_enabled())


class _Rounds(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, read: Tensor, hears: Array, hidden: int, keep: bool) -> Tensor:
        flat, given, team = to_numpy(weights), to_numpy(read), hears.shape[2]
        (rows, size), out = given.shape, np.empty((len(given), hidden), np.float32)
        cut = (size + 1) * hidden
        embed = flat[:cut], np.array([size, hidden])
        rounds = flat[cut:], np.array([hidden, (len(flat) - cut) // (hidden + 1)])

        def work(first: int, last: int) -> tuple[int, Talked]:
            part = slice(first * team, last * team)
            heard = np.ascontiguousarray(hears[part].swapaxes(0, 1))
            return first, talk_forwards(embed, rounds, given[part], heard, out[part], keep)

        parts = parts_for(rows // team, team * hears.shape[1] * len(flat))
        context.kept, context.team, context.shape = (
            dict(in_parts(work, rows // team, parts)),
            team,
            given.shape,
        )
        return torch.from_numpy(out)

    @staticmethod
    @first_order
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        given, kept, team = to_numpy(gradient), context.kept, context.team
        of_read = np.empty(context.shape, np.float32)

        def work(first: int, last: int) -> Array:
            part = slice(first * team, last * team)
            return talk_backwards(kept[first], given[part], of_read[part])

        of_weights = reduce(np.add, in_parts(work, len(given) // team, len(kept)))
        return torch.from_numpy(of_weights), torch.from_numpy(of_read), None, None, None
