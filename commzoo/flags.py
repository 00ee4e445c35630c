"""Command-line flags for a dataclass of options. Values stay as typed: the options check themselves.

This is not tyro, which in 1.0.17 takes 6 times as long (77 ms for `train`), words a mistake in 6 to 18 lines,
and refuses `--steps 2e4`, `--channel.budget none` and `--env-options NAME=VALUE`.
"""

import argparse
import ast
import inspect
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn, get_args, get_origin, get_type_hints

from commzoo.errors import UsageError, unknown
from commzoo.options import Options, from_file, is_options, number, unaliased

# Fields that are typed without a flag. A config file may give them too, so the parser requires neither.
_POSITIONALS = {"run": ("?", "[run] "), "runs": ("*", "run [run ...] "), "file": ("?", "file ")}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def _literal(text: str) -> Any:
    """A number, truth value, none or list where the text reads as one, else the text."""
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    for read in (int, number, json.loads):
        with suppress(ValueError):
            return read(text)
    if text.startswith("[") and text.endswith("]"):  # whose words need no quotes
        return [_literal(each.strip()) for each in text[1:-1].split(",")]
    return text


def _pair(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.replace("-", "_"), _literal(value)


def _descriptions(config: type) -> Iterator[tuple[str, str]]:
    """The docstring under each field, a subclass's after its base's."""
    for kind in reversed(config.__mro__[:-1]):
        body = ast.parse(inspect.getsource(kind)).body[0].body  # type: ignore[attr-defined]
        for field, after in pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                yield ast.unparse(field.target), ast.literal_eval(after.value)


def _form(name: str, hint: Any) -> dict[str, Any]:
    """How argparse is to read a field's flag."""
    hint = unaliased(hint)
    kinds = {get_origin(each) or each for each in map(unaliased, (hint, *get_args(hint)))}
    if dict in kinds:
        return {"type": _pair, "nargs": "+", "action": "extend", "metavar": "NAME=VALUE"}
    if bool in kinds and list not in kinds:
        return {"action": argparse.BooleanOptionalAction}
    form = {"type": str if kinds & {str, Path} else _literal, "metavar": name.upper()}
    return form | {"nargs": "+"} if list in kinds else form


def _add(parser: argparse.ArgumentParser, config: type, prefix: str = "") -> Iterator[str]:
    """Yields the flags that it adds. Those of the class's own fields come before its bases'."""
    hints, descriptions = get_type_hints(config), dict(_descriptions(config))
    own = inspect.get_annotations(config)
    for field in sorted(fields(config), key=lambda field: field.name not in own):
        hint = hints[field.name]
        if is_options(hint):
            yield from _add(parser, hint, f"{prefix}{field.name}.")
            continue
        default = "" if field.default in (MISSING, None) else f" (default: {field.default})"
        about = (descriptions.get(field.name, "") + default).replace("%", "%%")
        if field.name in _POSITIONALS:
            parser.add_argument(field.name, nargs=_POSITIONALS[field.name][0], help=about)
            continue
        flag = "--" + (prefix + field.name).replace("_", "-")
        parser.add_argument(flag, help=about, **_form(field.name, hint))
        yield flag


def parse(config: type[Options], words: Sequence[str], program: str, about: str) -> dict[str, Any]:
    """Only the options that `words` and their config file give, nested as `config` is, and perhaps `json`."""
    parser = _Parser(program, description=about, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    positionals = (_POSITIONALS[field.name][1] for field in fields(config) if field.name in _POSITIONALS)
    parser.usage = f"{program} {''.join(positionals)}[options]"
    flags = ["--json", "--config", *_add(parser, config)]
    for old in config.renamed:
        parser.add_argument(f"--{old}", type=_literal, help=argparse.SUPPRESS)
    parser.add_argument("--config", metavar="FILE.toml", help="Read options from a file. Flags override it.")
    parser.add_argument(
        "--json", action="store_true", help="Print the result as JSON, alone on standard output."
    )
    given, rest = parser.parse_known_args(words)
    if rest:
        raise unknown("flag", rest[0].partition("=")[0], flags)
    options: dict[str, Any] = {}
    for name, value in vars(given).items():
        group, _, leaf = name.rpartition(".")
        is_table = isinstance(value, list) and value and isinstance(value[0], tuple)
        if is_table and (twice := [key for key, count in Counter(k for k, _ in value).items() if count > 1]):
            raise UsageError(f"--{name.replace('_', '-')} gives {twice[0]} twice")
        (options.setdefault(group, {}) if group else options)[leaf] = dict(value) if is_table else value
    as_json = {"json": options.pop("json")} if "json" in options else {}
    if "config" in options and "file" in get_type_hints(config):  # its name may matter, as to a sweep
        if "file" in options:
            raise UsageError("name one TOML file, with or without --config")
        options["file"] = options.pop("config")
    if "config" in options:
        options = from_file(options.pop("config"), **options)
        config.check_names(options)
    return options | as_json
