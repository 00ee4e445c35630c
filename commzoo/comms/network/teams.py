"""Many agents that talk through a channel and remember: the stateful step around fusion."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from commzoo.comms.fusion.knowledge import Knowledge, Messaging
from commzoo.comms.fusion.merge import Inboxes, inboxes
from commzoo.comms.fusion.sets import TAGS, Sets
from commzoo.comms.network.message import Messages, receive, send
from commzoo.comms.scheme import Scheme
from commzoo.envs.rng import next_episode, streams
from commzoo.envs.sensor import Sensor
from commzoo.stateful import Stateful

type Array = np.ndarray
INFO_KEYS = ("bytes_sent", "dropped", "clipped")


def bytes_needed(scheme: Scheme, messaging: Messaging) -> tuple[int, int]:
    """About the most memory that a step takes for each agent, and for each link."""
    codec, channel = scheme.codec, messaging.channel
    objects = codec.capacity * (4 * codec.width + 2 * TAGS)
    message, on_their_way = 4 * codec.latent + 2 * TAGS * codec.capacity, channel.delay * messaging.rounds
    agent = 5 * objects + (3 + on_their_way) * message
    link = 48 + 16 * on_their_way + (2 * (objects + message) if channel.noise else 0)
    return agent, link if messaging.rounds else 0


class _Post(NamedTuple):
    """One round's messages on their way. Links and `rows` use the network's numbering."""

    rows: Array
    messages: Messages
    links: Array
    tick: Array


class Network(Stateful):
    """`n_teams` teams of `team_size` agents; agent a of team t is row `t * team_size + a`."""

    kept = ("streams", "ticks", "known")
    shuffled = False
    """Give each agent the messages of the next team in place of its own team's: a control."""

    def __init__(
        self, scheme: Scheme, messaging: Messaging, sensor: Sensor, n_teams: int, team_size: int
    ) -> None:
        self.knowledge = Knowledge(scheme, messaging, sensor)
        self.codec, self.messaging, self.channel = self.knowledge.codec, messaging, messaging.channel
        self.team_size, self.size = team_size, n_teams * team_size
        self.seed(None)

    def seed(self, seed: int | None) -> None:
        """Restart the channel's random numbers, and forget everything."""
        self.streams = streams(seed, self.size, purpose=2)[:, 0].copy()
        self.ticks = np.zeros(self.size, np.int64)
        self.clear(np.arange(self.size))

    def clear(self, rows: Array) -> None:
        """Start a new episode for these whole teams: nothing remembered, and nothing on its way."""
        used = rows[self.ticks[rows] > 0]
        self.streams[used], self.ticks[used] = next_episode(self.streams[used]), 0
        empty = Sets.empty(len(rows), self.codec.capacity, self.codec.width)
        if len(rows) == self.size:
            self.known = empty
            self._posts: deque[list[list[_Post]]] = deque()  # by step, then round
            return
        if self.messaging.memory:
            self.known = self.known.replaced(rows, empty)
        for rounds in self._posts:
            for posts in rounds:
                posts[:] = [p._replace(links=p.links[:, ~np.isin(p.links[1], rows)]) for p in posts]

    def state_dict(self) -> dict[str, Any]:
        posts = [[[[p.rows, *p.messages, *p[2:]] for p in hop] for hop in step] for step in self._posts]
        return super().state_dict() | {"posts": posts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._posts = deque(
            [[_Post(p[0], Messages(*p[1:4]), *p[4:]) for p in hop] for hop in step] for step in state["posts"]
        )

    @torch.no_grad()
    def step(
        self, objects: Array, mask: Array, links: Array, centre: Array | None, rows: Array | None = None
    ) -> tuple[Sets, dict[str, Array]]:
        """One step of sensing and talking. Returns what each agent knows, and its INFO_KEYS.

        Takes each agent's readings [rows, n, width], its place [rows, 2] if there is a frame, and
        the links, numbered as those arrays are. With `rows`, just cleared, the arrays hold only
        those agents, which join the step that the others have already taken.
        """
        knowledge, joining = self.knowledge, rows is not None and len(rows) < self.size
        rows = np.arange(self.size) if rows is None else rows
        sensed, clipped = knowledge.sensed(objects, mask, rows % self.team_size)
        before = self.known.take(rows) if joining else self.known
        held, _, dropped = knowledge.begin_step(sensed, before, centre)
        sent = np.zeros(len(rows), np.int64)

        if self.shuffled:
            links = np.stack([(links[0] + self.team_size) % len(rows), links[1]])
        due = None
        if self.channel.delay and not joining:
            due = self._posts.popleft() if len(self._posts) == self.channel.delay else None
            self._posts.append([[] for _ in range(self.messaging.rounds)])
        perfect = (
            None
            if self.channel.loss or self.channel.delay or self.channel.noise
            else inboxes(*links, len(rows))
        )
        for hop in range(self.messaging.rounds):
            messages = knowledge.wire.carried(send(self.codec, held), hop)
            sent += knowledge.wire.lengths[held.sizes]
            if perfect is not None:
                arrivals = [(receive(self.codec, messages), perfect)]
            else:
                post = _Post(rows, messages, self.surviving(rows, rows[links]), self.ticks.copy())
                if self.channel.delay:
                    self._posts[-1][hop].append(post)
                posts = [post] if not self.channel.delay else due[hop] if due else []
                arrivals = [self._delivered(post, rows) for post in posts]
            for heard, mail in arrivals:
                held, _, no_room = knowledge.add(held, heard, mail, centre)
                dropped = np.maximum(dropped, no_room)

        if self.messaging.memory:
            self.known = self.known.replaced(rows, held) if joining else held
        return held, dict(zip(INFO_KEYS, (sent, dropped, clipped), strict=True))

    def surviving(self, rows: Array, links: Array) -> Array:
        """Let the agents in `rows` send one message each. Gives the `links` on which it is not lost."""
        self.ticks[rows] += 1
        if not self.channel.loss:
            return links
        return links.compress(self.channel.arrives(self.streams, links, self.ticks), axis=1)

    def _delivered(self, post: _Post, listening: Array) -> tuple[Sets, Inboxes]:
        """Decode a post for the agents in `listening`, which are sorted, as `post.rows` are."""
        z, sizes, tags = post.messages
        start, sender = inboxes(*post.links, self.size)
        if len(listening) < self.size:
            start = np.append(start[listening], start[-1])
        mail = Inboxes(start, sender if len(post.rows) == self.size else np.searchsorted(post.rows, sender))
        if self.channel.noise:  # every receiver gets a copy of its own
            links = np.stack([sender, np.repeat(listening, np.diff(mail.start))])
            signal = self.codec.signal(z, torch.from_numpy(sizes))[mail.source]
            signal += torch.from_numpy(self.channel.static(self.streams, links, post.tick, self.codec.latent))
            sizes, tags = sizes[mail.source], tags[mail.source]
            z = self.codec.from_signal(signal, torch.from_numpy(sizes))
            mail = Inboxes(mail.start, np.arange(len(sizes)))
        return receive(self.codec, Messages(z, sizes, tags), self.channel.delay), mail
