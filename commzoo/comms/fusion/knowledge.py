"""The rules by which an agent comes to know objects, shared by the batch's network and a lone node."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from commzoo.comms.fusion.linking import link, motion_of
from commzoo.comms.fusion.merge import UNTRACED, Inboxes, Merged, merge
from commzoo.comms.fusion.motion import Motion
from commzoo.comms.fusion.recording import play_task
from commzoo.comms.fusion.round import Round
from commzoo.comms.fusion.sets import AGE, HOPS, SENDER, SENSORS, Sets, gather_sensed, sign
from commzoo.comms.fusion.tolerance import Tolerance
from commzoo.comms.fusion.watching import FIRST_DRIFT, Watcher
from commzoo.comms.kernels.following import DOUBT, predicted
from commzoo.comms.learning import adapted
from commzoo.comms.network.grid_wire import GridWire, sends_plain_values
from commzoo.comms.network.latent_wire import LatentWire, whole_length
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.network.resolution import Resolution, resolutions
from commzoo.comms.network.sender import Outlook, SendAll, Sender
from commzoo.comms.network.senders import sender_class
from commzoo.comms.network.short_wire import ShortWire
from commzoo.comms.network.wire import Wire
from commzoo.comms.scheme import Scheme
from commzoo.envs.sensor import Sensor, columns
from commzoo.errors import UsageError

type Array = np.ndarray
_PLAYERS, _PLAYED_FRAMES = 128, 800  # for a task whose motion nobody states
_LONGEST_MEMORY = 32  # that a sender brings: an object that has gone unseen stays so long


class Knowledge:
    """A team's coder and merge, and how each step begins, worked out from its scheme, options and sensor.

    It holds no sets: each method takes them and returns new ones. It works on the CPU. `late` says that
    messages may come late, whatever the channel is. Where nothing tells how objects move, `watcher` is set:
    show it what is sensed, and call `learn`.
    """

    def __init__(self, scheme: Scheme, messaging: Messaging, sensor: Sensor, late: bool = False) -> None:
        scheme = scheme.on_cpu()
        self.codec, self._memory, channel = scheme.codec, messaging.steps_remembered, messaging.channel
        scheme.require_width(sensor.width)
        selective = messaging.short or sender_class(messaging.send) is not SendAll
        self.scheme = scheme = adapted(scheme, sensor) if selective else scheme
        """The one that the team uses. A node that is given it sends the same bytes."""
        self.units, self.signed, self._warned = self.codec.units(), sensor.signed, False
        self.noise = columns("noise", scheme.noise if sensor.noise is None else sensor.noise, sensor.width)
        self.noisy, aging = bool(self.noise.any()), self._memory != 0 or bool(channel.delay)
        tags = [AGE, HOPS] * aging + [SENSORS] * self.noisy + [SENDER] * self.signed
        precision = (
            None if channel.precision is None else columns("precision", channel.precision, sensor.width)
        )
        grids = resolutions(scheme, precision, self.noise, sensor.bounds, self.signed) if selective else []
        self.wire = self._wire(messaging, sensor, tags, precision, grids)
        self.memory = self._memory or 0
        self.outlook: Outlook | None = None
        self._grain = np.array([each.grain for each in grids])
        self._copy_noise = np.hypot(self.noise, channel.noise * self.units.scale)
        self._tolerance = partial(
            Tolerance.of,
            scheme.radius,
            noise=self.noise,
            static=channel.noise * self.units.scale,
            unit=self.wire.unit,
        )
        self.watcher: Watcher | None = None
        self.sensing = self.exits = None
        self.skew = 0
        """As in `merge`: a node sets it when its team's steps do not begin together."""
        if self.signed:  # the sender's index arrives exactly, and alone says which copies are one
            self.tolerance = Tolerance.of(np.r_[0.5, np.full(sensor.width - 1, 1e18)])
            self._look_ahead(None)
        elif aging or late:
            if sensor.drift is None:
                self._tolerance = partial(self._tolerance, leap=FIRST_DRIFT * self.units.scale)
            self._expect(self._motion(scheme, sensor), scheme.motion)
            self.sensing, self.exits = scheme.sensing, scheme.exits
        else:
            self.tolerance = self._tolerance()
            self._look_ahead(None)
        self._spreads = np.array([self.units.scale, self.noise, self.wire.unit], np.float32)
        self._bounds = self.units.bounds
        if sensor.bounds is not None:
            self._bounds = self.units.local(sensor.bounds).clip(*self.units.bounds)

    def _wire(
        self,
        messaging: Messaging,
        sensor: Sensor,
        tags: list[int],
        precision: Array | None,
        grids: list[Resolution],
    ) -> Wire:
        """A plain grid serves a stated precision, and a budget for which the codec has nothing better."""
        scheme, budget = self.scheme, messaging.channel.packet
        if messaging.short:
            return ShortWire(scheme, messaging.channel, tags, grids)
        if precision is None and (
            budget is None or budget >= whole_length(self.codec, tags) or not sends_plain_values(self.codec)
        ):
            return LatentWire(scheme, budget, tags)
        return GridWire(scheme, budget, tags, precision, self.noise, sensor.bounds)

    def _expect(self, motion: Motion, seen: Motion | None = None) -> None:
        """Match and predict by `motion`. What has been `seen` of it may be less than a declared bound."""
        self.tolerance = self._tolerance(motion=motion)
        self._look_ahead(seen or motion)

    def _look_ahead(self, motion: Motion | None) -> None:
        """Set the sender's `outlook`, and any `memory` that was left open.

        That lasts while a predicted position is off by less than its grain.
        """
        if not len(self._grain):
            return
        if self._memory is None:
            self.memory = _LONGEST_MEMORY
            if motion and motion.step[:2].any():
                doubt = (
                    motion.forecast(self.noise)[-1, 1 : _LONGEST_MEMORY + 1, DOUBT, :2] + self.noise[:2] ** 2
                )
                self.memory = max(int((doubt <= self._grain[:2] ** 2).all(1).sum()), 1)
        index = np.arange(len(self._grain))
        coarse = index > 0 if self.signed else index < 2
        self.outlook = Outlook(self.memory, self.tolerance.forecast, self._grain, self._copy_noise, coarse)

    def _motion(self, scheme: Scheme, sensor: Sensor) -> Motion:
        """What is declared, else what the scheme learned, else what a task's play or a watcher shows."""
        learned, scale = scheme.motion, self.units.scale.astype(float)
        if sensor.drift is not None:
            drift = columns("drift", sensor.drift, sensor.width)
            return learned.declared(drift) if learned else Motion.bounded_by(drift)
        if learned:
            return learned
        if sensor.task:
            sequences = play_task(sensor.task, _PLAYERS).sequences(self.units, _PLAYED_FRAMES)
            return motion_of(link(sequences, scale, self.noise), scale, self.noise)
        self.watcher = Watcher(scale, self.noise)
        return self.watcher.motion

    def learn(self, known: Sets) -> None:
        """Let the `watcher` fit its motion again, if it sees a need in what agents know."""
        if self.watcher and self.watcher.learn(int(known.sizes.max())):
            self._expect(self.watcher.motion)

    def restart_watcher(self, state: Mapping[str, Any] | None = None) -> None:
        """Make the `watcher`, if there is one, forget all, or take up a saved `state`."""
        if self.watcher:
            self.watcher = Watcher(self.units.scale.astype(float), self.noise)
            if state:
                self.watcher.load_state_dict(state)
            self._expect(self.watcher.motion)

    def sensed(self, objects: Array, mask: Array, identities: Array) -> tuple[Sets, Array]:
        """Sensed objects [rows, n, width] as sets, and how many values [rows] were clipped to the range."""
        objects, mask = self.units.local(objects), np.ascontiguousarray(mask, bool)
        slots = self.codec.capacity
        if mask.shape[1] > slots:
            slots = max(slots, int(np.count_nonzero(mask, axis=1).max(initial=0)))
        sets = Sets.empty(len(mask), slots, self.codec.width)
        if gather_sensed(objects, mask, identities, self.noisy, self.signed, self.units.bounds, *sets[:3]):
            return sets, np.zeros(len(mask), np.int64)
        values = sets.objects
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
        """A copy of the objects in `sets`, as they are predicted to be now, in the user's coordinates."""
        return self.units.restored(self.now(sets), sets.mask)

    def now(self, sets: Sets) -> Array:
        """The objects, each moved on from its last sighting. The result must not be written to."""
        forecast = self.tolerance.forecast
        if sets.velocities is None or not len(forecast):
            return sets.objects
        return predicted(sets.objects, sets.sizes, sets.tags, sets.velocities, forecast, self._bounds)

    def blank_trail(self, rows: int) -> Array:
        """A `trail` of no steps. Only where senders repeat old copies does it look back."""
        steps = _LONGEST_MEMORY if self.outlook and self.sensing and self.memory else 1
        return np.full((rows, steps, self.codec.width), np.nan, np.float32)

    def trail(self, before: Array, viewpoints: Array) -> Array:
        """[rows, steps, width]: this step's `viewpoints`, as in `Sensor`, and then those from `before`."""
        return np.concatenate([self.units.local(viewpoints)[:, None], before[:, :-1]], axis=1)

    def begin_step(
        self, sensed: Sets, before: Sets, places: Array | None, viewpoints: Array | None = None
    ) -> Merged:
        """What agents sense now, which is used up, with what they still remember of the step `before`."""
        rows = len(sensed.sizes)
        if not self.memory and sensed.objects.shape[1] == self.codec.capacity:  # there is nothing to choose
            return Merged(sensed, UNTRACED, np.zeros(rows, np.int64), np.zeros(rows, bool))
        if not self.memory:
            nothing = Sets.empty(0, 0, self.codec.width)
            return self.merge(sensed, nothing, Inboxes(np.zeros(rows + 1, np.int64), np.arange(0)), places)
        kept = before.where(before.mask & (before.tags[..., AGE] < self.memory)).older(1)
        mail, fits = (
            Inboxes(np.arange(rows + 1), np.arange(rows)),
            sensed.objects.shape[1] == self.codec.capacity,
        )
        if viewpoints is not None:  # what is remembered has met the earlier ones already
            viewpoints = np.ascontiguousarray(viewpoints[:, :1])
        return self.merge(sensed, kept, mail, places, viewpoints, in_place=fits)

    def merge(
        self,
        known: Sets,
        heard: Sets,
        mail: Inboxes,
        places: Array | None,
        viewpoints: Array | None = None,
        in_place: bool = False,
    ) -> Merged:
        """The merge by this team's rules, less the objects that must be gone.

        `places` [rows, 2] are in the user's coordinates, and `viewpoints` are a `trail`.
        """
        places = None if places is None else self.units.local(places)
        if self.signed:
            for sets in (known, heard):
                sign(sets.objects, sets.sizes, sets.tags)
        merged = merge(
            known,
            heard,
            mail,
            places,
            tolerance=self.tolerance,
            capacity=self.codec.capacity,
            skew=self.skew,
            in_place=in_place,
        )
        if not (self.exits or (self.sensing and viewpoints is not None)):
            return merged
        sets, now = merged.sets, self.now(merged.sets)
        gone = self.exits.left(sets, now) if self.exits else np.zeros(now.shape[:2], bool)
        if self.sensing and viewpoints is not None:
            gone |= self.sensing.missing(sets, now, viewpoints, self._spreads, self.tolerance.forecast)
        return merged._replace(sets=sets.where(sets.mask & ~gone)) if gone.any() else merged

    @property
    def settles(self) -> bool:
        """Whether hearing a whole message a second time, in the same step, can change nothing."""
        return not (self.noisy or self.sensing or self.exits or self.watcher) and self.tolerance.still

    def round(self, sender: Sender | None = None, viewpoints: Array | None = None) -> Round:
        return Round(self.wire, partial(self.merge, viewpoints=viewpoints), sender, self.outlook)
