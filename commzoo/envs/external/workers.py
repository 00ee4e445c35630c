"""Copies of an env in another process, so that envs written in Python step on all cores.

A worker is forked, and so sees the env's code and settings exactly as its parent does, whether they came from
a notebook, a script without a main guard, or a change made at run time.
"""

import os
import signal
import sys
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import psutil

from commzoo.envs.external import global_draws
from commzoo.envs.external.copies import Copies
from commzoo.errors import UsageError, one_line

AVAILABLE = sys.platform == "linux"  # elsewhere, forking is missing or unsafe
_SECONDS_TO_CLOSE = 30
_HINT = "--workers 1 keeps every env in the main process"
_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


class Worker:
    """Serves calls to the `Copies` that `build` gives. Each `ask` has one `answer`."""

    def __init__(self, build: Callable[[], Copies]) -> None:
        self._connection, theirs = Pipe()
        _connections.add(self._connection)
        _flush()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # a worker uses none of our threads' locks
            self.pid = os.fork()
        if not self.pid:
            _serve(theirs, build)
        theirs.close()
        self._process = psutil.Process(self.pid)

    def ask(self, method: str, *arguments: Any) -> None:
        with suppress(OSError):  # `answer` says why
            self._connection.send((method, arguments))

    def answer(self) -> Any:
        try:
            # A simulator that the worker started may hold the pipe open after the worker's death.
            while not self._connection.poll(1):
                if self._process.status() == psutil.STATUS_ZOMBIE:
                    raise EOFError
            failed, result = self._connection.recv()
        except (EOFError, OSError) as error:
            raise UsageError(
                f"a worker that steps the envs died ({self._how_it_ended()}); {_HINT}"
            ) from error
        if failed:
            raise UsageError(result)
        return result

    def _how_it_ended(self) -> str:
        status = self.close()
        return signal.Signals(-status).name if status and status < 0 else f"exit status {status}"

    def close(self) -> int | None:
        """Let it close its envs and end. Returns its exit status."""
        self._connection.close()
        try:
            return self._process.wait(_SECONDS_TO_CLOSE)
        except psutil.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


def _serve(connection: Connection, build: Callable[[], Copies]) -> NoReturn:
    """Until the parent closes the connection, or dies."""
    status, copies = 1, None
    try:
        for inherited in _connections:
            inherited.close()
        global_draws.scramble()
        # These reach the whole process group, but the parent needs its workers to end its update.
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
            signal.signal(number, lambda *_: None)
        with suppress(EOFError, OSError):
            while True:
                method, arguments = connection.recv()
                try:
                    copies = copies or build()
                    answer = False, getattr(copies, method)(*arguments)
                except Exception as error:
                    answer = True, f"{one_line(error)}, in a worker; {_HINT}"
                connection.send(answer)
        if copies:
            copies.close()
        _flush()
        status = 0
    finally:
        os._exit(status)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
