"""Dataclasses of options that check their own names, types and ranges.

This is not pydantic, which in 2.14 adds 55 ms to an import of 165, and would still need our own type checks:
lax, it takes True for 1 and "3" for 3; strict, it refuses NumPy's integers, and paths given as text.
"""

import math
import os
import pkgutil
import tomllib
from collections.abc import Container, Iterable, Mapping
from dataclasses import MISSING, asdict, dataclass, fields
from functools import cache, reduce
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Self,
    TypeAliasType,
    get_args,
    get_origin,
    get_type_hints,
)

from commzoo.errors import UsageError, unknown
from commzoo.paths import user_path

MAX_CONFIG_BYTES = 2**20


@dataclass(frozen=True)
class Between:
    """Inclusive bounds on a number, written `Annotated[int, Between(1, 8)]`."""

    low: float
    high: float = math.inf

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"at least {self.low:,}"
        return f"from {self.low:,} to {self.high:,}"


type Count = Annotated[int, Between(1)]
type Fraction = Annotated[float, Between(0, 1)]
type NonNegative = Annotated[float, Between(0)]
type Seed = Annotated[int, Between(0, 2**32 - 1)]

_ACCEPTED: dict[type, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "true or false"),
    str: (str, "text"),
    Path: (str | os.PathLike, "a path"),
    dict: (Mapping, "a table of names and values"),
}


def is_options(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Options)


def unaliased(hint: Any) -> Any:
    return unaliased(hint.__value__) if isinstance(hint, TypeAliasType) else hint


def checked(name: str, value: Any, hint: Any) -> Any:
    """`value` as the plain type that `hint` names, or a UsageError about `name`."""
    hint = unaliased(hint)
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        value = checked(name, value, parts[0])
        for bounds in parts[1:]:
            if isinstance(bounds, Between) and not bounds.low <= value <= bounds.high:
                raise UsageError(f"{name} must be {bounds}, not {value!r}")
        return value
    if origin is UnionType:
        if value is None and NoneType in parts:
            return None
        return checked(name, value, next((part for part in parts if type(value) is part), parts[0]))
    if origin is Literal:
        if value not in parts:
            raise unknown(name, value, map(str, parts))
        return value
    if origin is list:
        several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        return [checked(name, each, parts[0]) for each in (value if several else [value])]
    kind = origin or hint
    if is_options(kind):
        return value if isinstance(value, kind) else kind.of(checked(name, value, dict))
    if kind not in _ACCEPTED:
        return value
    accepted, words = _ACCEPTED[kind]
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise UsageError(f"{name} must be {words}, not {value!r}")
    if kind is float and not math.isfinite(value):
        raise UsageError(f"{name} must be finite, not {value!r}")
    return user_path(value) if kind is Path else kind(value)


@cache
def _hints(cls: type) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in fields(cls)}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every set of options. Each field is checked against its annotation."""

    renamed: ClassVar[dict[str, str]] = {}
    """Today's name for each option `table.name` that stored runs and released programs may hold."""
    formerly: ClassVar[dict[str, Any]] = {}
    """What runs had that were stored before these options existed, where that is not the default."""

    def __post_init__(self) -> None:
        for name, hint in _hints(type(self)).items():  # type: ignore[arg-type]
            object.__setattr__(self, name, checked(name, getattr(self, name), hint))

    @classmethod
    def check_names(cls, names: Iterable[str]) -> None:
        for name in names:
            if name not in _hints(cls):  # type: ignore[arg-type]
                raise unknown("option", name, _hints(cls))  # type: ignore[arg-type]

    @classmethod
    def current(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """`values` under today's names."""
        values = dict(values)
        for old, new in cls.renamed.items():
            table, _, name = old.partition(".")
            if isinstance(values.get(table), Mapping) and name in values[table]:
                values[table] = dict(values[table])
                value = values[table].pop(name)
                if values.setdefault(new, value) != value:
                    raise UsageError(f"{old} is another name for {new}, but they differ")
        return values

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The `current` form of what a run holds."""
        return cls.formerly | cls.current(values)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Build from names that a user typed or a file held."""
        values = cls.current(values)
        cls.check_names(values)
        for field in fields(cls):
            if field.default is MISSING and field.default_factory is MISSING and field.name not in values:
                raise UsageError(f"option {field.name!r} is required")
        return cls(**values)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes`, which reach into nested tables."""
    result = dict(base)
    for name, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        result[name] = overlaid(base[name], value) if nested else value
    return result


def dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with names such as `channel.loss`."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= (
            dotted(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
        )
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `dotted`."""
    table: dict[str, Any] = {}
    for name, value in flat.items():
        table = overlaid(table, reduce(lambda inner, key: {key: inner}, name.split(".")[::-1], value))
    return table


def number(text: str) -> int | float:
    """A float, unless it is a whole number with an exponent, as in 2e6."""
    value = float(text)
    return int(value) if "e" in text.lower() and value.is_integer() else value


def from_file(path: str | Path, /, **changes: Any) -> dict[str, Any]:
    """The options in a TOML file, with `changes`, for any job: `train(**from_file("a.toml", seed=1))`."""
    try:
        with user_path(path).open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_CONFIG_BYTES:,} bytes")
        text = content.decode("utf-8-sig")
        return overlaid(_as_options(tomllib.loads(text, parse_float=number)), changes)
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {path} as TOML in UTF-8: {error}") from error


def _as_options(value: Any) -> Any:
    """A file may spell a name as its flag does: `env-options`."""
    if isinstance(value, dict):
        table = {name.replace("-", "_"): _as_options(each) for name, each in value.items()}
        if len(table) < len(value):
            raise ValueError("a name is there twice, with - and with _")
        return table
    if isinstance(value, list):
        return [_as_options(each) for each in value]
    return value


def names_code(text: str) -> bool:
    """Whether it has the form module:Name, which few paths with a colon have."""
    module, _, name = text.partition(":")
    return all(word.isidentifier() for word in f"{module}.{name}".split("."))


def refuse_code(names: Mapping[str, str | None], typed: Container[str]) -> None:
    """`names`, by option, come from a file. One may be module:Name only if the user has `typed` it again."""
    for option, name in names.items():
        if name and ":" in name and option not in typed:
            raise UsageError(f"a file never makes commzoo import code; to allow it, add --{option} {name}")


def named_object(name: str) -> Any:
    """What a user's `module:Name` stands for."""
    if not names_code(name):  # a dotted name would import too, unseen by `refuse_code`
        raise UsageError(f"{name!r} must have the form module:Name")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"cannot import {name!r}: {error}") from error


def imported[T](name: str, base: type[T]) -> type[T]:
    """The subclass of `base` that a user's `module:Name` stands for."""
    found = named_object(name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UsageError(f"{name!r} is not a subclass of {base.__module__}.{base.__name__}")
    return found
