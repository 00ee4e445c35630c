"""A batch for policies that make their own messages: it gives them the links, and counts their bytes."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network.wire import HEADER_BYTES
from commzoo.comms.scheme import Scheme
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError

type Array = np.ndarray


def message_size(scheme: Scheme, messaging: Messaging) -> int:
    """How many floats take the bytes of one of `scheme`'s messages."""
    budget = messaging.channel.packet
    size = scheme.codec.latent if budget is None else min(scheme.codec.latent, (budget - HEADER_BYTES) // 4)
    if size < 2:
        raise UsageError(f"learned messages need a budget of at least {HEADER_BYTES + 8} bytes, not {budget}")
    return size


class MessagePassingWorlds(FusedWorlds):
    """Agents observe what they sense and remember, and whom each `hears`: bool [rounds, agents]."""

    def __init__(self, inner: Worlds, scheme: Scheme, messaging: Messaging) -> None:
        if messaging.channel.delay or messaging.channel.noise or messaging.channel.precision:
            raise UsageError("messages that are learned from reward take no precision, delay or noise")
        if messaging.coder == "short":
            raise UsageError("messages that are learned from reward take no coder but `plain`")
        super().__init__(
            inner,
            scheme,
            replace(messaging, rounds=0, channel=replace(messaging.channel, budget=None, radio=None)),
        )
        self.rounds, self.size = messaging.n_rounds, message_size(scheme, messaging)
        assert isinstance(self.observation_space, spaces.Dict)
        self.observation_space["hears"] = spaces.Box(0, 1, (self.rounds, self.n_agents), np.bool_)
        self.claim_memory(4 * self.rounds * self.n_agents**2, 64)

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[dict, dict[str, Array]]:
        obs, info = super()._observe(view, worlds, fresh)
        rows, links = self._among(view, worlds)
        hears = np.zeros((len(rows), self.rounds, self.n_agents), bool)
        lengths = np.full(len(rows), HEADER_BYTES + 4 * self.size)
        places = self._radios(view, worlds)
        for number in range(self.rounds):
            sender, receiver = self.network.surviving(rows, rows[links], lengths, places)
            hears[np.searchsorted(rows, receiver), number, sender % self.n_agents] = True
        present = 1 if view.present is None else view.present[worlds]
        info["bytes_sent"] += self.rounds * (HEADER_BYTES + 4 * self.size) * present
        return obs | {"hears": hears.reshape(len(worlds), self.n_agents, *hears.shape[1:])}, info
