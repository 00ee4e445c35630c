"""Many teams that talk through a channel and remember: the state that lasts from one step to the next."""

from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from commzoo.comms.arrays import as_array
from commzoo.comms.fusion.knowledge import Knowledge
from commzoo.comms.fusion.merge import Inboxes, by_receiver, inboxes
from commzoo.comms.fusion.round import (
    Broadcast,
    Carrier,
    Complete,
    Delivery,
    Outcome,
    Round,
    Speakers,
    perfect_carrier,
)
from commzoo.comms.fusion.sets import ERROR, HOPS, TAGS, Sets, error_code
from commzoo.comms.kernels.cores import parts_for
from commzoo.comms.network.channel import Traffic
from commzoo.comms.network.coder import Coder, Messages
from commzoo.comms.network.latent_wire import LatentWire
from commzoo.comms.network.linear_coder import LinearCoder
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.network.sender import SendAll
from commzoo.comms.scheme import Scheme
from commzoo.envs.rng import next_episode, streams
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError
from commzoo.stateful import Stateful
from commzoo.threads import in_parts

type Array = np.ndarray
INFO_KEYS = ("bytes_sent", "dropped", "clipped")
_EFFORT = 2000  # an agent's rounds take about as long as so many multiplications
_WATCHED = 8  # agents whose sightings teach the team how objects move, where nothing else does


def bytes_needed(scheme: Scheme, messaging: Messaging) -> tuple[int, int]:
    """About the most memory that a step takes for each agent, and for each link."""
    codec, channel = scheme.codec, messaging.channel
    objects = codec.capacity * (4 * codec.width + 2 * TAGS)
    message, on_their_way = 4 * codec.latent + 2 * TAGS * codec.capacity, channel.delay * messaging.n_rounds
    if messaging.steps_remembered != 0 or channel.delay:
        objects += 4 * codec.capacity * (codec.width + 2)  # velocities
    agent = 8 * objects + (3 + on_their_way) * message
    link = 48 + 16 * on_their_way + (2 * (objects + message) if channel.distorts else 0)
    return agent, link if messaging.n_rounds else 0


class _InFlight(NamedTuple):
    """One round's messages on their way. `rows` and `links` use the network's numbering."""

    rows: Array  # the agents that sent them, in order
    messages: Messages
    links: Array  # those on which a message was not lost
    tick: Array

    def as_list(self) -> list[Any]:
        z, sizes, tags = self.messages
        return [self.rows, torch.as_tensor(z), sizes, tags, self.links, self.tick]

    @classmethod
    def from_list(cls, saved: list[Any], coder: Coder) -> _InFlight:
        rows, z, sizes, tags, links, tick = saved
        messages = Messages(z, sizes, _all_tags(tags, coder, 1))
        return cls(rows, messages if tags.shape[2] == TAGS else coder.of_latents(messages), links, tick)

    def without(self, receivers: Array) -> _InFlight:
        return self._replace(links=self.links[:, ~np.isin(self.links[1], receivers)])


def _all_tags(tags: Array, coder: Coder, unsent_hops: int = 0) -> Array:
    """Version 0.1.0 kept no error. Where a coder loses anything, each link is allowed one `unit` of it."""
    if tags.shape[2] == TAGS:
        return tags
    tags = np.pad(tags, [(0, 0), (0, 0), (0, TAGS - tags.shape[2])])
    if coder.measures:
        tags[..., ERROR] = np.vectorize(error_code, [int])(tags[..., HOPS] + float(unsent_hops))
    return tags


type _SentInStep = list[list[_InFlight]]
"""By round. Teams that began an episode in that step sent theirs apart from the others."""


class Network(Stateful):
    """`n_teams` teams of `team_size` agents; agent a of team t is row `t * team_size + a`."""

    kept = ("streams", "ticks")
    shuffled = False
    """Give each agent the messages of the next team in place of its own team's: a control."""

    def __init__(
        self, scheme: Scheme, messaging: Messaging, sensor: Sensor, n_teams: int, team_size: int
    ) -> None:
        self.knowledge = Knowledge(scheme, messaging, sensor)
        self.codec, self.messaging, self.channel = self.knowledge.codec, messaging, messaging.channel
        self.team_size, self.size = team_size, n_teams * team_size
        self.sender, self.rounds = messaging.sender(self.size), messaging.n_rounds
        self.sensor, wire = sensor, self.knowledge.wire
        self.linear = LinearCoder.of(wire)
        self.coder: Coder = self.linear or wire
        says_all = type(self.sender) is SendAll
        self._in_place = says_all and bool(self.linear)  # then nothing else holds an array of what is known
        whole = says_all and self.channel.perfect and type(wire) is LatentWire and wire.whole
        self._settles, self._complete = whole and self.knowledge.settles, None
        if whole and sensor.signed and not self.knowledge.memory and team_size <= self.codec.capacity:
            # An agent that has each teammate's observation, fresh and whole, has nothing more to learn.
            self._complete = Complete(team_size, int(wire.lengths[team_size]))  # type: ignore[attr-defined]
        self._everyone = np.arange(self.size)
        self._identities = self._everyone % team_size
        self.seed(None)

    def seed(self, seed: int | None) -> None:
        """Restart the channel's random numbers, and forget everything."""
        self.streams = streams(seed, self.size, purpose=2)[:, 0].copy()
        self.ticks, self.steps = np.zeros((2, self.size), np.int64)
        self.knowledge.restart_watcher()
        self.clear(np.arange(self.size))

    def clear(self, rows: Array) -> None:
        """Start a new episode for these whole teams: nothing remembered, and nothing on its way."""
        used = rows[self.ticks[rows] > 0]
        self.streams[used], self.ticks[used] = next_episode(self.streams[used]), 0
        self.steps[rows] = 0
        if self.knowledge.watcher and rows[0] < _WATCHED:  # no object is followed into another episode
            self.knowledge.watcher.advance()
        if len(rows) == self.size:
            self._in_flight: deque[_SentInStep] = deque()
        self.forget(rows)

    def forget(self, rows: Array) -> None:
        """These agents make way for newcomers, who remember nothing and get no message that is on its way."""
        self.sender.reset(rows)
        empty = Sets.empty(len(rows), self.codec.capacity, self.codec.width)
        if len(rows) == self.size:
            self.known, self._trail = empty, self.knowledge.blank_trail(self.size)
        elif self.knowledge.memory:
            self._trail[rows] = np.nan
            self.known = self.known.replaced(rows, empty)
        for step in self._in_flight:
            for sent in step:
                sent[:] = [each.without(rows) for each in sent]

    def state_dict(self) -> dict[str, Any]:
        watcher = self.knowledge.watcher
        return super().state_dict() | {
            "steps": self.steps,
            "trail": self._trail,
            "velocities": self.known.velocities,
            "watcher": watcher and watcher.state_dict(),
            "known": [self.known.objects, self.known.sizes, self.known.tags],
            "posts": [[[each.as_list() for each in sent] for sent in step] for step in self._in_flight],
            "sender": self.sender.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Version 0.1.0 saved the objects as a tensor, and only the streams, ticks and posts beside them."""
        super().load_state_dict(state)
        objects, sizes, tags = state["known"]
        self.known = Sets(
            as_array(objects), sizes, _all_tags(tags, self.coder), None, state.get("velocities")
        )
        self.steps, self._trail = state.get("steps", self.steps), np.array(state.get("trail", self._trail))
        self.knowledge.restart_watcher(state.get("watcher"))
        self._in_flight = deque(
            [[_InFlight.from_list(each, self.coder) for each in sent] for sent in step]
            for step in state["posts"]
        )
        self.sender.load_state_dict(state.get("sender", {}))

    def step(
        self,
        objects: Array,
        mask: Array,
        links: Array,
        places: Array | None,
        rows: Array | None = None,
        radios: Array | None = None,
        own: Array | None = None,
        speaking: Array | None = None,
    ) -> tuple[Sets, dict[str, Array]]:
        """One step of sensing and talking. Returns what each agent knows of now, and its INFO_KEYS.

        Takes the objects that each agent senses [rows, n, width], its place [rows, 2] if there is a
        frame, and the links, numbered as those arrays are. With `rows`, just cleared, the arrays hold
        only those agents, which join the step that the others have already taken. `radios` [rows, 2]
        tells the channel where the agents are, if `places` does not. With each agent's `own` `self`,
        it can tell which objects it should have sensed. Only those that are `speaking` [rows] may send.
        """
        rows = self._everyone if rows is None else rows
        joining = len(rows) < self.size
        chosen = rows if joining else slice(None)
        sensed, clipped = self.knowledge.sensed(objects, mask, self._identities[: len(rows)])
        self.steps[chosen] += 1
        places = None if places is None else np.ascontiguousarray(places)
        self._watch(sensed, rows)
        viewpoints = self._viewpoints(rows, own)
        before = self.known.take(rows) if joining else self.known
        begun = self.knowledge.begin_step(sensed, before, places, viewpoints)
        if self.shuffled:
            links = np.stack([(links[0] + self.team_size) % len(rows), links[1]])
        merge = partial(self.knowledge.merge, viewpoints=viewpoints, in_place=self._in_place)
        speakers = Speakers(rows, self._identities[: len(rows)], self.steps[chosen], speaking)
        round_ = Round(self.coder, merge, self.sender, self.knowledge.outlook)
        apart = self._in_place and self._settles and speaking is None and not self.shuffled
        if apart and (parts := parts_for(len(rows) // self.team_size, self.team_size * _EFFORT)) > 1:
            outcome = self._on_cores(parts, round_, begun.sets, links, places, speakers)
        else:
            carrier = self._carrier(rows, links, places if radios is None else radios)
            with nullcontext() if self._in_place else torch.no_grad():
                outcome = round_.run(
                    begun.sets, carrier, self.rounds, places, speakers, self._complete, self._settles
                )
        if self.knowledge.memory:
            self.known = self.known.replaced(rows, outcome.known) if joining else outcome.known
        dropped = np.maximum(begun.dropped, outcome.dropped)
        now = self.knowledge.now(outcome.known)
        known = Sets(
            now.copy() if now is self.known.objects else now, outcome.known.sizes, outcome.known.tags
        )
        return known, {"bytes_sent": outcome.bytes_sent, "dropped": dropped, "clipped": clipped}

    def _on_cores(
        self, parts: int, round_: Round, known: Sets, links: Array, places: Array | None, speakers: Speakers
    ) -> Outcome:
        """The rounds of a perfect channel, in place, with some of the teams on each core."""

        def run(first: int, last: int) -> Outcome:
            start, stop = first * self.team_size, last * self.team_size
            rows, ours = (
                slice(start, stop),
                links.compress((start <= links[1]) & (links[1] < stop), axis=1) - start,
            )
            sets = Sets(known.objects[rows], known.sizes[rows], known.tags[rows])
            carrier = perfect_carrier(inboxes(ours[0], ours[1], stop - start))
            who = Speakers(speakers.agents[rows], speakers.identities[rows], speakers.steps[rows])
            where = None if places is None else places[rows]
            return round_.run(sets, carrier, self.rounds, where, who, self._complete, settles=True)

        outcomes = in_parts(run, len(known.sizes) // self.team_size, parts)
        bytes_sent, dropped = np.concatenate([(each.bytes_sent, each.dropped) for each in outcomes], axis=1)
        return Outcome(known, bytes_sent, dropped, None)

    def _viewpoints(self, rows: Array, own: Array | None) -> Array | None:
        """The trail of these agents, with this step in it."""
        viewpoints = self.sensor.viewpoints(own) if own is not None and self.knowledge.sensing else None
        if viewpoints is None:
            return None
        if len(rows) == self.size:
            self._trail = trail = self.knowledge.trail(self._trail, viewpoints)
        else:
            self._trail[rows] = trail = self.knowledge.trail(self._trail[rows], viewpoints)
        return trail

    def _watch(self, sensed: Sets, rows: Array) -> None:
        if watcher := self.knowledge.watcher:
            watcher.advance(len(rows) == self.size)
            for i, row in enumerate(rows[rows < _WATCHED].tolist()):
                watcher.see(row, sensed.objects[i, : sensed.sizes[i]])
            self.knowledge.learn(self.known)

    def surviving(self, rows: Array, links: Array, lengths: Array, places: Array | None) -> Array:
        """Let the agents in `rows` send one message each. Gives the `links` on which one arrives.

        `links` use the network's numbering; `lengths` in bytes and `places` have an entry for each of `rows`.
        """
        self.ticks[rows if len(rows) < self.size else slice(None)] += 1
        if self.channel.perfect or (self.channel.lossless and np.count_nonzero(lengths) == len(rows)):
            return links
        someone_is_silent, lengths = not lengths.all(), self._for_all(rows, lengths)
        if someone_is_silent:
            links = links.compress(lengths[links[0]] > 0, axis=1)
        places = None if places is None else self._for_all(rows, places)
        arrives = np.asarray(self.channel.delivers(Traffic(links, lengths, places, self.streams, self.ticks)))
        if arrives.shape != links.shape[1:] or arrives.dtype != bool:
            raise UsageError(
                f"{type(self.channel).__name__} must give one bool for each of {links.shape[1]} links, "
                f"not {arrives.dtype} {list(arrives.shape)}"
            )
        return links.compress(arrives, axis=1)

    def _for_all(self, rows: Array, values: Array) -> Array:
        """The `values` of `rows` in the network's numbering, with zero for the other agents."""
        if len(rows) == self.size:
            return values
        result = np.zeros((self.size, *values.shape[1:]), values.dtype)
        result[rows] = values
        return result

    def _carrier(self, rows: Array, links: Array, places: Array | None) -> Carrier:
        """The channel for this step. With a delay, asking for it moves the messages in flight on by one."""
        if self.channel.perfect and self.sender.broadcasts:
            return perfect_carrier(inboxes(links[0], links[1], len(rows)))
        due = None
        if self.channel.delay and len(rows) == self.size:
            due = self._in_flight.popleft() if len(self._in_flight) == self.channel.delay else None
            self._in_flight.append([[] for _ in range(self.rounds)])
        return partial(self._carry, rows, rows[links], places, due)

    def _carry(
        self, rows: Array, links: Array, places: Array | None, due: _SentInStep | None, broadcast: Broadcast
    ) -> list[Delivery]:
        surviving, turn = self.surviving(rows, links, broadcast.lengths, places), broadcast.turn
        if not self.sender.broadcasts:  # after the channel, since a packet disturbs those that it is not for
            speakers, receivers = np.searchsorted(rows, surviving[0]), surviving[1] % self.team_size
            surviving = surviving.compress(self.sender.addressed(turn, speakers, receivers), axis=1)
        sent = _InFlight(rows, broadcast.messages, surviving, self.ticks.copy())
        if not self.channel.delay:
            return [self._delivery(sent, rows)]
        self._in_flight[-1][turn.round].append(sent)
        return [self._delivery(each, rows) for each in due[turn.round]] if due else []

    def _delivery(self, sent: _InFlight, listening: Array) -> Delivery:
        """`sent` as it reaches the agents in `listening`, which are in order."""
        senders = sent.links[0]
        start, order = by_receiver(senders, sent.links[1], self.size)
        if len(listening) < self.size:
            start = np.append(start[listening], start[-1])
        source = senders if len(sent.rows) == self.size else np.searchsorted(sent.rows, senders)
        if not self.channel.distorts:
            return Delivery(sent.messages, Inboxes(start, source[order]), self.channel.delay)
        # Every receiver gets a copy of its own.
        copies: Messages | Sets
        if self.linear:
            width, sizes = self.codec.width, sent.messages.sizes[source]
            noise = self.channel.static_on(
                self.streams, sent.links, sent.tick, width * self.codec.capacity, width * sizes
            )
            copies = self.linear.distorted(sent.messages, source, noise, self.channel.delay)
        else:
            noise = self.channel.static(self.streams, sent.links, sent.tick, self.coder.numbers)
            copies = self.coder.noisy_copies(sent.messages, source, noise)
        return Delivery(copies, Inboxes(start, order), self.channel.delay)
