"""Attention along links: sum_j softmax_j(query . signature_j) message_j, over the senders j that one hears.

A signature is the first numbers of a message, as many as a query has. With none, this is the mean.
"""

import numpy as np

from commzoo.envs.engine.jit import njit

type Array = np.ndarray


@njit(inline="always")
def _dot(a: Array, b: Array) -> float:
    total = np.float32(0)
    for c in range(len(a)):
        total += a[c] * b[c]
    return total


@njit(inline="always")
def _add(times: float, a: Array, out: Array) -> None:
    for c in range(len(a)):
        out[c] += times * a[c]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def attend(queries: Array, messages: Array, links: Array) -> tuple[Array, Array]:
    """What each row gathers, and the weight of each link. `links` [2, n] are senders and receivers."""
    if links.size and not 0 <= links.min() <= links.max() < len(messages):
        raise IndexError("a link names no row")
    (senders, receivers), weights = links, np.empty(links.shape[1], np.float32)
    largest, totals = np.full(len(messages), -np.inf, np.float32), np.zeros(len(messages), np.float32)
    for k in range(len(weights)):
        weights[k] = _dot(queries[receivers[k]], messages[senders[k]])
        largest[receivers[k]] = max(largest[receivers[k]], weights[k])
    for k in range(len(weights)):
        weights[k] = np.exp(weights[k] - largest[receivers[k]])
        totals[receivers[k]] += weights[k]
    gathered = np.zeros_like(messages)
    for k in range(len(weights)):
        weights[k] /= totals[receivers[k]]
        _add(weights[k], messages[senders[k]], gathered[receivers[k]])
    return gathered, weights


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def attend_backwards(
    queries: Array, messages: Array, links: Array, gathered: Array, weights: Array, gradient: Array
) -> tuple[Array, Array]:
    """The gradients of `queries` and `messages`, from that of what was `gathered`."""
    of_queries, of_messages, size = np.zeros_like(queries), np.zeros_like(messages), queries.shape[1]
    for k in range(len(weights)):
        sender, receiver = links[0, k], links[1, k]
        given = gradient[receiver]
        _add(weights[k], given, of_messages[sender])
        if size:
            of_score = weights[k] * (_dot(given, messages[sender]) - _dot(given, gathered[receiver]))
            _add(of_score, messages[sender, :size], of_queries[receiver])
            _add(of_score, queries[receiver], of_messages[sender])
    return of_queries, of_messages
