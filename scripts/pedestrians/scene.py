"""The sensors, their radio, and how one node's knowledge is scored against the truth."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import linear_sum_assignment

type Array = np.ndarray
PLACES = np.array([(x, y) for x in (2.5, 7.5, 12.5) for y in (3.5, 10.5)])
RANGE, NOISE, DRIFT = 6.0, 0.1, 0.9  # metres
SENSED, LOST = 0.9, 0.3  # shares of the people in range, and of messages
NEAR = 0.5  # metres: a known object this near to a person may stand for them


class Station(Protocol):
    """What `comms.Node` and the control share."""

    def observe(self, objects: Array, position: Array) -> None: ...
    def message(self) -> bytes: ...
    def receive(self, data: bytes) -> None: ...
    def known(self) -> Array: ...


class Frame(NamedTuple):
    people: Array  # [n, 2]: those in anyone's range
    known: Array  # [m, 2]: by the first node
    bytes_sent: float  # the mean of a node


def nearest_pairs(a: Array, b: Array, within: float) -> tuple[Array, Array]:
    """Rows of `a` and of `b`, one to one: the most pairs `within` that distance, and then the nearest."""
    distance = np.linalg.norm(a[:, None] - b, axis=2)
    i, j = linear_sum_assignment(np.where(distance <= within, distance, 1e6))
    return i[distance[i, j] <= within], j[distance[i, j] <= within]


def watch(frames: Sequence[Array], make: Callable[[int], Station], width: int, seed: int) -> Iterator[Frame]:
    """One round a frame. A `seed` gives every kind of station the same readings and losses."""
    rng, nodes = np.random.default_rng(seed), [make(identity) for identity in range(len(PLACES))]
    for people in frames:
        in_range = np.linalg.norm(PLACES[:, None] - people, axis=2) <= RANGE
        for node, place, near in zip(nodes, PLACES, in_range, strict=True):
            sensed = people[near & (rng.random(len(people)) < SENSED)]
            readings = rng.permutation(sensed + NOISE * rng.standard_normal(sensed.shape))
            node.observe(np.pad(readings, [(0, 0), (0, width - 2)]), place)
        messages = [node.message() for node in nodes]
        for sender, receiver in np.argwhere(rng.random((len(nodes), len(nodes))) >= LOST):
            if sender != receiver:
                nodes[receiver].receive(messages[sender])
        yield Frame(people[in_range.any(0)], nodes[0].known()[:, :2], np.mean([len(m) for m in messages]))


def errors(watched: Sequence[Frame]) -> tuple[float, float]:
    """People who are missed, and ghosts, each as a share of the people."""
    found = sum(len(nearest_pairs(frame.people, frame.known, NEAR)[0]) for frame in watched)
    people, known = sum(len(frame.people) for frame in watched), sum(len(frame.known) for frame in watched)
    return (people - found) / people, (known - found) / people
