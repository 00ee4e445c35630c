"""A comparison as CSV."""

import csv
import io
from collections.abc import Mapping, Sequence

from commzoo.runs.comparison import Row

_MEANS = ("mean_return", "random_return", "scripted_return", "bytes_sent")
_BEATS = ("beats_next", "beats_next_low", "beats_next_high")
HEADER = ("task", "method", "runs", "score_iqm", "score_low", "score_high", *_MEANS, *_BEATS, "run_names")


def _text(words: str) -> str:
    """A spreadsheet would make a formula, number or date of anything that does not start with a letter."""
    return words if words[:1].isalpha() else f"'{words}"


def as_csv(comparison: Mapping[str, Sequence[Row]]) -> bytes:
    """A line for each task and method. `beats_next` is against the method on the next line."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(HEADER)
    for rows in comparison.values():
        for row, following in zip(rows, [*rows[1:], None], strict=True):
            figures = [
                *row.score,
                *map(row.mean, _MEANS),
                *(row.beats(following) if following else [None] * 3),
            ]
            writer.writerow(
                [
                    _text(row.task),
                    _text(row.method),
                    len(row.entries),
                    *("" if figure is None else f"{figure:.6g}" for figure in figures),
                    _text(" | ".join(entry.name for entry in row.entries)),
                ]
            )
    return text.getvalue().encode("utf-8-sig", "replace")  # without the mark, Excel misreads other alphabets
