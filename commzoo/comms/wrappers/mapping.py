"""The maps of agents that communicate: what each has scanned, and what it rebuilds from messages."""

import numpy as np
from gymnasium import spaces

from commzoo.comms.perception import Perception
from commzoo.envs.maps import PIECE, SURROUNDINGS, MapLayout, Maps
from commzoo.errors import UsageError

type Array = np.ndarray


class Mapper(Maps):
    """Pieces arrive as codes if the scheme has a `perception`, and else as they were sensed."""

    def __init__(self, layout: MapLayout, n_agents: int, perception: Perception | None) -> None:
        if perception and perception.decoder is None:
            raise UsageError("maps are rebuilt from messages, and an encoder of your own has no decoder")
        super().__init__(layout, n_agents)
        self.perception = perception

    @staticmethod
    def own_space(own: spaces.Box) -> spaces.Box:
        """That of the `self` which `update` gives."""
        low, high = np.pad(own.low, (0, SURROUNDINGS)), np.pad(own.high, (0, SURROUNDINGS), constant_values=1)
        return spaces.Box(low, high, dtype=low.dtype.type)

    def update(
        self, agents: Array, fresh: bool, own: Array, objects: Array, heard: Array, ages: Array
    ) -> Array:
        """Draw each agent's scan, and the `objects` [rows, n, width] that it has `heard`, oldest first.

        The maps begin anew if `fresh`. Returns each `self`, followed by its agent's surroundings.
        """
        if fresh:
            self.clear(agents)
        self.add_scans(agents, own)
        rows, slots = (each[np.argsort(ages[heard], kind="stable")[::-1]] for each in heard.nonzero())
        pieces = objects[rows, slots]
        if self.perception and len(pieces):
            cells = self.perception.rebuild(pieces[:, 2:]).reshape(-1, PIECE**2)
            pieces = np.concatenate([pieces[:, :2], cells], axis=1)
        self.add_pieces(agents[rows], pieces)
        return np.concatenate([own, self.surroundings(agents, own)], axis=1)
