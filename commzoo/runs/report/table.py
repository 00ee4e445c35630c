"""A comparison as CSV."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from commzoo.runs.report.comparison import Change, Row

_MEANS = ("mean_return", "random_return", "scripted_return", "bytes_sent")
_BEATS = ("beats_next", "beats_next_low", "beats_next_high")
_SCORE = ("score_iqm", "score_low", "score_high")
HEADER = ("task", "method", "runs", *_SCORE, *_MEANS, *_BEATS, "run_names", "against")


def _text(words: str) -> str:
    """A spreadsheet would make a formula, number or date of anything that does not start with a letter."""
    return words if words[:1].isalpha() else f"'{words}"


def _lines(rows: Sequence[Row], against: str, reported: Sequence[str]) -> Iterator[list[str | int]]:
    for row, following in zip_longest(rows, rows[1:]):
        figures = [*row.score, *map(row.mean, _MEANS), *(row.beats(following) if following else [None] * 3)]
        yield [
            _text(row.task),
            _text(row.method),
            len(row.entries),
            *("" if figure is None else f"{figure:.6g}" for figure in figures),
            _text(" | ".join(entry.name for entry in row.entries)),
            against,
            *("" if mean is None else f"{mean:.6g}" for mean in map(row.mean, reported)),
        ]


def as_csv(comparison: Mapping[str, Sequence[Row]], changes: Sequence[Change]) -> bytes:
    """A line for each task and method, and then again for each of the `changes`.

    `beats_next` is against the method on the next line. The envs' own figures come last.
    """
    writer = csv.writer(text := io.StringIO())
    reported = sorted({name for rows in comparison.values() for row in rows for name in row.reported})
    writer.writerow([*HEADER, *map(_text, reported)])
    for rows in comparison.values():
        writer.writerows(_lines(rows, "", reported))
        for change in changes:
            writer.writerows(
                _lines([each for row in rows if (each := row.under(change))], _text(str(change)), reported)
            )
    return text.getvalue().encode("utf-8-sig", "replace")  # without the mark, Excel misreads other alphabets
