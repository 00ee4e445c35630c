"""What `--send` chooses. A new sender is a class and a line in `SENDERS`."""

import inspect
from collections.abc import Mapping
from typing import Any

from commzoo.comms.network.news import News
from commzoo.comms.network.sender import SendAll, Sender
from commzoo.errors import UsageError, unknown
from commzoo.options import imported, names_code

SENDERS: dict[str, type[Sender]] = {"all": SendAll, "news": News}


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


def built_sender(kind: type[Sender], n_agents: int, options: Mapping[str, Any]) -> Sender:
    """`options` are the further arguments of its `__init__`."""
    _, *parameters = inspect.signature(kind).parameters.values()
    names = [each.name for each in parameters]
    if not any(each.kind is each.VAR_KEYWORD for each in parameters) and (wrong := options.keys() - names):
        if not names:
            raise UsageError(f"the sender {kind.__name__} takes no options, not {min(wrong)}")
        raise unknown(f"option of {kind.__name__}", min(wrong), names)
    for each in parameters:
        named = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        if named and each.default is each.empty and each.name not in options:
            raise UsageError(f"the sender {kind.__name__} needs the option {each.name}")
    return kind(n_agents, **options)
