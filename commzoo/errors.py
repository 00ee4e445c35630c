"""The error for input that its sender can correct."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause; the command line prints it bare."""


def one_line(cause: object) -> str:
    return " ".join(str(cause).split())


def unknown(kind: str, name: object, valid: Iterable[str]) -> UsageError:
    """The error for a misspelt name, with the nearest valid one and all the others."""
    names = {choice.lower(): choice for choice in valid}
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f" (did you mean {names[nearest[0]]!r}?)" if nearest else ""
    return UsageError(f"unknown {kind} {name!r}{hint}; choose from: {', '.join(names.values())}")
