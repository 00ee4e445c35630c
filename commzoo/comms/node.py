"""One agent on its own, for deployment: it observes, and exchanges bytes by any transport."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import torch

from commzoo.comms.arrays import real_array
from commzoo.comms.fusion.knowledge import Knowledge
from commzoo.comms.fusion.merge import Inboxes, Merged
from commzoo.comms.fusion.round import Round, Speakers
from commzoo.comms.fusion.sets import AGE, HOPS, MAX_TAG, Sets, holds_old
from commzoo.comms.fusion.watching import most_direct
from commzoo.comms.network.channel import Channel
from commzoo.comms.network.coder import Moment
from commzoo.comms.network.messaging import CoderName, Messaging
from commzoo.comms.network.sender import Sender, Turn
from commzoo.comms.network.wire import step_of
from commzoo.comms.scheme import Scheme
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError
from commzoo.options import Between, checked

type Array = np.ndarray
type _Delay = Annotated[int, Between(0, MAX_TAG)]
_ONE_MESSAGE = Inboxes(np.array([0, 1]), np.array([0]))
_ONE_AGENT = np.array([0])
_CORRECTED = {4**k for k in range(16)}  # in which of the steps that a node is behind it takes the count over


def _checked_bounds(bounds: Any, width: int) -> Array | None:
    if bounds is None:
        return None
    array = real_array("bounds", bounds).astype(float)
    if array.shape != (2, width) or not np.isfinite(array).all() or (array[0] > array[1]).any():
        raise UsageError(f"bounds must be {width} least and then {width} greatest values, all finite")
    return array


class Node:
    """In each step: `observe`, then for each round `message` once and `receive` what came.

    `identity` numbers the node within its team. `noise` and `drift` describe the sensor, as in
    `Sensor`. `memory`, `send`, `send_options` and `coder` are as in `Messaging`, and `budget`, `precision`,
    `radio` and `checksum` as in `Channel`. `bounds`, the least and the greatest value of each column, spare
    messages from saying where their values lie. All nodes of a team need the same scheme and options.

    With a scheme that has a perception stage, `observe` takes raw objects. All else is about their codes.

    A node counts its steps, and each message says in which it was made. One that hears of a later step
    takes that as its own, so nodes may start at different times. If that keeps happening, their steps
    do not begin together: it then does so ever more seldom, and allows for one more step of movement.
    """

    def __init__(
        self,
        scheme: Scheme,
        identity: int,
        *,
        memory: int | None = None,
        budget: int | None = None,
        precision: Sequence[float] | float | None = None,
        noise: Sequence[float] | float | None = None,
        drift: Sequence[float] | float | None = None,
        bounds: Sequence[Sequence[float]] | None = None,
        send: type[Sender] | str = "all",
        send_options: Mapping[str, Any] | None = None,
        coder: CoderName | None = None,
        radio: str | None = None,
        checksum: bool = True,
    ) -> None:
        if not isinstance(scheme, Scheme):
            raise UsageError(
                f"a node takes a scheme, as `comms.load` gives it, not a {type(scheme).__name__}"
            )
        self.identity = checked("identity", identity, Annotated[int, Between(0)])
        channel = Channel.of({"budget": budget, "precision": precision, "radio": radio, "checksum": checksum})
        width, self._perception = scheme.codec.width, scheme.perception
        sensor = Sensor(width, noise=noise, drift=drift, declared_bounds=_checked_bounds(bounds, width))
        options = {"memory": memory, "channel": channel, "send": send, "coder": coder}
        messaging = Messaging.of(options | {"send_options": send_options or {}})
        self._knowledge = Knowledge(scheme, messaging, sensor, late=True)
        self._codec, self._sender = self._knowledge.codec, messaging.sender(1)
        self._sensing = self._knowledge.sensing
        self.reset()

    def reset(self) -> None:
        """Forget every object, and count steps from the start."""
        self._known = Sets.empty(1, self._codec.capacity, self._codec.width)
        self._sender.reset(_ONE_AGENT)
        self._knowledge.restart_watcher()
        self._places: Array | None = None
        self._viewpoints = self._knowledge.blank_trail(1)
        self._senses = False
        self._step = self._rounds_spoken = self._knowledge.skew = 0
        self._behind = False  # whether it has heard of a later step in this one
        self._steps_behind = 0
        self.dropped = self.clipped = 0
        """Since the last `observe`: the most objects that found no room at once, and values clipped."""

    def observe(
        self, objects: Any, position: Sequence[float] | None = None, like: Sequence[float] | None = None
    ) -> None:
        """Begin a step with these sensed objects [n, width]. With a `position`, the nearest have priority.

        `like` holds the node's own value in each further column, or NaN. It tells which objects are of the
        node's own kind, where it senses those differently.
        """
        objects, stage, width = real_array("objects", objects), self._perception, self._codec.width
        raw = width - stage.size + stage.reading.size if stage else width
        if objects.size and (objects.ndim != 2 or objects.shape[1] != raw):
            raise UsageError(f"objects must have shape [n, {raw}] (the width), not {list(objects.shape)}")
        if stage and objects.size:
            objects = stage.objects(objects, np.ones(len(objects), bool))
        places = None if position is None else real_array("the position", position)[None].copy()
        if places is not None and (places.shape != (1, min(2, width)) or not np.isfinite(places).all()):
            raise UsageError(f"a position must be two finite numbers, not {position!r}")
        kind = np.full(max(width - 2, 0), np.nan) if like is None else real_array("like", like)
        if kind.shape != (max(width - 2, 0),):
            raise UsageError(f"like must be a number or NaN for each column after the second, not {like!r}")
        objects = objects.reshape(1, -1, width)
        sensed, clipped = self._knowledge.sensed(
            objects, np.ones(objects.shape[:2], bool), np.array([self.identity])
        )
        self._places, self._rounds_spoken, self.dropped, self.clipped = places, 0, 0, int(clipped[0])
        self._step, self._senses = self._step + 1, bool(sensed.sizes[0])
        if self._behind and self._steps_behind == 1:  # it cannot tell how far apart those sightings were
            self._knowledge.restart_watcher()
        self._behind = False
        if sensing := self._sensing:
            if like is None:  # it cannot tell whether an object is like itself
                sensing = sensing._replace(chance=np.tile(sensing.chance.min(0), (2, 1)))
            self._knowledge.sensing = sensing
            viewpoint = np.r_[[np.nan] * 2 if places is None else places[0], kind]
            self._viewpoints = self._knowledge.trail(self._viewpoints, viewpoint[None])
        if watcher := self._knowledge.watcher:
            watcher.advance()
            watcher.see(0, sensed.objects[0, : sensed.sizes[0]])
            if self._knowledge.memory:
                self._knowledge.learn(self._known)
        self._keep(self._knowledge.begin_step(sensed, self._known, places, self._viewpoints))

    @torch.no_grad()
    def message(self) -> bytes:
        """What the node says in this round. It is empty if the sender chooses nothing."""
        round_ = self._round()
        turn = self._turn(round_, self._rounds_spoken)
        said = round_.said(turn)
        self._rounds_spoken += 1
        if not (said.sizes[0] or round_.always_speaks):
            return b""
        if self._sender.listens:
            round_.transmit(turn, said)
        return self._knowledge.wire.write(said, Moment(turn.steps, turn.round))

    def recipients(self, neighbours: Sequence[int]) -> list[int]:
        """Those of these identities that the last `message` is for: all, unless the sender `addresses` it."""
        receivers = np.array(checked("neighbours", neighbours, list[Annotated[int, Between(0, 2**62)]]), int)
        turn = self._turn(self._round(), max(self._rounds_spoken - 1, 0))
        return receivers[self._sender.addressed(turn, np.zeros_like(receivers), receivers)].tolist()

    @torch.no_grad()
    def receive(self, data: bytes, delay: int | None = None) -> None:
        """Merge a teammate's message, however late. A refused one changes nothing.

        It says in which step it was made. A `delay`, the steps that it took to come, overrules that.
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise UsageError(f"a message must be bytes, not {type(data).__name__}")
        delay = None if delay is None else checked("delay", delay, _Delay)
        if not data and not self._round().always_speaks:
            return
        number = max(self._rounds_spoken - 1, 0)
        messages, stamp = self._knowledge.wire.read(bytes(data), number)
        heard = self._knowledge.wire.decode(messages, self._steps_since(stamp) if delay is None else delay)
        self._watch(heard)
        round_ = self._round()
        self._keep(round_.take_in(self._turn(round_, number), self._known, heard, _ONE_MESSAGE))

    def _round(self) -> Round:
        return self._knowledge.round(self._sender, self._viewpoints)

    def _turn(self, round_: Round, number: int) -> Turn:
        speakers = Speakers(_ONE_AGENT, np.array([self.identity % 2**63]), np.array([self._step]))
        return round_.turn(self._known, number, self._places, speakers)

    def _steps_since(self, stamp: int) -> int:
        """How late a message with this `stamp` is. If it is early, this node's count is behind."""
        ahead = step_of(stamp, self._step) - self._step
        if ahead > 0:
            self._steps_behind += not self._behind
            self._behind, self._knowledge.skew = True, 1
            # Its next `observe` may begin that very step. Counting it twice would hurry the whole team.
            ahead -= self._steps_behind not in _CORRECTED
        if ahead > 0:  # what it has heard is older than it seemed
            self._step += ahead
            self._viewpoints[:, 1:] = np.nan
            tags = self._known.older(ahead).tags
            if self._steps_behind == 1:  # it started late, so its own sightings are as young as they seem
                tags = np.where(tags[..., [HOPS]] > 0, tags, self._known.tags)
            self._known = self._known._replace(tags=tags)
            if self._knowledge.watcher:
                self._knowledge.watcher.advance(ahead)
        return min(max(-ahead, 0), MAX_TAG)

    def _watch(self, heard: Sets) -> None:
        """Learn of motion from the most direct sightings in a message, if nothing else tells of it."""
        if watcher := self._knowledge.watcher:
            if not (self._knowledge.skew and self._senses):  # else they would muddle its own frames
                watcher.see(self._knowledge.skew, *most_direct(heard.objects, heard.sizes, heard.tags))
            if holds_old(heard.sizes, heard.tags) or holds_old(self._known.sizes, self._known.tags):
                self._knowledge.learn(self._known)

    def known(self) -> Array:
        """[n, width], as predicted for this step: float64 if the scheme's data lies far from zero."""
        return self._knowledge.objects(self._known)[0, : self._known.sizes[0]]

    def ages(self) -> Array:
        """int [n]: steps since each of `known` was sensed."""
        return self._known.tags[0, : self._known.sizes[0], AGE].astype(np.int64)

    def _keep(self, merged: Merged) -> None:
        self._known, self.dropped = merged.sets, max(self.dropped, int(merged.dropped[0]))
