"""The gradient of PPO's loss for the usual networks, in one call for each core.

It joins the kernels that those networks run on, as autograd would, but takes a block of rows through all of
them while it is in the cache. That halves the time. Any other actor learns through autograd.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.agents.algorithms.experience import Experience
from commzoo.agents.algorithms.ppo_loss import METRICS, LossSettings, ppo_loss
from commzoo.agents.models.networks import Actor, Critic
from commzoo.agents.models.readers import PlainReader, SetReader
from commzoo.agents.normaliser import has_kernel
from commzoo.comms.arrays import kernels_take, to_numpy
from commzoo.comms.kernels.categorical import FORBIDDEN, scores, scores_backwards, softmax
from commzoo.comms.kernels.cores import parts_for
from commzoo.comms.kernels.layers import (
    Layers,
    Stack,
    copy_rows,
    fill_tiles,
    pass_backwards,
    pass_forwards,
    stack_of,
    taken_sums,
)
from commzoo.comms.kernels.pooling import Pooling, pool_block, starts_of, unpool_block
from commzoo.comms.kernels.products import BLOCK
from commzoo.envs.engine.jit import njit
from commzoo.threads import in_parts

type Array = np.ndarray
_NO_LAYERS = np.zeros(0, np.float32), np.ones(1, np.int64)


class _Rollout(NamedTuple):
    samples: Array
    actions: Array  # [rows, 1]
    allowed: Array  # bool [rows, alternatives], or empty
    states: Array  # [teams, state_size], standardised
    members: int


class KernelGradient:
    """Serves all minibatches of one rollout, whatever the optimiser does to the weights between them."""

    @classmethod
    def of(
        cls, actor: Actor, critic: Critic, weights: Sequence[Tensor], experience: Experience, samples: Array
    ) -> KernelGradient | None:
        """None unless there is one discrete choice, no memory, and a small set reader or none.

        The `weights` that learn must be just those that the kernel knows, in its order.
        """
        reader, inputs = actor.reader, experience.observed.inputs
        usual = type(actor) is Actor and type(critic) is Critic and actor.cell is None and actor.head.single
        if not (usual and actor.mlp.small and critic.mlp.small and actor.dtype is torch.float32):
            return None
        if not kernels_take(experience.features):
            return None
        known = [actor.mlp.weights, *critic.parameters()]
        if type(reader) is SetReader:
            known.insert(0, reader.object_mlp.weights)
            own, objects, mask = inputs
            pooling = reader.object_mlp.pooling(
                own, objects, mask, reader.normaliser, reader.object_normaliser
            )
        elif type(reader).forward is PlainReader.forward and has_kernel(reader.normaliser):
            flat, standard = to_numpy(inputs[0]).astype(float), reader.normaliser.standard(reader.size)
            no_objects = np.zeros((len(flat), 0, 1), np.float32), np.zeros((len(flat), 0), bool)
            pooling = Pooling(*_NO_LAYERS, flat, *no_objects, standard, standard)
        else:
            return None
        if [*map(id, weights)] != [*map(id, known)]:
            return None
        return pooling and cls(pooling, actor, critic, experience, samples)

    def __init__(
        self, pooling: Pooling, actor: Actor, critic: Critic, experience: Experience, samples: Array
    ) -> None:
        mask, self.pooling, self.central = experience.observed.action_mask, pooling, critic.own
        allowed = np.zeros((0, 0), bool) if mask is None else to_numpy(mask)
        actions, states = (
            to_numpy(experience.actions.flatten(0, 2)),
            to_numpy(critic.states(experience.states)),
        )
        self.rollout = _Rollout(samples, actions, allowed, states, experience.chose.shape[2])
        self.actor = to_numpy(actor.mlp.weights), actor.mlp.widths
        self.critic = to_numpy(critic.mlp.weights), critic.mlp.widths

    def __call__(self, minibatch: Array, loss: LossSettings) -> tuple[Tensor, Array]:
        """As a `flat_gradient` by the actor's weights and then the critic's, and the METRICS."""
        critics = self.critic, _NO_LAYERS, _NO_LAYERS
        if self.central is not None:
            (weights, widths), matrix = self.critic, to_numpy(self.central.weight)
            last = len(weights) - widths[2] - 1
            own = (
                np.concatenate([matrix.ravel(), np.zeros(len(matrix), np.float32)]),
                np.array(matrix.shape[::-1]),
            )
            critics = own, (weights[:last], widths[:3]), (weights[last:], widths[2:])

        def work(start: int, stop: int) -> tuple[Array, Array]:
            return _gradient(
                self.pooling, self.actor, critics, self.rollout, minibatch[start:stop].ravel(), loss
            )

        parts = parts_for(len(minibatch), 3 * minibatch[0].size * (len(self.actor[0]) + len(self.critic[0])))
        gradients, metrics = zip(*in_parts(work, len(minibatch), parts), strict=True)
        return torch.from_numpy(reduce(np.add, gradients)), reduce(np.add, metrics)


@njit(cache=True, nogil=True)
def _gradient(
    pooling: Pooling, actor: Layers, critics: Any, rollout: _Rollout, rows: Array, loss: LossSettings
) -> tuple[Array, Array]:
    """A central critic is three stacks: on an agent's features, on the state, and on the sum of both."""
    central, members = len(critics[1][0]) > 0, rollout.members
    block = max(BLOCK // members, 1) * members if central else BLOCK
    objects = block * max(pooling.mask.shape[1], 1)
    reader, policy = (
        stack_of(pooling.weights, pooling.widths, objects, objects),
        stack_of(*actor, block, block),
    )
    of_features = stack_of(*critics[0], block, block)
    of_state, of_both = stack_of(*critics[1], block, block), stack_of(*critics[2], block, block)
    critic = of_both if central else of_features
    reads, size, metrics = len(pooling.weights) > 0, policy.widths[0], np.zeros(len(METRICS))
    features = np.empty((block, size), np.float32)

    for first in range(0, len(rows), block):
        chosen = rows[first : first + block]
        count, starts = len(chosen), starts_of(pooling.mask, chosen)
        pool_block(pooling, reader, chosen, starts, features)
        for stack in policy, of_features:
            fill_tiles(features[:count], stack.values[0])
            pass_forwards(stack, 0, count)
        if central:
            _join(of_features, of_state, of_both, rollout, chosen)

        samples, actions, logits, values = _outputs(policy, critic, rollout, chosen)
        chances, logs = softmax(logits)
        log_probs, entropies = scores(chances, logs, actions)
        gradient = ppo_loss(samples, log_probs, entropies, values, loss, metrics)
        of_logits = scores_backwards(chances, logs, actions, gradient[0], gradient[1])
        _mask(rollout.allowed, chosen, of_logits, 0.0)  # it is 0 already, unless all actions are forbidden
        fill_tiles(of_logits.reshape(count, -1), policy.gradients[-1])
        fill_tiles(gradient[2].reshape(count, 1), critic.gradients[-1])

        if central:
            _part(of_features, of_state, of_both, members, count)
        for stack in policy, of_features:
            pass_backwards(stack, 0, count, reads)
        if reads:
            _add(policy.gradients[0], of_features.gradients[0], features[:count])
            unpool_block(reader, starts, features, pooling.own.shape[1])

    own = taken_sums(of_features)
    own = own[: len(own) - central * of_features.widths[-1]]  # a central critic has no bias there
    parts = taken_sums(reader), taken_sums(policy), taken_sums(of_state), taken_sums(of_both), own
    return np.concatenate(parts), metrics


@njit(cache=True, nogil=True)
def _outputs(
    policy: Stack, critic: Stack, rollout: _Rollout, chosen: Array
) -> tuple[Array, Array, Array, Array]:
    """The samples, actions, masked logits and values of the `chosen` rows."""
    count, alternatives = len(chosen), policy.widths[-1]
    samples, actions = np.empty(count, rollout.samples.dtype), np.empty((count, 1), np.float32)
    logits, values = np.empty((count, 1, alternatives), np.float32), np.empty(count, np.float32)
    copy_rows(policy.values[-1], logits.reshape(count, alternatives), count, alternatives)
    for i, row in enumerate(chosen):
        samples[i], actions[i, 0], values[i] = (
            rollout.samples[row],
            rollout.actions[row, 0],
            critic.values[-1, i, 0],
        )
    _mask(rollout.allowed, chosen, logits, FORBIDDEN)
    return samples, actions, logits, values


@njit(cache=True, nogil=True)
def _mask(allowed: Array, chosen: Array, out: Array, value: float) -> None:
    """Puts `value` into `out` [chosen, 1, alternatives] for each action that is forbidden."""
    for i, row in enumerate(chosen):
        for a in range(allowed.shape[1]):
            if not allowed[row, a]:
                out[i, 0, a] = value


@njit(cache=True, nogil=True)
def _add(first: Array, second: Array, out: Array) -> None:
    for i in range(len(out)):
        for c in range(out.shape[1]):
            out[i, c] = first[i, c] + second[i, c]


@njit(cache=True, nogil=True)
def _join(of_features: Stack, of_state: Stack, of_both: Stack, rollout: _Rollout, chosen: Array) -> None:
    """The rest of a central critic's forward pass, for whole teams."""
    members = rollout.members
    teams = len(chosen) // members
    for team in range(teams):
        fill_tiles(rollout.states[chosen[team * members] // members :][:1], of_state.values[0, team:])
    pass_forwards(of_state, 0, teams)
    hidden = np.empty((len(chosen), of_both.widths[0]), np.float32)
    for i in range(len(chosen)):
        own, shared, joined = of_features.values[-1, i], of_state.values[-1, i // members], hidden[i]
        for c in range(len(joined)):
            joined[c] = np.maximum(own[c] + shared[c], np.float32(0))
    fill_tiles(hidden, of_both.values[0])
    pass_forwards(of_both, 0, len(chosen))


@njit(cache=True, nogil=True)
def _part(of_features: Stack, of_state: Stack, of_both: Stack, members: int, count: int) -> None:
    """The backward pass of `_join`."""
    pass_backwards(of_both, 0, count, True)
    own = np.empty((count, of_both.widths[0]), np.float32)
    shared = np.zeros((count // members, own.shape[1]), np.float32)
    for i in range(count):
        given, hidden, mine, ours = (
            of_both.gradients[0, i],
            of_both.values[0, i],
            own[i],
            shared[i // members],
        )
        for c in range(len(mine)):
            mine[c] = given[c] * (hidden[c] > 0)
            ours[c] += mine[c]
    fill_tiles(own, of_features.gradients[-1])
    fill_tiles(shared, of_state.gradients[-1])
    pass_backwards(of_state, 0, len(shared), False)
