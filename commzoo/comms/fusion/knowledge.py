"""The rules by which an agent comes to know objects, shared by the batch's network and a lone node."""

import warnings
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from commzoo.comms.fusion.merge import Inboxes, Merged, Tolerance, merge
from commzoo.comms.fusion.round import Round
from commzoo.comms.fusion.sets import AGE, HOPS, MAX_TAG, SENDER, SENSOR_BITS, SENSORS, Sets, raised
from commzoo.comms.kernels.ranking import within
from commzoo.comms.network.channel import Channel
from commzoo.comms.network.senders import Sender, check_sender
from commzoo.comms.network.wire import Wire
from commzoo.comms.scheme import Rounds, Scheme
from commzoo.envs.sensor import Sensor, columns
from commzoo.errors import UsageError
from commzoo.options import Between, Options

type Array = np.ndarray


@dataclass(frozen=True, kw_only=True)
class Messaging(Options):
    """How a team uses its scheme."""

    rounds: Rounds = 3
    """Rounds of messages in each step."""
    memory: Annotated[int, Between(0, MAX_TAG - 1)] = 0
    """Steps for which an object is remembered after anyone last sensed it."""
    channel: Channel = Channel()  # noqa: RUF009 (frozen)
    send: type[Sender] | str = "all"
    """What agents say: a name in `SENDERS`, or your own `Sender`, as a class or as module:Name."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sender(self.send)


class Knowledge:
    """A team's coder and merge, and how each step begins, worked out from its scheme, options and sensor.

    It holds no sets: each method takes them and returns new ones. It works on the CPU.
    """

    def __init__(self, scheme: Scheme, messaging: Messaging, sensor: Sensor) -> None:
        scheme = scheme.on_cpu()
        self.codec, self.memory, channel = scheme.codec, messaging.memory, messaging.channel
        if sensor.width != self.codec.width:
            raise UsageError(
                f"the scheme takes objects of width {self.codec.width}, not {sensor.width}; "
                "pretrain.fit(env) makes a scheme that fits"
            )
        aging, self.signed = bool(self.memory or channel.delay), sensor.signed
        if aging and sensor.drift is None and not self.signed:
            raise UsageError(
                "with memory or delay, a moving object would be taken for many: give the most that each "
                "column changes in a step (0 if none) as the env's `object_drift`, or a node's `drift`"
            )
        noise = columns(
            "noise", scheme.card.get("noise", 0) if sensor.noise is None else sensor.noise, sensor.width
        )
        self.noisy = bool(noise.any())
        self.wire = Wire(
            scheme, channel.budget, [AGE, HOPS] * aging + [SENSORS] * self.noisy + [SENDER] * self.signed
        )
        if self.signed:  # the sender's index arrives exactly, and alone says which copies are one
            self.tolerance = Tolerance.of(np.r_[0.5, np.full(sensor.width - 1, np.inf)])
        else:
            drift = columns("drift", 0 if sensor.drift is None else sensor.drift, sensor.width)
            self.tolerance = scheme.tolerance(noise, self.wire.error(channel.noise), drift)
        self.units, self._warned = self.codec.units(), False

    def sensed(self, objects: Array, mask: Array, identities: Array) -> tuple[Sets, Array]:
        """Sensed objects [rows, n, width] as sets, and how many values [rows] were clipped to the range."""
        sets = Sets.untagged(self.units.local(objects), np.zeros(len(mask), np.int64)).where(mask)
        if self.noisy:
            sets.tags[..., SENSORS] = (1 << identities % SENSOR_BITS)[:, None]
        if self.signed:
            sets.tags[..., SENDER] = identities[:, None]
        values = sets.objects
        if within(values, self.units.bounds):
            return sets, np.zeros(len(mask), np.int64)
        if np.isnan(values).any():
            raise UsageError("an observed object holds NaN")
        low, high = self.units.bounds
        outside = ((values < low) | (values > high)) & sets.mask[..., None]
        if outside.any() and not self._warned:
            self._warned = True
            warnings.warn(
                "values beyond the scheme's range are clipped, and counted in `clipped`; "
                "a scheme that is pretrained on such data has the range for them",
                stacklevel=2,
            )
        np.copyto(values, values.clip(low, high), where=outside)
        return sets, outside.sum((1, 2))

    def objects(self, sets: Sets) -> Array:
        """A copy of the objects in `sets`, in the user's coordinates."""
        return self.units.restored(sets.objects, sets.mask)

    def begin_step(self, sensed: Sets, before: Sets, places: Array | None) -> Merged:
        """What agents sense now, with what they still remember of the knowledge from the step `before`."""
        rows = len(sensed.sizes)
        if not self.memory:
            return self.merge(sensed, sensed, Inboxes(np.zeros(rows + 1, np.int64), np.arange(0)), places)
        kept = before.where(before.mask & (before.tags[..., AGE] < self.memory))
        older = kept._replace(tags=raised(kept.tags, AGE, 1))
        return self.merge(sensed, older, Inboxes(np.arange(rows + 1), np.arange(rows)), places)

    def merge(self, known: Sets, heard: Sets, mail: Inboxes, places: Array | None) -> Merged:
        """The merge by this team's rules. `places` [rows, 2] is in the user's coordinates."""
        places = None if places is None else self.units.local(places)
        if self.signed:
            for sets in (known, heard):
                sets.objects[..., 0] = sets.tags[..., SENDER] * sets.mask
        return merge(known, heard, mail, places, tolerance=self.tolerance, capacity=self.codec.capacity)

    def round(self, sender: Sender | None = None) -> Round:
        return Round(self.wire, self.merge, sender)
