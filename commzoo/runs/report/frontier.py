"""Score against bytes sent: which methods nothing beats on fewer bytes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from commzoo.runs.report.comparison import Change, Row
from commzoo.runs.report.statistics import Estimate

# Any other change, such as more loss, makes another task, whose scores belong to another frontier.
_OF_MESSAGES = ("send", "coder", "rounds", "memory", "channel.budget", "channel.precision", "channel.radio")


class Point(NamedTuple):
    bytes_sent: float
    score: Estimate
    method: str
    comms: str
    """Points with the same have one frontier."""


def points_of(rows: Sequence[Row], changes: Sequence[Change]) -> list[Point]:
    """Each method as it was trained, and under those of the `changes` that are to its messages."""
    points = []
    for row in rows:
        changed = (row.under(change) for change in changes if change.option.startswith(_OF_MESSAGES))
        comms = row.entries[0].options.get("comms")
        for each in filter(None, (row, *changed)):
            if (sent := each.mean("bytes_sent")) is not None:
                points.append(Point(sent, each.score, row.method, str(getattr(comms, "name", comms))))
    return points


def frontier(points: Iterable[Point]) -> list[Point]:
    """Those that score more than any other with as few bytes, from the fewest up."""
    best: list[Point] = []
    for point in sorted(points, key=lambda point: (point.bytes_sent, -point.score.value)):
        if not best or point.score.value > best[-1].score.value:
            best.append(point)
    return best
