"""Runs spread over Ray. Each has its folder here; a worker gets a copy, and sends back every checkpoint."""

import pickle
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from commzoo.errors import UsageError
from commzoo.runs import transfer
from commzoo.runs.folder import CHECKPOINT, Run
from commzoo.runs.scratch import remove_abandoned
from commzoo.runs.sweep.ray_process import RayProcess
from commzoo.runs.sweep.ray_tasks import Ended, Lost, RayTasks, Resources

MAX_LOSSES = 3  # of a run's worker, with no checkpoint between them: then it is the run that kills them
NODE_WAIT = 30.0  # seconds for a node that fits a run, where nodes are started by hand and may be joining
LONG_NODE_WAIT = 900.0  # under an autoscaler, or for a node that was there and may come back


def starts_ray(address: str | None) -> bool:
    """Whether a sweep starts a Ray of its own, on this machine."""
    return not (address or _caller_has_ray())


def _caller_has_ray() -> bool:
    ray = sys.modules.get("ray")
    return ray is not None and ray.is_initialized()


@contextmanager
def connected(
    address: str | None, named_gpus: Collection[str] = (), node_wait: float | None = None
) -> Iterator[Scheduler]:
    """Ray: the caller's own if it is running, else the cluster at `address`, else a new one on loopback."""
    if not find_spec("ray"):
        raise UsageError("a sweep needs Ray: install commzoo with the extra [ray]")
    with ExitStack() as stack:
        stack.callback(remove_abandoned)  # last of all: closing the tasks kills their workers
        tasks = RayTasks() if _caller_has_ray() else RayProcess(address, named_gpus)
        stack.enter_context(closing(tasks))
        yield stack.enter_context(closing(Scheduler(tasks, starts_ray(address), node_wait)))


@dataclass
class Assignment:
    """A run, and what a worker is to do with it."""

    run: Run
    work: Callable[[Path], object]
    """Takes a copy of the run's folder to its end. It is pickled for the worker."""
    needs: Resources
    done: Callable[[str | None], None]
    """Called in this process at the end, with what went wrong, or None."""
    losses: int = 0


class Scheduler:
    """Assignments that are under way. One whose worker is lost goes to another, from its last checkpoint.

    No machine can join a cluster that is `fixed`. On any other, a run that fits no node waits for one, for
    `node_wait` seconds if that is given.
    """

    def __init__(self, tasks: RayTasks | RayProcess, fixed: bool, node_wait: float | None = None) -> None:
        self._tasks, self._fixed, self._node_wait = tasks, fixed, node_wait
        self._assignments: dict[int, Assignment] = {}
        self._nodes = tasks.nodes()
        # These two know needs by their `_described` form.
        self._have_fitted, self._deadlines = set[str](), dict[str, float]()
        self.resumed = 0
        """How often a run has been taken up after the loss of its worker."""

    def __len__(self) -> int:
        return len(self._assignments)

    def has_room(self, needs: Resources) -> bool:
        """Whether to send another run now. On a cluster one more waits, which tells an autoscaler to grow.

        Raises a UsageError if no node fits these `needs`, and none is expected any more.
        """
        self._require_node(needs)
        alike = sum(each.needs == needs for each in self._assignments.values())
        return alike < self._capacity(needs) + (not self._fixed)

    def _capacity(self, needs: Resources) -> int:
        """How many such runs the cluster holds at once. A run cannot be spread over nodes."""
        return sum(
            int(min(node.resources.get(name, 0) / amount for name, amount in needs.items()))
            for node in self._nodes
        )

    def _require_node(self, needs: Resources) -> None:
        described = _described(needs)
        if self._capacity(needs):
            self._have_fitted.add(described)
            self._deadlines.pop(described, None)
            return
        if self._fixed:
            raise UsageError(f"it needs {described}, and this machine has less")
        if described not in self._deadlines:
            likely = described in self._have_fitted or any(node.autoscaled for node in self._nodes)
            usual = LONG_NODE_WAIT if likely else NODE_WAIT
            seconds = usual if self._node_wait is None else self._node_wait
            self._deadlines[described] = time.monotonic() + seconds
            print(f"commzoo: no node has {described}; waiting {seconds:g} s for one", file=sys.stderr)
        if time.monotonic() >= self._deadlines[described]:
            raise UsageError(
                f"it needs {described} on one node, and none has that: ask for less, or raise --node-wait"
            )

    def send(self, assignment: Assignment) -> None:
        """Start the assignment on a worker, with a copy of its run as it stands."""
        try:
            files, work = transfer.read_files(assignment.run.path), pickle.dumps(assignment.work)
            number = self._tasks.submit(files, work, assignment.needs)
        except BaseException:
            assignment.done(None)  # which lets go of the run
            raise
        self._assignments[number] = assignment

    def attend(self, seconds: float) -> None:
        """Deal with the next news from a worker, if any comes within `seconds`, and with a lack of nodes."""
        match self._tasks.news(seconds):
            case number, Ended(cause):
                self._assignments.pop(number).done(cause)
            case number, Lost(cause):
                self._send_again(self._assignments.pop(number), cause)
            case number, dict(files):
                transfer.write_files(files, self._assignments[number].run)
                if CHECKPOINT in files:
                    self._assignments[number].losses = 0
        if not self._fixed:
            self._end_those_without_nodes()

    def _send_again(self, assignment: Assignment, cause: str) -> None:
        assignment.losses += 1
        if assignment.losses < MAX_LOSSES:
            self.resumed += 1
            self.send(assignment)
        else:
            assignment.done(f"its worker was lost {MAX_LOSSES} times in a row\n{cause}")

    def _end_those_without_nodes(self) -> None:
        self._nodes = self._tasks.nodes()
        for number, assignment in list(self._assignments.items()):
            try:
                self._require_node(assignment.needs)
            except UsageError as error:
                self._tasks.cancel(number)
                self._assignments.pop(number).done(str(error))

    def close(self) -> None:
        """Let go of the runs that are under way. Each keeps its last checkpoint."""
        while self._assignments:
            self._assignments.popitem()[1].done(None)


def _described(needs: Resources) -> str:
    return " and ".join(f"{amount:g} {name}" for name, amount in needs.items())
