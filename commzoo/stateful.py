"""Objects whose running state a checkpoint can hold, by the calls that torch's modules have."""

from collections.abc import Mapping
from typing import Any, ClassVar


class Stateful:
    """A state is a nest of dicts, lists, arrays, tensors and plain values. Its arrays are not copies."""

    kept: ClassVar[tuple[str, ...]] = ()
    """The attributes that change as the object runs."""

    def state_dict(self) -> dict[str, Any]:
        return {name: _state_of(getattr(self, name)) for name in self.kept}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over the state of an object that was built in the same way."""
        for name in self.kept:
            setattr(self, name, _restored(getattr(self, name), state[name]))


def _state_of(part: Any) -> Any:
    if hasattr(part, "state_dict"):
        return part.state_dict()
    return [_state_of(each) for each in part] if isinstance(part, list | tuple) else part


def _restored(part: Any, state: Any) -> Any:
    if hasattr(part, "load_state_dict"):
        part.load_state_dict(state)
        return part
    if isinstance(part, list | tuple):
        parts = [_restored(*pair) for pair in zip(part, state, strict=True)]
        return getattr(part, "_make", type(part))(parts)
    return state
