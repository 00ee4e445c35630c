"""The round: a sender chooses what to say, a coder encodes it, a carrier delivers it, the merge takes it in.

The batch, a lone node, `Scheme.fuse`, fine-tuning and pretraining all run this one. They differ only in
the parts that they give it.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from commzoo.comms.fusion.merge import Inboxes, Merged
from commzoo.comms.fusion.sets import Sets
from commzoo.comms.network.coder import Coder, Messages, Moment
from commzoo.comms.network.senders import SendAll, Sender, Turn

type Array = np.ndarray


class Broadcast(NamedTuple):
    """What the agents send in one round."""

    messages: Messages
    lengths: Array  # int64 [rows]: bytes, which are 0 for an agent that stays silent
    round: int  # within the step, from 0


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


class Round:
    """Without a `sender`, agents send all that they know.

    In its methods, `places` [rows, 2] says where the agents are, `agents` [rows] which of the sender's they
    are, and `steps` [rows] how many steps each has begun.
    """

    def __init__(self, coder: Coder, merge: Merge, sender: Sender | None = None) -> None:
        self.coder, self.merge, self.sender = coder, merge, sender or SendAll(0)

    def run(
        self,
        known: Sets,
        carrier: Carrier,
        rounds: int = 1,
        places: Array | None = None,
        agents: Array | None = None,
        steps: Array | None = None,
        complete: Complete | None = None,
        settles: bool = False,
    ) -> Outcome:
        """What agents know after so many `rounds`.

        Rounds that can change nothing are only counted: once all sets are `complete`, or once nobody has
        learned anything, if knowledge `settles`. It does where each round delivers all that agents know on
        the same links, and a message is of no use twice. Then only changed sets are coded again.
        """
        agents = np.arange(len(known.sizes)) if agents is None else agents
        steps = np.zeros(len(agents), np.int64) if steps is None else steps
        bytes_sent, dropped, heard = np.zeros(len(agents), np.int64), np.zeros(len(agents), np.int64), None
        changed = None
        for number in range(rounds):
            if complete and (known.sizes == complete.size).all():
                bytes_sent += (rounds - number) * complete.length
                break
            said, moment = self.said(known, number, places, agents), Moment(steps, number)
            if changed is None:
                messages, lengths = self.coder.transmit(said, moment)
            else:
                messages, lengths = self.coder.transmit_some(said, moment, changed)
            if not self.sender.always_speaks:
                lengths[said.sizes == 0] = 0
            bytes_sent += lengths
            for delivery in carrier(Broadcast(messages, lengths, number)):
                arrived = delivery.messages
                heard = arrived if isinstance(arrived, Sets) else self.coder.decode(arrived, delivery.delay)
                merged = self.merge(known, heard, delivery.inboxes, places)
                known, dropped = merged.sets, np.maximum(dropped, merged.dropped)
                changed = merged.changed if settles else None
            if changed is not None and not np.count_nonzero(changed):
                bytes_sent += (rounds - number - 1) * lengths
                break
        return Outcome(known, bytes_sent, dropped, heard)

    def said(self, known: Sets, number: int, places: Array | None, agents: Array) -> Sets:
        """What the sender chooses to say in round `number`."""
        if type(self.sender) is SendAll:
            return known
        return self.sender.said(Turn(known, self.coder.codec, number, agents, places))
