"""The round: a sender chooses what to say, a coder encodes it, a carrier delivers it, the merge takes it in.

The batch, a lone node, `Scheme.fuse`, fine-tuning and pretraining all run this one. They differ only in
the parts that they give it.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from commzoo.comms.fusion.merge import Inboxes, Merged
from commzoo.comms.fusion.sets import Sets
from commzoo.comms.network.coder import Coder, Messages, Moment
from commzoo.comms.network.sender import Outlook, SendAll, Sender, Turn

type Array = np.ndarray


class Broadcast(NamedTuple):
    """What the agents send in one round."""

    messages: Messages
    lengths: Array  # int64 [rows]: bytes, which are 0 for an agent that stays silent
    turn: Turn


class Delivery(NamedTuple):
    """Messages that arrive, and who gets which."""

    messages: Messages | Sets  # the latter if the carrier has decoded them
    inboxes: Inboxes
    delay: int = 0  # steps since they were sent


class Outcome(NamedTuple):
    known: Sets
    bytes_sent: Array  # int64 [rows], over all rounds
    dropped: Array  # int64 [rows]: the most objects for which one merge found no room
    heard: Sets | None  # the last messages that arrived, decoded


type Carrier = Callable[[Broadcast], Iterable[Delivery]]
"""Takes a round's broadcast, and gives all that arrives in that round, whenever it was sent."""
type Merge = Callable[[Sets, Sets, Inboxes, Array | None], Merged]
"""(what agents know, decoded messages, who gets which, the agents' places) -> what they know then."""


def perfect_carrier(mail: Inboxes) -> Carrier:
    """Delivers every message whole and at once, as `mail` says."""
    return lambda broadcast: [Delivery(broadcast.messages, mail)]


class Complete(NamedTuple):
    """A set to which no message can add anything."""

    size: int
    length: int  # of its message, in bytes


class Speakers(NamedTuple):
    """The agents that take part in a round. The first three are as in `Turn`."""

    agents: Array
    identities: Array
    steps: Array
    allowed: Array | None = None  # bool [rows]: who may speak, if not everyone

    @classmethod
    def first(cls, rows: int) -> Speakers:
        return cls(np.arange(rows), np.arange(rows), np.zeros(rows, np.int64))


class Round:
    """Without a `sender`, agents send all that they know. `places` [rows, 2] says where they are."""

    def __init__(
        self, coder: Coder, merge: Merge, sender: Sender | None = None, outlook: Outlook | None = None
    ) -> None:
        self.coder, self.merge, self.sender, self.outlook = coder, merge, sender or SendAll(0), outlook
        self.always_speaks = self.sender.always_speaks and coder.sends_empty_sets
        """Whether an agent that knows nothing still sends a message. Otherwise it stays silent."""

    def run(
        self,
        known: Sets,
        carrier: Carrier,
        rounds: int = 1,
        places: Array | None = None,
        speakers: Speakers | None = None,
        complete: Complete | None = None,
        settles: bool = False,
    ) -> Outcome:
        """What agents know after so many `rounds`.

        Rounds that can change nothing are only counted: once all sets are `complete`, or once nobody has
        learned anything, if knowledge `settles`. It does where each round delivers all that agents know on
        the same links, and a message is of no use twice. Then only changed sets are coded again.
        """
        speakers, heard = speakers or Speakers.first(len(known.sizes)), None
        bytes_sent, dropped = np.zeros((2, len(known.sizes)), np.int64)
        changed = None
        for number in range(rounds):
            if complete and speakers.allowed is None and not np.count_nonzero(known.sizes - complete.size):
                bytes_sent += (rounds - number) * complete.length
                break
            turn = self.turn(known, number, places, speakers)
            broadcast = self.transmit(turn, self.said(turn, speakers.allowed), speakers.allowed, changed)
            bytes_sent += broadcast.lengths
            for delivery in carrier(broadcast):
                arrived = delivery.messages
                heard = arrived if isinstance(arrived, Sets) else self.coder.decode(arrived, delivery.delay)
                merged = self.take_in(turn, known, heard, delivery.inboxes)
                known, dropped = merged.sets, np.maximum(dropped, merged.dropped)
                changed = merged.changed if settles and speakers.allowed is None else None
            if changed is not None and number < rounds - 1 and not np.count_nonzero(changed):
                bytes_sent += (rounds - number - 1) * broadcast.lengths
                break
        return Outcome(known, bytes_sent, dropped, heard)

    def turn(self, known: Sets, number: int, places: Array | None, speakers: Speakers) -> Turn:
        """What the sender is shown in round `number`."""
        return Turn(known, self.coder.codec, number, *speakers[:3], places, self.outlook)

    def said(self, turn: Turn, allowed: Array | None = None) -> Sets:
        """What the sender chooses to say, for the agents that are `allowed` to speak."""
        said = turn.known if type(self.sender) is SendAll else self.sender.said(turn)
        return said if allowed is None else said.where(said.mask & allowed[:, None])

    def transmit(
        self, turn: Turn, said: Sets, allowed: Array | None = None, changed: Array | None = None
    ) -> Broadcast:
        """Code what is `said`, or only the `changed` rows. The sender learns what has really left."""
        moment = Moment(turn.steps, turn.round)
        if changed is None:
            messages, lengths = self.coder.transmit(said, moment)
        else:
            messages, lengths = self.coder.transmit_some(said, moment, changed)
        if not self.always_speaks:
            lengths = lengths * (said.sizes > 0)
        elif allowed is not None:
            lengths = lengths * allowed
        if self.sender.listens:
            rows = np.arange(len(lengths) + 1)
            self.sender.aired(turn, self.coder.decode(messages), Inboxes(rows, rows[:-1]), own=True)
        return Broadcast(messages, lengths, turn)

    def take_in(self, turn: Turn, known: Sets, heard: Sets, mail: Inboxes) -> Merged:
        """Merge decoded messages into what is `known`, and show them to the sender."""
        merged = self.merge(known, heard, mail, turn.places)
        if self.sender.listens:
            self.sender.aired(replace(turn, known=merged.sets), heard, mail, own=False)
        return merged
