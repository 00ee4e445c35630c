"""Observations as flat vectors: `self`, then the latent of what the agent knows."""

from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.comms.codecs import Codec
from commzoo.comms.frame import own_latents
from commzoo.comms.wrappers.observing import BOUND, ObservationWrapper
from commzoo.envs.worlds import View, Worlds

type Array = np.ndarray


def latent_space(own: Any, codec: Codec) -> spaces.Box:
    bound = np.full(codec.latent, BOUND)
    low, high = np.r_[own.low, -bound].astype(np.float32), np.r_[own.high, bound].astype(np.float32)
    return spaces.Box(low, high)


def latent_observations(codec: Codec, frame: Any, own: Array, objects: Array, mask: Array) -> Array:
    """float32 [rows, s + latent]: `self`, then what the agent knows, encoded in its own frame."""
    latents = own_latents(codec, frame, own, objects, mask).clip(-BOUND, BOUND)
    return np.concatenate([own, latents], axis=1, dtype=np.float32)


class LatentWorlds(ObservationWrapper):
    """Each observation of `inner` as one flat vector, for a stock MLP."""

    def __init__(self, inner: Worlds, codec: Codec) -> None:
        super().__init__(inner)
        self.codec = codec
        self.observation_space = latent_space(self.own_space, codec)
        self.claim_observations()

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[Array, dict[str, Array]]:
        own, objects, mask = (self._rows(view.obs[key], worlds) for key in ("self", "objects", "mask"))
        flat = latent_observations(self.codec, self.sensor.frame, own, objects, mask)
        return flat.reshape(len(worlds), self.n_agents, -1), {}
