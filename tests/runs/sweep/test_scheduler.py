"""Which runs a sweep sends where, and when it gives up, on a stand-in for Ray with a clock of its own."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from commzoo.errors import UsageError
from commzoo.jobs import sweep as job
from commzoo.runs.sweep import cluster
from commzoo.runs.sweep.ray_tasks import Ended, Node

SMALL, LARGE = Node({"CPU": 4}), Node({"CPU": 8})


class Tasks:
    """Has `nodes_at(seconds)`. A task ends as soon as it is asked about, if any node can hold it."""

    def __init__(self, nodes_at):
        self.nodes_at, self.now, self.sent, self.under_way, self.most = nodes_at, 0, [], {}, 0

    def nodes(self):
        return self.nodes_at(self.now)

    def submit(self, files, work, needs):
        self.sent.append(needs)
        self.under_way[len(self.sent)] = needs
        self.most = max(self.most, len(self.under_way))
        return len(self.sent)

    def news(self, seconds):
        self.now += seconds
        assert self.now < 2000, "the sweep waits for ever"
        for number, needs in self.under_way.items():
            if any(all(node.resources.get(k, 0) >= v for k, v in needs.items()) for node in self.nodes()):
                self.cancel(number)
                return number, Ended()
        return None

    def cancel(self, number):
        del self.under_way[number]


@pytest.fixture
def sweep_on(tmp_path, monkeypatch):
    """Sweeps on a cluster with the given nodes, or, with no address, on a machine with two GPUs."""
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)

    def sweep(nodes_at, address="auto", **options):
        tasks = Tasks(nodes_at)

        def connected(address, named_gpus, node_wait):
            if not address:
                tasks.nodes_at = lambda now: [Node({"CPU": 8, "GPU": 2} | dict.fromkeys(named_gpus, 1))]
            return nullcontext(cluster.Scheduler(tasks, not address, node_wait))

        monkeypatch.setattr(job, "connected", connected)
        monkeypatch.setattr(cluster, "time", SimpleNamespace(monotonic=lambda: tasks.now))
        options = {"grid": {"seed": [0, 1, 2, 3]}} | options
        return tasks, job.sweep(out=tmp_path, address=address, progress=False, **options)["failed"]

    return sweep


@pytest.mark.parametrize(
    ("node", "options", "seconds"),
    [(SMALL, {}, 30), (Node({"CPU": 4}, autoscaled=True), {}, 900), (SMALL, {"node_wait": 5}, 5)],
)
def test_runs_that_fit_no_node_fail_after_one_wait(sweep_on, tmp_path, capsys, node, options, seconds):
    tasks, failed = sweep_on(lambda now: [node] * 4, cpus=8, **options)
    assert len(failed) == 4 and all("8 CPU on one node" in cause for cause in failed.values())
    assert seconds <= tasks.now <= seconds + 1 and not tasks.under_way and not [*tmp_path.glob("seed=*")]
    assert capsys.readouterr().err.count(f"no node has 8 CPU; waiting {seconds} s") == 1


def test_a_node_that_joins_in_time_or_comes_back_later_is_used(sweep_on):
    tasks, failed = sweep_on(lambda now: [SMALL, LARGE] if now in (20, 21) or now > 600 else [SMALL], cpus=8)
    assert not failed and len(tasks.sent) == 4 and tasks.now > 600


@pytest.mark.parametrize(("options", "most"), [({"cpus": 3}, 4), ({"cpus": 3, "at_once": 2}, 2)])
def test_a_cluster_gets_what_fits_node_by_node_and_one_more(sweep_on, options, most):
    tasks, failed = sweep_on(lambda now: [SMALL] * 3, grid={"seed": [*range(6)]}, **options)
    assert not failed and tasks.most == most


def test_on_this_machine_a_run_gets_the_gpu_that_it_names(sweep_on):
    grid = {"seed": [0, 1], "device": ["cuda:0", "cuda:1", "cuda:2"]}
    tasks, failed = sweep_on(None, address=None, grid=grid)
    assert tasks.sent == [{"CPU": 1, "cuda:0": 1}, {"CPU": 1, "cuda:1": 1}] * 2 and tasks.most == 2
    assert len(failed) == 2 and all("there is no cuda:2" in cause for cause in failed.values())


def test_named_and_unnamed_gpus_are_not_mixed(sweep_on):
    with pytest.raises(UsageError, match="use one form"):
        sweep_on(None, address=None, grid={"device": ["cuda", "cuda:1"]})


def test_on_a_cluster_ray_chooses_the_gpu(sweep_on):
    grid = {"device": ["cuda", "cuda:0", "cuda:1"]}
    tasks, failed = sweep_on(lambda now: [Node({"CPU": 4, "GPU": 2})], grid=grid, gpus=0.5)
    assert tasks.sent == [{"CPU": 1, "GPU": 0.5}] * 2
    assert ["Ray chooses" in cause for cause in failed.values()] == [True]
