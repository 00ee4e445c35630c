"""Observations as flat vectors: `self`, then the latent of what the agent knows."""

from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.comms.codecs import Codec
from commzoo.comms.frame import OwnLatents
from commzoo.comms.kernels.ranking import within
from commzoo.comms.wrappers.observing import BOUND, ObservationWrapper
from commzoo.envs.worlds import View, Worlds

type Array = np.ndarray
_BOUNDS = np.array([[-BOUND], [BOUND]], np.float32)


def latent_space(own: Any, codec: Codec) -> spaces.Box:
    bound = np.full(codec.latent, BOUND)
    low, high = np.r_[own.low, -bound].astype(np.float32), np.r_[own.high, bound].astype(np.float32)
    return spaces.Box(low, high)


def latent_observations(encoder: OwnLatents, own: Array, objects: Array, mask: Array) -> Array:
    """float32 [rows, s + latent]: `self`, then what the agent knows, encoded in its own frame."""
    flat = encoder(own, objects, mask)
    if not within(flat, _BOUNDS):
        flat[:, own.shape[1] :] = flat[:, own.shape[1] :].clip(-BOUND, BOUND)
    return flat


class LatentWorlds(ObservationWrapper):
    """Each observation of `inner` as one flat vector, for a stock MLP."""

    def __init__(self, inner: Worlds, codec: Codec) -> None:
        super().__init__(inner)
        self.codec, self._encoder = codec, OwnLatents(codec, self.sensor.frame)
        self.observation_space = latent_space(self.own_space, codec)
        self.claim_observations()

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[Array, dict[str, Array]]:
        own, objects, mask = (self._rows(view.obs[key], worlds) for key in ("self", "objects", "mask"))
        flat = latent_observations(self._encoder, own, objects, mask)
        return flat.reshape(len(worlds), self.n_agents, -1), {}
