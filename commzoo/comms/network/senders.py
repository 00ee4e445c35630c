"""Senders choose what an agent says in each round. A new one is a class and a line in `SENDERS`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from commzoo.comms.codecs import Codec
from commzoo.comms.fusion.sets import AGE, HOPS, Sets
from commzoo.errors import UsageError, unknown
from commzoo.options import imported, names_code
from commzoo.stateful import Stateful

type Array = np.ndarray


@dataclass(slots=True)
class Turn:
    """What the agents that may now speak know, with a row for each. Its arrays must not be written to."""

    known: Sets
    """In the codec's local coordinates. The properties give its parts as a user has them."""
    codec: Codec
    round: int
    """The round within this step, from 0."""
    agents: Array
    """int [rows]: each row's index among the sender's agents, for a sender that keeps something for each."""
    places: Array | None
    """[rows, 2]: where each agent is, if the env says."""

    @property
    def objects(self) -> Array:
        """[rows, capacity, width], in the world's frame, and zero where there is no object."""
        return self.codec.units().restored(self.known.objects, self.known.mask)

    @property
    def mask(self) -> Array:
        """bool [rows, capacity]: which slots hold an object."""
        return self.known.mask

    @property
    def ages(self) -> Array:
        """int [rows, capacity]: steps since anyone sensed the object."""
        return self.known.tags[..., AGE].astype(np.int64)

    @property
    def hops(self) -> Array:
        """int [rows, capacity]: at most so many links lie behind this copy; 0 for an agent's own."""
        return self.known.tags[..., HOPS].astype(np.int64)


class Sender(Stateful, ABC):
    """A rule for what to say, which serves `n_agents` agents at once: all of a batch's, or one node.

    A subclass writes `choose`. If it keeps arrays between calls, it names them in `kept`, so that
    checkpoints hold them, and clears them in `reset`.
    """

    always_speaks: ClassVar[bool] = False
    """Whether an agent with no object to send still sends a message. If not, that costs no bytes."""

    def __init__(self, n_agents: int) -> None:
        self.n_agents = n_agents

    @abstractmethod
    def choose(self, turn: Turn) -> Array | bool:
        """What to send: a bool for each object [rows, capacity], for each agent [rows], or for all."""

    def reset(self, agents: Array) -> None:
        """These agents begin an episode."""

    def said(self, turn: Turn) -> Sets:
        """The sets that `choose` selects."""
        chosen = self.choose(turn)
        if chosen is True:
            return turn.known
        mask, chosen = turn.mask, np.asarray(chosen)
        if chosen.dtype != bool or chosen.shape != mask.shape[: chosen.ndim]:
            raise UsageError(
                f"{type(self).__name__}.choose must give bools of shape {list(mask.shape)} or "
                f"[{len(mask)}], not {chosen.dtype} {list(chosen.shape)}"
            )
        return turn.known.where(mask & (chosen[:, None] if chosen.ndim == 1 else chosen))


class SendAll(Sender):
    """Every agent sends all that it knows, in every round."""

    always_speaks = True

    def choose(self, turn: Turn) -> Array | bool:
        return True


SENDERS: dict[str, type[Sender]] = {"all": SendAll}


def check_sender(send: object) -> None:
    """Refuse what could not name a sender. This imports nothing."""
    if isinstance(send, str):
        if send not in SENDERS and not names_code(send):
            raise unknown("sender", send, [*SENDERS, "module:Name"])
    elif not (isinstance(send, type) and issubclass(send, Sender)):
        raise UsageError(f"send must be a sender's name or a subclass of comms.Sender, not {send!r}")


def sender_class(send: type[Sender] | str) -> type[Sender]:
    """The class that a name in `SENDERS`, or module:Name, stands for."""
    kind = SENDERS.get(send) or imported(send, Sender) if isinstance(send, str) else send  # type: ignore[type-abstract]
    if kind.choose is Sender.choose:
        raise UsageError(f"the sender {kind.__name__} has no method `choose`")
    return kind
