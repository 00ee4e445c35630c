"""A sender chooses whether an agent speaks in a round, what it says, and to whom."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from commzoo.comms.codecs import Codec
from commzoo.comms.fusion.merge import Inboxes
from commzoo.comms.fusion.sets import AGE, HOPS, Sets
from commzoo.errors import UsageError
from commzoo.stateful import Stateful

type Array = np.ndarray


class Outlook(NamedTuple):
    """What a team's agents all assume, by which a sender can tell what its neighbours believe."""

    memory: int
    forecast: Array  # as in `Tolerance`
    grain: Array  # [width]: the least change that is worth telling
    noise: Array  # [width]: the deviation of a copy, from the sensor and one link
    coarse: Array  # bool [width]: the columns in which a small change need not be news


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
    identities: Array
    """int [rows]: each agent's number within its team."""
    steps: Array
    """int [rows]: the steps that each agent has begun in this episode."""
    places: Array | None
    """[rows, 2]: where each agent is, if the env says."""
    outlook: Outlook | None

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
        """int [rows, capacity]: 0 for an agent's own reading, and otherwise the links behind this copy."""
        return self.known.tags[..., HOPS].astype(np.int64)


class Sender(Stateful, ABC):
    """A rule for what to say, which serves `n_agents` agents at once: all of a batch's, or one node.

    A subclass writes `choose`. If it keeps arrays between calls, it names them in `kept`, so that
    checkpoints hold them, and clears them in `reset`. Further arguments of its `__init__` are its options.
    """

    rounds: ClassVar[int] = 3
    memory: ClassVar[int | None] = 0
    coder: ClassVar[str] = "short"
    """The defaults that it brings for those options. No `memory` means as long as a prediction holds."""
    always_speaks: ClassVar[bool] = False
    """Whether an agent with no object to send still sends a plain message. If not, that costs no bytes."""

    def __init__(self, n_agents: int) -> None:
        self.n_agents = n_agents

    @abstractmethod
    def choose(self, turn: Turn) -> Array | bool:
        """What to send: a bool for each object [rows, capacity], for each agent [rows], or for all."""

    def addresses(self, turn: Turn, rows: Array, receivers: Array) -> Array | bool:
        """To whom: a bool for each link [edges], from the agent in `rows` to the identity in `receivers`."""
        return True

    def aired(self, turn: Turn, messages: Sets, inboxes: Inboxes, own: bool) -> None:
        """Learn of decoded `messages`: each agent's `own` as it leaves, or those that it has just merged."""

    def reset(self, agents: Array) -> None:
        """These agents begin an episode."""

    @property
    def listens(self) -> bool:
        return type(self).aired is not Sender.aired

    @property
    def broadcasts(self) -> bool:
        return type(self).addresses is Sender.addresses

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
        return turn.known._replace(velocities=None).where(
            mask & (chosen[:, None] if chosen.ndim == 1 else chosen)
        )

    def addressed(self, turn: Turn, rows: Array, receivers: Array) -> Array:
        """bool [edges]: the links that `addresses` selects."""
        chosen = np.asarray(self.addresses(turn, rows, receivers))
        if chosen.dtype != bool or chosen.shape not in ((), rows.shape):
            raise UsageError(
                f"{type(self).__name__}.addresses must give one bool for each of {len(rows)} links, "
                f"not {chosen.dtype} {list(chosen.shape)}"
            )
        return np.broadcast_to(chosen, rows.shape)


class SendAll(Sender):
    """Every agent sends all that it knows, in every round."""

    coder, always_speaks = "plain", True

    def choose(self, turn: Turn) -> Array | bool:
        return True
