"""Ctrl-C and SIGTERM, put off until the work in hand can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Stopped(KeyboardInterrupt):
    """A signal has ended a run, which was saved first."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the signals that have come so far. A second Ctrl-C does not wait."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    in_main = threading.current_thread() is threading.main_thread()  # no other may handle signals
    before = {each: signal.signal(each, note) for each in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield received
    finally:
        for each, handler in before.items():
            signal.signal(each, signal.SIG_DFL if handler is None else handler)
