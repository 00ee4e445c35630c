"""Paths that a user types, as a flag, in a config file or in a call."""

import os
from pathlib import Path

from commzoo.errors import UsageError


def user_path(typed: str | os.PathLike[str]) -> Path:
    """The path that `typed` means, with a leading `~` or `~name` replaced by that user's home folder.

    A file's own name may start with `~`. It is taken so if it exists, or if it is written as `./~name`.
    """
    text = os.fspath(typed)
    try:
        if b"\0" in os.fsencode(text):
            raise ValueError("it holds a null character")
    except ValueError as error:
        raise UsageError(f"{text!r} cannot be a path: {error}") from error
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's also expands ./~name)
    if not str(path).startswith("~"):
        return path
    first = path.parts[0]
    if text.startswith("~") and not os.path.lexists(first):
        raise UsageError(f"cannot find the home folder {first} in {text}; for a name with ~, write ./{text}")
    return path.absolute()  # or whoever reads it next would take the ~ for a home folder
