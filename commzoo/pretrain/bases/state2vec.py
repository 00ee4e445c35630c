"""state2vec (Madjiheurem and Toni, 2019)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from commzoo.envs.mazes.samples import Samples
from commzoo.options import Between, Count, Fraction
from commzoo.pretrain.bases.skipgram import SkipGram


@dataclass(frozen=True, kw_only=True)
class State2Vec(SkipGram):
    """state2vec: skip-gram on the sampled walks themselves, with a discounted future as the context.

    The loss of the word j steps on has weight discount^(j - 1). The graph is not used.
    """

    uses_graph = False

    window: Annotated[int, Between(1, 1000)] = 50
    epochs: Count = 5
    discount: Fraction = 0.8
    pairs: bool = False
    """Embed state-action pairs, not states."""

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        (nodes, actions), starts = samples.shape, np.flatnonzero(samples.first)
        weights = self.discount ** np.arange(self.window)
        if self.pairs:
            return self.train(samples.pair, starts, nodes * actions, weights, False).reshape(
                nodes, actions, -1
            )
        # A walk's states are its first and then every one that it reached, a goal included.
        tokens = np.insert(samples.after, starts, samples.state[starts])
        return self.train(tokens, starts + np.arange(len(starts)), nodes, weights, False)
