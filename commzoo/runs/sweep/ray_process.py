"""A process of its own that starts or joins Ray for a sweep.

Ray's settings are environment variables that it reads once, some as it is imported. In a new process they
hold whatever the caller has imported, and they leave the caller's own later use of Ray alone.
"""

import logging
import os
import pickle
import secrets
import site
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

from commzoo.errors import UsageError
from commzoo.runs.scratch import scratch_folder
from commzoo.runs.sweep.ray_tasks import RayTasks

_SHUTDOWN_SECONDS = 60
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name this works on any system. A new Ray stays on loopback, and no driver opens a socket
    # towards a public DNS server to learn its own address. One that joins a cluster takes its node's.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class RayProcess:
    """Has the methods of `RayTasks`, which the other process carries out.

    It joins the cluster at `address`. With None it starts one on this machine, in which each of the
    `named_gpus`, such as `cuda:1`, is a resource.
    """

    def __init__(self, address: str | None, named_gpus: Collection[str] = ()) -> None:
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        # The end of its input ends it, even if we are killed. In its own session it hears no Ctrl-C.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | _SETTINGS | {"PYTHONPATH": search_path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            self._ask(address, list(named_gpus), sys.argv[:1])
        except BaseException:
            self._process.terminate()
            self.close()
            raise

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._ask, method)

    def _ask(self, *request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except BrokenPipeError, EOFError, pickle.UnpicklingError:
            raise UsageError("Ray has stopped; the same command continues the sweep") from None
        if isinstance(answer, UsageError):
            raise answer
        return answer

    def close(self) -> None:
        """End the tasks, and the cluster if it is our own."""
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_SHUTDOWN_SECONDS)
        self._process.kill()
        self._process.wait()


@contextmanager
def _started(named_gpus: Collection[str]) -> Iterator[None]:
    """A new Ray on this machine, which contacts no other, and needs no home folder."""
    real_homes = dict.fromkeys(("HOME", "USERPROFILE"), os.path.expanduser("~"))  # noqa: PTH111 (may raise)
    os.environ["PYTHONUSERBASE"] = site.getuserbase()  # for packages that were installed with --user
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    with scratch_folder() as home:
        # Even with statistics off, Ray asks cloud metadata servers where it runs, unless this file says.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        os.environ |= dict.fromkeys(real_homes, str(home))
        import ray

        with ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0} | dict.fromkeys(named_gpus, 1),  # it would ask them about TPUs too
            runtime_env={"env_vars": real_homes},
            logging_level=logging.ERROR,
        ):
            yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    with ray.init(address, logging_level=logging.ERROR):
        yield


def _serve(requests: BinaryIO, answers: BinaryIO) -> None:
    def answer(value: object) -> None:
        pickle.dump(value, answers)
        answers.flush()

    # Ray lets workers import from the folder of the script that `sys.argv` names.
    address, named_gpus, sys.argv[:1] = pickle.load(requests)
    with ExitStack() as stack:
        try:
            stack.enter_context(_joined(address) if address else _started(named_gpus))
        except Exception as error:  # Ray raises many kinds, the plain Exception among them
            attempt = f"join a Ray cluster at {address}" if address else "start Ray"
            answer(UsageError(f"cannot {attempt}: {error}"))
            return
        tasks = stack.enter_context(closing(RayTasks()))
        answer(None)
        while True:
            method, *arguments = pickle.load(requests)
            answer(getattr(tasks, method)(*arguments))


def main() -> None:
    with (
        suppress(BrokenPipeError, EOFError, pickle.UnpicklingError),  # the sweep has ended
        os.fdopen(os.dup(sys.stdout.fileno()), "wb") as answers,
    ):
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what Ray and its workers print is no answer
        _serve(sys.stdin.buffer, answers)


if __name__ == "__main__":
    main()
