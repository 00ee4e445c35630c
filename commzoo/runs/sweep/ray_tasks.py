"""Runs as Ray tasks. All that goes in or comes out is plain data, so the caller may be another process."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from commzoo.errors import UsageError
from commzoo.runs import transfer

type Resources = Mapping[str, float]
"""Amounts by Ray's names: `CPU`, `GPU`, and `cuda:N` for one particular GPU."""


@dataclass(frozen=True)
class Node:
    """A machine of the cluster."""

    resources: Resources
    autoscaled: bool = False
    """Whether an autoscaler started it, and so may start others."""


@dataclass(frozen=True)
class Ended:
    """The task is over. `cause` says what went wrong, if anything."""

    cause: str | None = None


@dataclass(frozen=True)
class Lost:
    """The task's worker, or its machine, has died."""

    cause: str


type News = transfer.RunFiles | Ended | Lost


class RayTasks:
    """The tasks that are under way, by number, on the Ray that this process has joined."""

    def __init__(self) -> None:
        import ray

        self._ray: Any = ray
        self._numbers, self._streams = count(), dict[int, Any]()
        # Ray's own retries would start again from the files that were first sent.
        self._on_cpu = self._ray.remote(max_retries=0)(_on_worker)
        # CUDA binds a process for good to the GPUs that it first sees, so each run needs a new worker.
        self._on_gpu = self._ray.remote(max_retries=0, max_calls=1)(_on_worker)

    def nodes(self) -> list[Node]:
        alive = (node for node in self._ray.nodes() if node["Alive"])
        return [Node(node["Resources"], "ray.io/node-group" in node.get("Labels", {})) for node in alive]

    def submit(self, files: transfer.RunFiles, work: bytes, needs: Resources) -> int:
        """Start the pickled function `work` on a copy of the run in `files`."""
        others = dict(needs)
        cpus, gpus = others.pop("CPU"), others.pop("GPU", 0)
        task = self._on_gpu if gpus or others else self._on_cpu
        number = next(self._numbers)
        self._streams[number] = task.options(num_cpus=cpus, num_gpus=gpus, resources=others).remote(
            files, work
        )
        return number

    def news(self, seconds: float) -> tuple[int, News] | None:
        """What one of the tasks has to tell, if any has within `seconds`."""
        ready, _ = self._ray.wait(list(self._streams.values()), timeout=seconds)
        if not ready:
            return None
        number = next(number for number, stream in self._streams.items() if stream is ready[0])
        stream, errors = self._streams.pop(number), self._ray.exceptions
        try:
            files = self._ray.get(next(stream))
        except StopIteration:
            return number, Ended()
        except errors.RayTaskError as error:
            plain = isinstance(error.cause, UsageError | OSError)
            return number, Ended(str(error.cause) if plain else f"{error.cause!r}\n{error.traceback_str}")
        except errors.RayError as error:
            self._ray.cancel(stream, force=True)
            return number, Lost(str(error))
        self._streams[number] = stream  # now last, so that every run gets its turn
        return number, files

    def cancel(self, number: int) -> None:
        self._ray.cancel(self._streams.pop(number), force=True)

    def close(self) -> None:
        for number in list(self._streams):
            self.cancel(number)


def _on_worker(files: transfer.RunFiles, work: bytes) -> Iterator[transfer.RunFiles]:
    yield from transfer.work_on_copy(files, pickle.loads(work))
