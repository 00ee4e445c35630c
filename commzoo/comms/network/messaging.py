"""The options of a team's messages."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from commzoo.comms.fusion.sets import MAX_TAG
from commzoo.comms.network.channel import Channel
from commzoo.comms.network.sender import Sender
from commzoo.comms.network.senders import built_sender, check_sender, sender_class
from commzoo.comms.scheme import Rounds
from commzoo.options import Between, Options, checked

type Memory = Annotated[int, Between(0, MAX_TAG - 1)]
type CoderName = Literal["plain", "short"]


@dataclass(frozen=True, kw_only=True)
class Messaging(Options):
    """How a team uses its scheme. Building this imports no sender, but its properties do."""

    rounds: Rounds | None = None
    """Rounds of messages in each step. Default: the sender's, which is 3 for `all` and 1 for `news`."""
    memory: Memory | None = None
    """Steps for which an object is remembered after anyone last sensed it. Default: the sender's, which is 0
    for `all`, and for `news` as long as a prediction holds."""
    channel: Channel = Channel()  # noqa: RUF009 (frozen)
    send: type[Sender] | str = "all"
    """What agents say: a name in `SENDERS`, or your own `Sender`, as a class or as module:Name."""
    send_options: dict[str, Any] = field(default_factory=dict)
    """The sender's options, such as repeat=8 surprise=2 for `news`."""
    coder: CoderName | None = None
    """`plain` sends the codec's latent, or a grid under a budget. `short` codes rounded values under the
    scheme's prior. Default: `plain` for `all` without a radio, and otherwise `short`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sender(self.send)

    @property
    def n_rounds(self) -> int:
        return self._or_the_senders("rounds", Rounds)

    @property
    def steps_remembered(self) -> int | None:
        """None means as long as a prediction holds."""
        return self._or_the_senders("memory", Memory | None)

    @property
    def short(self) -> bool:
        """Whether the coder is `short`."""
        if self.coder is None and self.channel.radio:
            return True
        return self._or_the_senders("coder", CoderName) == "short"

    def sender(self, n_agents: int) -> Sender:
        return built_sender(sender_class(self.send), n_agents, self.send_options)

    def _or_the_senders(self, name: str, hint: Any) -> Any:
        if (chosen := getattr(self, name)) is not None:
            return chosen
        kind = sender_class(self.send)
        return checked(f"{kind.__name__}.{name}", getattr(kind, name), hint)
