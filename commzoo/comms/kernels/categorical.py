"""Discrete choices from `logits` [rows, choices, alternatives], each in one pass where torch takes many.

`actions` [rows, choices] are the indices of the chosen alternatives, as float32.
"""

import numpy as np

from commzoo.envs.engine.jit import njit

type Array = np.ndarray
FORBIDDEN = -1e9  # the logit of an action that is masked; -inf would make the entropy NaN


@njit(cache=True, nogil=True, error_model="numpy")
def softmax(logits: Array) -> tuple[Array, Array]:
    """The probabilities, and their logarithms."""
    chances, logs = np.empty_like(logits), np.empty_like(logits)
    for i in range(logits.shape[0]):
        for c in range(logits.shape[1]):
            largest, total = logits[i, c, 0], np.float32(0)
            for a in range(1, logits.shape[2]):
                largest = max(largest, logits[i, c, a])
            for a in range(logits.shape[2]):
                chances[i, c, a] = np.exp(logits[i, c, a] - largest)
                total += chances[i, c, a]
            share, log_total = np.float32(1) / total, np.log(total)
            for a in range(logits.shape[2]):
                chances[i, c, a] *= share
                logs[i, c, a] = logits[i, c, a] - largest - log_total
    return chances, logs


@njit(cache=True, nogil=True)
def drawn(chances: Array, draws: Array) -> Array:
    """The `actions` that uniform `draws` [rows, choices] pick."""
    actions = np.empty_like(draws)
    for i in range(chances.shape[0]):
        for c in range(chances.shape[1]):
            total, below, passed = np.float32(0), np.float32(0), 0
            for a in range(chances.shape[2]):
                total += chances[i, c, a]
            # Above 0 and scaled by the total, so that no rounding picks an action that has no chance.
            mark = max(draws[i, c], np.float32(1e-30)) * total
            for a in range(chances.shape[2] - 1):
                below += chances[i, c, a]
                passed += below < mark
            actions[i, c] = passed
    return actions


@njit(cache=True, nogil=True)
def scores(chances: Array, logs: Array, actions: Array) -> tuple[Array, Array]:
    """The log-probability of each row's `actions`, and its entropy."""
    log_probs, entropies = np.zeros(len(logs), np.float32), np.zeros(len(logs), np.float32)
    for i in range(logs.shape[0]):
        for c in range(logs.shape[1]):
            if not 0 <= actions[i, c] < logs.shape[2]:
                raise IndexError("no such action")
            log_probs[i] += logs[i, c, int(actions[i, c])]
            for a in range(logs.shape[2]):
                entropies[i] -= chances[i, c, a] * logs[i, c, a]
    return log_probs, entropies


@njit(cache=True, nogil=True)
def scores_backwards(
    chances: Array, logs: Array, actions: Array, of_log_probs: Array, of_entropies: Array
) -> Array:
    """The gradient of the logits, from those of the two `scores`."""
    gradient = np.empty_like(logs)
    for i in range(logs.shape[0]):
        for c in range(logs.shape[1]):
            entropy = np.float32(0)
            for a in range(logs.shape[2]):
                entropy -= chances[i, c, a] * logs[i, c, a]
            for a in range(logs.shape[2]):
                gradient[i, c, a] = -chances[i, c, a] * (
                    of_log_probs[i] + of_entropies[i] * (logs[i, c, a] + entropy)
                )
            gradient[i, c, int(actions[i, c])] += of_log_probs[i]
    return gradient
