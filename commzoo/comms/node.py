"""One agent on its own, for deployment: it observes, and exchanges bytes by any transport."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch

from commzoo.comms.arrays import real_array
from commzoo.comms.fusion.knowledge import Knowledge, Messaging
from commzoo.comms.fusion.merge import Inboxes, Merged
from commzoo.comms.fusion.round import Delivery
from commzoo.comms.fusion.sets import AGE, MAX_TAG, Sets
from commzoo.comms.network.channel import Channel
from commzoo.comms.network.senders import Sender, sender_class
from commzoo.comms.scheme import Scheme
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError
from commzoo.options import Between, checked

type Array = np.ndarray
type _Delay = Annotated[int, Between(0, MAX_TAG)]
_ONE_MESSAGE = Inboxes(np.array([0, 1]), np.array([0]))
_ONE_AGENT = np.array([0])


class Node:
    """In each step: `observe`, then for each round `message` once and `receive` what came.

    `identity` numbers the node within its team. `noise` and `drift` describe the sensor, as in
    `Sensor`, and `send` chooses what it says, as in `Messaging`. All nodes of a team need the same
    scheme, `memory`, `budget`, `noise` and `send`.
    """

    def __init__(
        self,
        scheme: Scheme,
        identity: int,
        *,
        memory: int = 0,
        budget: int | None = None,
        noise: Sequence[float] | float | None = None,
        drift: Sequence[float] | float | None = None,
        send: type[Sender] | str = "all",
    ) -> None:
        self.identity = checked("identity", identity, Annotated[int, Between(0)])
        messaging = Messaging(memory=memory, channel=Channel(budget=budget), send=send)
        self._knowledge = Knowledge(scheme, messaging, Sensor(scheme.codec.width, noise=noise, drift=drift))
        self._codec = self._knowledge.codec
        self._round = self._knowledge.round(sender_class(send)(1))
        self.reset()

    def reset(self) -> None:
        """Forget everything."""
        self._known = Sets.empty(1, self._codec.capacity, self._codec.width)
        self._round.sender.reset(_ONE_AGENT)
        self._places: Array | None = None
        self._rounds_spoken = 0
        self.dropped = self.clipped = 0
        """Since the last `observe`: the most objects that found no room at once, and values clipped."""

    def observe(self, objects: Any, position: Sequence[float] | None = None) -> None:
        """Begin a step with these sensed objects [n, width]. With a `position`, the nearest have priority."""
        objects, width = real_array("objects", objects), self._codec.width
        if objects.size and (objects.ndim != 2 or objects.shape[1] != width):
            raise UsageError(f"objects must have shape [n, {width}] (the width), not {list(objects.shape)}")
        places = None if position is None else real_array("the position", position)[None].copy()
        if places is not None and (places.shape != (1, min(2, width)) or not np.isfinite(places).all()):
            raise UsageError(f"a position must be two finite numbers, not {position!r}")
        objects = objects.reshape(1, -1, width)
        sensed, clipped = self._knowledge.sensed(
            objects, np.ones(objects.shape[:2], bool), np.array([self.identity])
        )
        self._places, self._rounds_spoken, self.dropped, self.clipped = places, 0, 0, int(clipped[0])
        self._keep(self._knowledge.begin_step(sensed, self._known, places))

    @torch.no_grad()
    def message(self) -> bytes:
        """What the node says in this round, to be broadcast. It is empty if the sender chooses nothing."""
        messages, lengths = self._round.speak(self._known, self._rounds_spoken, self._places, _ONE_AGENT)
        self._rounds_spoken += 1
        return self._knowledge.wire.write(messages) if lengths[0] else b""

    @torch.no_grad()
    def receive(self, data: bytes, delay: int = 0) -> None:
        """Merge a teammate's message, which took `delay` steps to come. A refused one changes nothing."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise UsageError(f"a message must be bytes, not {type(data).__name__}")
        delay = checked("delay", delay, _Delay)
        if not data and not self._round.sender.always_speaks:
            return
        messages = self._knowledge.wire.read(bytes(data), max(self._rounds_spoken - 1, 0))
        _, merged = self._round.listen(self._known, Delivery(messages, _ONE_MESSAGE, delay), self._places)
        self._keep(merged)

    def known(self) -> Array:
        """[n, width]: float32, or float64 if the scheme's data lies too far from zero for that."""
        return self._knowledge.objects(self._known)[0, : self._known.sizes[0]]

    def ages(self) -> Array:
        """int [n]: steps since each of `known` was sensed."""
        return self._known.tags[0, : self._known.sizes[0], AGE].astype(np.int64)

    def _keep(self, merged: Merged) -> None:
        self._known, self.dropped = merged.sets, max(self.dropped, int(merged.dropped[0]))
