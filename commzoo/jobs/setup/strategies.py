"""What `--comms` chooses: how a team's agents come to know more than they sense.

A new strategy is a class and a line in STRATEGIES.
"""

from dataclasses import replace

from commzoo.agents.models.fine_tuned import FineTuned
from commzoo.agents.models.readers import Reader, Senses
from commzoo.agents.talk import Talk
from commzoo.comms import controls
from commzoo.comms.codecs.base import MAX_WIDTH
from commzoo.comms.fusion.knowledge import Knowledge
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.scheme import Scheme
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.comms.wrappers.learned import MessagePassingWorlds, message_size
from commzoo.comms.wrappers.oracle import OracleWorlds
from commzoo.comms.wrappers.perceived import perceived
from commzoo.envs.task import Bounds
from commzoo.envs.worlds import Worlds
from commzoo.options import imported, names_code
from commzoo.paths import user_path
from commzoo.pretrain.perception import PerceptionOptions


class Strategy:
    """Sets of objects travel through the frozen scheme that `--comms` names."""

    scheme_option = "comms"
    """The option that names the scheme."""
    sends_sets = True
    """Whether the scheme's codec carries the messages, so that teammates must have the same one."""
    rebuilds_scheme = False
    """Whether `scheme` makes another, which keeps only the named one's sizes and units."""
    takes_bounds = False
    """Whether `scheme` depends on the env's bounds."""
    talk: str | None = None
    """module:Name of the `Talk` that learns the messages from reward, if one does."""

    def scheme(self, named: Scheme, bounds: Bounds | None, seed: int) -> Scheme:
        """The scheme to use, given the `named` one, and the `bounds` of the env's objects if it has any."""
        return named

    def perception(self, size: int | None, messaging: Messaging) -> PerceptionOptions | None:
        """On raw readings: the stage that it has in place of a pretrained one with codes of this `size`."""
        return None

    def taken_from(self, scheme: Scheme) -> object:
        """If it `rebuilds_scheme`: all in its `scheme` that came from the named one."""
        raise NotImplementedError

    def worlds(self, batch: Worlds, scheme: Scheme, messaging: Messaging) -> KnowledgeWorlds:
        """`batch`, with observations of what each agent knows."""
        return FusedWorlds(batch, scheme, messaging)

    @property
    def reader_class(self) -> type[Reader] | None:
        """The reader that passes the messages, where that happens inside the policy."""
        return None

    def reader(self, senses: Senses, scheme: Scheme, messaging: Messaging, hidden: int) -> Reader:
        """A new one of `reader_class`."""
        raise NotImplementedError

    def message_size(self, scheme: Scheme, messaging: Messaging) -> int | None:
        """The floats in a message, where the policy's weights depend on that."""
        return None


class Control(Strategy):
    """It gets the capacity and bytes of the scheme that it is compared with."""

    scheme_option = "compared_with"


class NoMessages(Control):
    """Each agent knows what it senses and remembers."""

    sends_sets = False

    def worlds(self, batch: Worlds, scheme: Scheme, messaging: Messaging) -> FusedWorlds:
        return FusedWorlds(batch, scheme, replace(messaging, rounds=0))


class Oracle(Control):
    """Each agent knows what anyone on its team senses, with no channel."""

    sends_sets = False

    def worlds(self, batch: Worlds, scheme: Scheme, messaging: Messaging) -> OracleWorlds:
        batch, memory = perceived(batch, scheme.perception), messaging.steps_remembered
        memory = Knowledge(scheme, messaging, batch.sensor).memory if memory is None else memory
        return OracleWorlds(batch, scheme.codec.capacity, memory, scheme.codec.units())


class Raw(Control):
    """Sets are only sorted and padded. Under a budget, raw readings are shrunk to the size of a code."""

    rebuilds_scheme = takes_bounds = True

    def scheme(self, named: Scheme, bounds: Bounds | None, seed: int) -> Scheme:
        return controls.raw(named.codec, bounds)

    def perception(self, size: int | None, messaging: Messaging) -> PerceptionOptions:
        few_bytes = messaging.channel.packet or messaging.short
        return PerceptionOptions(encoder="pixels", size=size if few_bytes else MAX_WIDTH)

    def taken_from(self, scheme: Scheme) -> object:
        return scheme.codec.settings


class Untrained(Control):
    """The encoder of raw readings, or else the codec, has the weights that pretraining starts from."""

    rebuilds_scheme = True

    def scheme(self, named: Scheme, bounds: Bounds | None, seed: int) -> Scheme:
        return controls.untrained(named.codec, seed)

    def perception(self, size: int | None, messaging: Messaging) -> PerceptionOptions:
        return PerceptionOptions(size=size, steps=0)

    def taken_from(self, scheme: Scheme) -> object:
        codec = scheme.codec
        return [codec.settings, type(codec).__name__, codec.shift.tolist(), codec.scale.tolist()]


class Learned(Control):
    """Messages are learned from reward alone. The class is imported only when it is needed."""

    sends_sets = False
    talk: str

    def __init__(self, talk: str) -> None:
        self.talk = talk

    def perception(self, size: int | None, messaging: Messaging) -> PerceptionOptions:
        return PerceptionOptions(encoder="pixels", size=MAX_WIDTH)

    def worlds(self, batch: Worlds, scheme: Scheme, messaging: Messaging) -> MessagePassingWorlds:
        return MessagePassingWorlds(batch, scheme, messaging)

    @property
    def reader_class(self) -> type[Talk]:
        return imported(self.talk, Talk)  # type: ignore[type-abstract]

    def reader(self, senses: Senses, scheme: Scheme, messaging: Messaging, hidden: int) -> Reader:
        return self.reader_class(senses, self.message_size(scheme, messaging), hidden)

    def message_size(self, scheme: Scheme, messaging: Messaging) -> int:
        return message_size(scheme, messaging)


class FineTuning(Strategy):
    """The named scheme runs inside the policy, where reward changes a copy of it."""

    def worlds(self, batch: Worlds, scheme: Scheme, messaging: Messaging) -> MessagePassingWorlds:
        return MessagePassingWorlds(batch, scheme, messaging)

    @property
    def reader_class(self) -> type[Reader]:
        return FineTuned

    def reader(self, senses: Senses, scheme: Scheme, messaging: Messaging, hidden: int) -> Reader:
        return FineTuned(senses, scheme, messaging)


STRATEGIES: dict[str, Strategy] = {
    "none": NoMessages(),
    "ideal": Oracle(),
    "raw": Raw(),
    "untrained": Untrained(),
    "commnet": Learned("commzoo.agents.models.rivals:CommNet"),
    "attention": Learned("commzoo.agents.models.rivals:Attention"),
}
_FROZEN = Strategy()


def strategy_for(comms: str) -> Strategy:
    if comms in STRATEGIES:
        return STRATEGIES[comms]
    return Learned(comms) if names_code(comms) and not user_path(comms).exists() else _FROZEN
