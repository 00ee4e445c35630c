"""Skip-gram with negative sampling (Mikolov and others, 2013), for node2vec, struc2vec and state2vec."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from commzoo.comms.kernels.simd import prefetch
from commzoo.envs.engine.jit import njit
from commzoo.envs.rng import integer, random, streams
from commzoo.errors import UsageError
from commzoo.options import Between, Count, Fraction
from commzoo.pretrain.bases.method import Method

MAX_TOKENS = 25_000_000
_STEEPEST: float = 20.0  # keeps exp finite
_NOISE_SLOTS = 16  # for each word, on average, in the table that negatives are drawn from


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _descend_pair(word: np.ndarray, context: np.ndarray, label: float, rate: float) -> None:
    """One gradient step on the logistic loss of a pair."""
    dot = np.float32(0)
    for k in range(len(word)):
        dot += word[k] * context[k]
    step = np.float32(rate * (label - 1 / (1 + math.exp(min(-float(dot), _STEEPEST)))))
    for k in range(len(word)):
        word[k], context[k] = word[k] + step * context[k], context[k] + step * word[k]


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def _epoch(
    words: np.ndarray,
    contexts: np.ndarray,
    tokens: np.ndarray,
    spans: np.ndarray,
    weights: np.ndarray,
    backwards: bool,
    noise: np.ndarray,
    negatives: int,
    sharing: int,
    rates: np.ndarray,
    rng: np.ndarray,
) -> None:
    drawn = np.empty(negatives * 2 * len(weights), np.int64)
    for walk in range(len(spans)):
        (start, stop), rate = spans[walk], rates[walk]
        for at in range(start, stop):
            draw, reach = random(rng), 0
            while reach < len(weights) and draw < weights[reach]:
                reach += 1
            low, high = max(start, at - reach * backwards), min(stop, at + reach + 1)
            word, pairs = words[tokens[at]], high - low - 1
            groups = (pairs + sharing - 1) // sharing
            # Negatives lie anywhere in memory, and on a large graph waiting for each is most of the work.
            for k in range(negatives * groups):
                drawn[k] = noise[integer(rng, len(noise))]
            for k in range(negatives * groups):
                for c in range(0, contexts.shape[1], 16):
                    prefetch(contexts, (drawn[k], c))
            for other in range(low, high):
                if other != at:
                    _descend_pair(word, contexts[tokens[other]], 1.0, rate)
            for k in range(negatives * groups):
                _descend_pair(word, contexts[drawn[k]], 0.0, rate * pairs / groups)


@dataclass(frozen=True, kw_only=True)
class SkipGram(Method):
    """Base of the methods that embed a word by the words that share walks with it."""

    window: Annotated[int, Between(1, 1000)] = 10
    negatives: Annotated[int, Between(1, 100)] = 5
    sharing: Annotated[int, Between(1, 10)] = 10
    """Up to this many pairs share their negatives, each of which then counts that many times.

    1 is word2vec. More gives the same expected gradient sooner, but rougher vectors.
    """
    epochs: Count = 1
    learning_rate: Fraction = 0.025
    """Falls to zero over the epochs."""

    def train(
        self, tokens: np.ndarray, starts: np.ndarray, size: int, weights: np.ndarray, backwards: bool
    ) -> np.ndarray:
        """Vectors [size, dim] for the words of `tokens`, in which a walk begins at each of `starts`.

        A word j steps on, or with `backwards` also j steps back, is a context with chance `weights[j - 1]`.
        That weights its loss, and never reaches into another walk. `weights` must not rise.
        """
        rng, counts = np.random.default_rng(self.seed), np.bincount(tokens, minlength=size)
        share = counts**0.75
        noise = np.repeat(np.arange(size), np.ceil(_NOISE_SLOTS * size * share / share.sum()).astype(int))
        words = (rng.random((size, self.dim), np.float32) - 0.5) / self.dim
        contexts, state = np.zeros_like(words), streams(self.seed, 1, purpose=1)[0]
        spans, tokens = np.c_[starts, np.r_[starts[1:], len(tokens)]], tokens.astype(np.int32, copy=False)
        draws = noise, self.negatives, self.sharing
        for epoch in range(self.epochs):
            rates = self.learning_rate * (1 - (epoch + np.arange(len(spans)) / len(spans)) / self.epochs)
            order = rng.permutation(spans)
            _epoch(words, contexts, tokens, order, weights, backwards, *draws, rates, state)
        if not np.isfinite(words).all():
            raise UsageError(f"training diverged at learning_rate {self.learning_rate}; lower it")
        return words * (counts > 0)[:, None]


@dataclass(frozen=True, kw_only=True)
class WalkGram(SkipGram):
    """Base of the methods that make their own walks on the graph."""

    walks: Count = 10
    """From each state."""
    length: Annotated[int, Between(2)] = 100

    def check(self, states: int, actions: int) -> None:
        super().check(states, actions)
        if states * self.walks * self.length > MAX_TOKENS:
            raise UsageError(
                f"{self.walks:,} walks of {self.length:,} from each of {states:,} states "
                f"exceed the limit of {MAX_TOKENS:,} steps; lower the basis's walks or length"
            )

    def from_paths(self, paths: np.ndarray, nodes: int) -> np.ndarray:
        """Train on `paths` [walks, length] with word2vec's window, whose weights fall in a line."""
        starts, weights = np.arange(0, paths.size, self.length), 1 - np.arange(self.window) / self.window
        return self.train(paths.ravel(), starts, nodes, weights, backwards=True)
