"""One agent on its own, for deployment: it observes, and exchanges bytes by any transport."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch

from commzoo.comms.arrays import real_array
from commzoo.comms.fusion.knowledge import Knowledge, Messaging
from commzoo.comms.fusion.merge import Inboxes, Merged
from commzoo.comms.fusion.sets import AGE, MAX_TAG, Sets
from commzoo.comms.network.channel import Channel
from commzoo.comms.network.message import receive, send
from commzoo.comms.scheme import Scheme
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError
from commzoo.options import Between, checked

type Array = np.ndarray
type _Delay = Annotated[int, Between(0, MAX_TAG)]
_ONE_MESSAGE = Inboxes(np.array([0, 1]), np.array([0]))


class Node:
    """In each step: `observe`, then for each round `message` once and `receive` what came.

    `identity` numbers the node within its team. `noise` and `drift` describe the sensor, as in
    `Sensor`. All nodes of a team need the same scheme, `memory`, `budget` and `noise`.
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
    ) -> None:
        self.identity = checked("identity", identity, Annotated[int, Between(0)])
        messaging = Messaging(memory=memory, channel=Channel(budget=budget))
        self._knowledge = Knowledge(scheme, messaging, Sensor(scheme.codec.width, noise=noise, drift=drift))
        self._codec = self._knowledge.codec
        self.reset()

    def reset(self) -> None:
        """Forget everything."""
        self._held = Sets.empty(1, self._codec.capacity, self._codec.width)
        self._centre: Array | None = None
        self._sent = 0
        self.dropped = self.clipped = 0
        """Since the last `observe`: the most objects that found no room at once, and values clipped."""

    def observe(self, objects: Any, position: Sequence[float] | None = None) -> None:
        """Begin a step with these readings [n, width]. With a `position`, the nearest have priority."""
        objects, width = real_array("objects", objects), self._codec.width
        if objects.size and (objects.ndim != 2 or objects.shape[1] != width):
            raise UsageError(f"objects must have shape [n, {width}] (the width), not {list(objects.shape)}")
        centre = None if position is None else real_array("the position", position)[None].copy()
        if centre is not None and (centre.shape != (1, min(2, width)) or not np.isfinite(centre).all()):
            raise UsageError(f"a position must be two finite numbers, not {position!r}")
        objects = objects.reshape(1, -1, width)
        sensed, clipped = self._knowledge.sensed(
            objects, np.ones(objects.shape[:2], bool), np.array([self.identity])
        )
        self._centre, self._sent, self.dropped, self.clipped = centre, 0, 0, int(clipped[0])
        self._keep(self._knowledge.begin_step(sensed, self._held, centre))

    @torch.no_grad()
    def message(self) -> bytes:
        """All that the node knows, to be broadcast."""
        self._sent += 1
        return self._knowledge.wire.write(send(self._codec, self._held))

    @torch.no_grad()
    def receive(self, data: bytes, delay: int = 0) -> None:
        """Merge a teammate's message, which took `delay` steps to come. A refused one changes nothing."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise UsageError(f"a message must be bytes, not {type(data).__name__}")
        delay = checked("delay", delay, _Delay)
        heard = receive(self._codec, self._knowledge.wire.read(bytes(data), max(self._sent - 1, 0)), delay)
        self._keep(self._knowledge.add(self._held, heard, _ONE_MESSAGE, self._centre))

    def known(self) -> Array:
        """[n, width]: float32, or float64 if the scheme's data lies too far from zero for that."""
        return self._knowledge.objects(self._held)[0, : self._held.sizes[0]]

    def ages(self) -> Array:
        """int [n]: steps since each of `known` was sensed."""
        return self._held.tags[0, : self._held.sizes[0], AGE].astype(np.int64)

    def _keep(self, merged: Merged) -> None:
        self._held, self.dropped = merged.sets, max(self.dropped, int(merged.dropped[0]))
