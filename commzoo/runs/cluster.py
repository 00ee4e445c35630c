"""Runs spread over Ray. Each has its folder here; a worker gets a copy, and sends back every checkpoint."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from commzoo.errors import UsageError
from commzoo.runs import parcels
from commzoo.runs.folder import CHECKPOINT, Run
from commzoo.runs.scratch import remove_abandoned

MAX_LOSSES = 3  # of a run's worker, with no checkpoint between them: then it is the run that kills them


@contextmanager
def connected(address: str | None) -> Iterator[Errands]:
    """Ray: the caller's own if it is running, else the cluster at `address`, else a new one on loopback."""
    settings = {"RAY_USAGE_STATS_ENABLED": "0"}
    if not address:  # despite its name, this keeps Ray on loopback on any system
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with ExitStack() as stack:
        try:
            import ray
        except ImportError:
            raise UsageError("a sweep needs Ray: install commzoo with the extra [ray]") from None
        stack.callback(remove_abandoned)  # last of all: cancelling an errand kills its worker
        if ours := not ray.is_initialized():
            stack.callback(ray.shutdown)
            with patch.dict(os.environ, settings):
                _connect(ray, address) if address else _start(ray)
        errands = Errands(ray, fixed=ours and not address)
        stack.callback(errands.cancel)
        yield errands


def _start(ray: ModuleType) -> None:
    # With the dashboard and the statistics off, Ray still starts its API server, whose one module then
    # asks cloud metadata servers where it runs. Tasks need no such server. Its look-up of TPUs asks them too.
    with (
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, logging_level=logging.ERROR)


def _connect(ray: ModuleType, address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise UsageError(f"cannot join a Ray cluster at {address}: {error}") from error


@dataclass
class Errand:
    run: Run
    work: Callable[[Path], object]
    """Takes a copy of the run's folder to its end. It is sent to the worker."""
    needs: Mapping[str, float]
    """Ray's resources: CPU and GPU."""
    done: Callable[[str | None], None]
    """Told here at the end what went wrong, if anything."""
    losses: int = 0


class Errands:
    """Errands that are under way. One whose worker is lost goes to another, from its last checkpoint."""

    def __init__(self, ray: ModuleType, fixed: bool) -> None:
        self.fixed = fixed
        """Whether no more machines can come."""
        self._ray, self._streams = ray, dict[Any, Errand]()
        # Ray's own retries would start again from the first parcel.
        self._task = ray.remote(max_retries=0)(_on_worker)
        self.resumed = 0
        """How often a run has been taken up after the loss of its worker."""

    def __len__(self) -> int:
        return len(self._streams)

    def room(self, needs: Mapping[str, float]) -> int:
        """How many errands with these `needs` the cluster, as it is now, can run at once."""
        have = self._ray.cluster_resources()
        return int(min(have.get(name, 0) / amount for name, amount in needs.items() if amount))

    def send(self, errand: Errand) -> None:
        task = self._task.options(num_cpus=errand.needs["CPU"], num_gpus=errand.needs["GPU"])
        self._streams[task.remote(parcels.packed(errand.run.path), errand.work)] = errand

    def attend(self, seconds: float) -> None:
        """Deal with the next news from a worker, if any comes within `seconds`."""
        errors = self._ray.exceptions
        for stream in self._ray.wait(list(self._streams), timeout=seconds)[0]:
            errand = self._streams.pop(stream)  # and put back last, so that every run gets its turn
            try:
                parcel = self._ray.get(next(stream))
            except StopIteration:
                errand.done(None)
            except errors.RayTaskError as error:
                plain = isinstance(error.cause, UsageError | OSError)
                errand.done(str(error.cause) if plain else f"{error.cause!r}\n{error.traceback_str}")
            except errors.RayError as error:
                self._ray.cancel(stream, force=True)
                errand.losses += 1
                if errand.losses < MAX_LOSSES:
                    self.resumed += 1
                    self.send(errand)
                else:
                    errand.done(f"its worker was lost {MAX_LOSSES} times in a row\n{error}")
            else:
                self._streams[stream] = errand
                parcels.deliver(parcel, errand.run)
                errand.losses = 0 if CHECKPOINT in parcel else errand.losses

    def cancel(self) -> None:
        while self._streams:
            stream, errand = self._streams.popitem()
            self._ray.cancel(stream, force=True)
            errand.done(None)


def _on_worker(parcel: parcels.Parcel, work: Callable[[Path], object]) -> Iterator[parcels.Parcel]:
    yield from parcels.worked_on(parcel, work)
