"""Finished runs, grouped by task and method, and the figures that compare the groups."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from commzoo.errors import unknown
from commzoo.runs.report.statistics import Estimate, interquartile_mean, probability_of_improvement

ALL_TASKS = "all tasks"
_POINTS = 60  # in a curve
_SET_BY_TASK = ("steps", "worlds")  # their defaults differ from task to task


class Change(NamedTuple):
    """An option of evaluation, set to a value that the runs were not trained with."""

    option: str
    value: str

    def __str__(self) -> str:
        return f"{self.option}={self.value}"


@dataclass(frozen=True)
class Content:
    """The value of an option that named a folder. Two are equal if the folders held the same."""

    digest: str
    name: str = field(compare=False, repr=False)


class Entry(NamedTuple):
    """One finished run."""

    name: str
    options: Mapping[str, Any]
    """As they were resolved, by dotted name."""
    evaluation: Mapping[str, Any]
    curve: np.ndarray
    """[2, points]: steps, and the return in training."""
    changed: Mapping[Change, Mapping[str, Any]]
    """Further evaluations."""
    defaults: Mapping[str, Any] = {}
    """What options would have been if left alone. Some follow from the env or the messages."""
    reported: Sequence[str] = ()
    """Those figures of its evaluation that the env gave, such as `success`."""

    @property
    def task(self) -> str:
        return task_name(self.options)

    @property
    def scripted_score(self) -> float:
        """The unit in which tasks are comparable. It is 0 if the task has no script."""
        scripted = self.evaluation.get("scripted_return")
        return 0.0 if scripted is None else scripted - self.evaluation["random_return"]


def task_name(options: Mapping[str, Any]) -> str:
    """The env and its options, such as `Forage-v0 n_agents=4`. Runs with one name are compared."""
    own = {k.removeprefix("env_options."): v for k, v in options.items() if _is_env_option(k)}
    return " ".join([str(options.get("env")), *(f"{k}={_short(own[k])}" for k in sorted(own))])


def _is_env_option(name: str) -> bool:
    return name.startswith("env_options.")


def _short(value: Any) -> str:
    """As text, or as a checksum if it is as long as a maze's layout."""
    text = str(value)
    return text if len(text) <= 80 and "\n" not in text else f"#{zlib.crc32(text.encode()):08x}"


@dataclass(frozen=True)
class Row:
    """A line of a report's table: one method's runs, on one task or on all.

    `strata` holds the runs in a list for each task. Over all tasks, scores are shares of the script's.
    """

    task: str
    method: str
    strata: Sequence[Sequence[Entry]]

    @property
    def entries(self) -> list[Entry]:
        return [entry for stratum in self.strata for entry in stratum]

    @property
    def scores(self) -> list[np.ndarray]:
        return [np.array([e.evaluation["score"] / self._unit(e) for e in each]) for each in self.strata]

    def _unit(self, entry: Entry) -> float:
        return entry.scripted_score if self.task == ALL_TASKS else 1.0

    @cached_property
    def score(self) -> Estimate:
        errors = [np.mean([self._episode_error(entry) for entry in each]) for each in self.strata]
        shares = [len(each) / len(self.entries) for each in self.strata]
        error = float(np.linalg.norm(np.multiply(errors, shares)))  # tasks have episodes of their own
        return interquartile_mean(*self.scores, shared_error=error)

    def _episode_error(self, entry: Entry) -> float:
        return entry.evaluation.get("score_error", 0.0) / self._unit(entry)

    def under(self, change: Change) -> Row | None:
        """The same runs, evaluated with `change`. None unless all of them could be."""
        if self.task == ALL_TASKS or any(change not in entry.changed for entry in self.entries):
            return None
        entries = [entry._replace(evaluation=entry.changed[change]) for entry in self.entries]
        return Row(self.task, self.method, [entries])

    def beats(self, other: Row) -> Estimate:
        """The probability that one of these runs scores more than one of `other`."""
        return probability_of_improvement(self.scores, other.scores)

    @property
    def reported(self) -> list[str]:
        """The names of the env's own figures."""
        return (
            []
            if self.task == ALL_TASKS
            else sorted({name for each in self.entries for name in each.reported})
        )

    def mean(self, figure: str) -> float | None:
        """The runs' mean of a figure of their evaluations. None over several tasks, whose units differ."""
        values = [entry.evaluation.get(figure) for entry in self.entries]
        return None if None in values or self.task == ALL_TASKS else float(np.mean(np.array(values)))

    def typical(self) -> Entry:
        """The run with the median score, or the one just below."""
        return sorted(self.entries, key=lambda entry: entry.evaluation["score"])[(len(self.entries) - 1) // 2]

    def curve(self) -> tuple[np.ndarray, Estimate] | None:
        """Steps that all the runs cover, and the interquartile mean of their returns at each."""
        curves = [_thinned(entry.curve) for entry in self.entries if entry.curve.size]
        if not curves:
            return None
        first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
        steps = np.unique(np.linspace(min(first, last), last, _POINTS))
        return steps, interquartile_mean(np.stack([np.interp(steps, *curve) for curve in curves], -1))


def _thinned(curve: np.ndarray) -> np.ndarray:
    parts = np.array_split(curve, min(curve.shape[1], _POINTS), axis=1)
    return np.stack([part.mean(1) for part in parts], -1)


def _varying(entries: Sequence[Entry], names: Iterable[str]) -> list[str]:
    """The options in which the runs that have them differ, other than by their defaults."""

    def varies(name: str) -> bool:
        having = [entry for entry in entries if name in entry.options]
        values = {repr(entry.options[name]) for entry in having}
        return len(values) > 1 and any(entry.options[name] != entry.defaults.get(name) for entry in having)

    return list(filter(varies, names))


def _content_names(entries: Sequence[Entry], option: str) -> dict[Content, str]:
    """One name for each content, with its digest where the name alone would stand for two things."""
    values = [entry.options.get(option) for entry in entries]
    contents = [value for value in values if isinstance(value, Content)]
    names: dict[Content, str] = {}
    for content in sorted(contents, key=lambda content: (len(content.name), content.name)):
        names.setdefault(content, content.name)
    taken = Counter([*names.values(), *{value for value in values if isinstance(value, str)}])
    return {each: name if taken[name] == 1 else f"{name}#{each.digest[:6]}" for each, name in names.items()}


def _method_name(entry: Entry, contents: Mapping[str, Mapping[Content, str]]) -> str:
    """`contents` has an entry for each option that tells methods apart."""
    words = []
    for option, names in contents.items():
        if option not in entry.options:  # it belongs to another algorithm
            continue
        value = entry.options[option]
        text = _short(names[value] if isinstance(value, Content) else value)
        words.append(text if option == "comms" else f"{option}={text}")
    return " ".join(words) or "all runs"


def _method_options(tasks: Mapping[str, Sequence[Entry]], ignore: Sequence[str]) -> list[str]:
    """`comms`, and the other options in which the runs differ."""
    entries = [entry for group in tasks.values() for entry in group]
    names = dict.fromkeys(["comms", *(name for entry in entries for name in entry.options)])
    free = [name for name in names if name not in ("env", "seed") and not _is_env_option(name)]
    for name in ignore:
        if name not in free:
            raise unknown("option to ignore", name, free)
    differing = {"comms", *_varying(entries, (name for name in free if name not in _SET_BY_TASK))}
    differing.update(name for group in tasks.values() for name in _varying(group, _SET_BY_TASK))
    return [name for name in free if name in differing and name not in ignore]


def compare(entries: Sequence[Entry], ignore: Sequence[str] = ()) -> dict[str, list[Row]]:
    """By task, a row for each method, best first. Methods that have run on every task are also pooled."""
    tasks: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: (entry.task, entry.name)):
        tasks.setdefault(entry.task, []).append(entry)
    contents = {option: _content_names(entries, option) for option in _method_options(tasks, ignore)}
    methods: dict[str, dict[str, list[Entry]]] = {}
    for task, group in tasks.items():
        for entry in group:
            methods.setdefault(_method_name(entry, contents), {}).setdefault(task, []).append(entry)
    rows = {task: [Row(task, m, [by[task]]) for m, by in methods.items() if task in by] for task in tasks}
    if len(tasks) > 1 and all(entry.scripted_score > 0 for entry in entries):
        pooled = [Row(ALL_TASKS, m, [*by.values()]) for m, by in methods.items() if len(by) == len(tasks)]
        rows = {ALL_TASKS: pooled} | rows if pooled else rows
    return {task: sorted(group, key=lambda row: -row.score.value) for task, group in rows.items()}
