"""Progress bars, on standard error so that standard output holds results alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(label: str, total: int, show: bool) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes the amount done so far and a note to show beside it."""
    columns = (
        TextColumn("{task.description:<22}", markup=False),
        BarColumn(20),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
    )
    console = Console(stderr=True, quiet=not show)
    with Progress(
        *columns, console=console, refresh_per_second=2, redirect_stdout=False, disable=not show
    ) as bars:
        bar = bars.add_task(label, total=total, note="")
        yield lambda done, note: bars.update(bar, completed=done, note=note)
