"""What cannot fit is refused before it is made, whatever sets the limit."""

import subprocess
import sys
import tracemalloc
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from third_party import Whisper
from toy_tasks import Counter, batch

from commzoo import comms, memory
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.errors import UsageError
from commzoo.jobs.setup.setting import Setting

MIB = 2**20


@pytest.fixture
def leave_free(monkeypatch):
    def leave(size):
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=size))

    return leave


@pytest.mark.parametrize(
    ("membership", "files", "free"),
    [
        ("0::/job/step", {"job/step": ("max", 1, 0), "job": (900, 500, 0)}, 400),
        ("0::/job/step", {"job/step": (300, 250, 200), "job": (900, 500, 0)}, 250),
        ("0::/not/visible", {".": (700, 100, 0)}, 600),
        ("3:cpu:/other\n2:memory:/job\n0::/", {"memory/job": (800, 700, 50), "cpu/other": (1, 0, 0)}, 150),
        ("0::/", {}, 1000),
    ],
)
def test_a_control_group_limits_what_is_free(tmp_path, monkeypatch, leave_free, membership, files, free):
    old = "memory:" in membership
    names = ("memory.limit_in_bytes", "memory.usage_in_bytes") if old else ("memory.max", "memory.current")
    for folder, (limit, use, cached) in files.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, value in zip(names, (limit, use), strict=True):
            (tmp_path / folder / name).write_text(f"{value}\n")
        (tmp_path / folder / "memory.stat").write_text(f"anon 7\n{'total_' * old}inactive_file {cached}\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    leave_free(1000)
    assert memory.free_bytes() == free


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_limits_what_is_free(limit, used):
    code = f"""
import psutil, resource
from commzoo import memory
resource.setrlimit(resource.{limit}, (psutil.Process().memory_info().{used} + {100 * MIB},) * 2)
print(memory.free_bytes())
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(100 * MIB, rel=0.05)


def test_links_count_as_the_task_has_them(leave_free):
    leave_free(200 * MIB)
    with pytest.raises(UsageError, match=r"32 worlds of 1,000 agents, with [\d,]+ links .* 0.2 GiB is free"):
        batch("Forage-v0", 32, n_agents=1000, arena=2)
    assert batch("Forage-v0", 32, n_agents=1000, arena=40).reset(0).links.shape[1] > 0


@dataclass(frozen=True, kw_only=True)
class Gathering(Counter):
    def step(self, world, actions, reward):
        world.agents[:, 0] = 0
        return False


def test_a_step_whose_links_outgrow_the_memory_is_refused(leave_free):
    leave_free(40 * MIB)
    worlds = batch(Gathering, 8, n_agents=500, radio_range=0.001)
    worlds.reset(0)
    with pytest.raises(UsageError, match=r"links .* have outgrown"):
        worlds.step(np.zeros((8, 500), int))


@pytest.mark.parametrize(
    "options",
    [{"channel": {"noise": 0.1}}, {"channel": {"delay": 100}}, {"comms": "commnet", "rounds": 1000}],
)
def test_messages_count(leave_free, options):
    def make(**changes):
        setting = Setting.of({"env_options": {"n_agents": 100, "arena": 2}, **changes})
        return setting.batch(setting.scheme(), 32)

    leave_free(100 * MIB)
    make()
    with pytest.raises(UsageError, match="32 worlds of 100 agents"):
        make(**options)


@pytest.mark.parametrize("talking", [False, True])
@pytest.mark.parametrize(("size", "agents"), [(500, 6), (4, 200)])
def test_the_estimate_is_near_what_steps_take(talking, size, agents):
    def play():
        bare = batch("Forage-v0", size, n_agents=agents, arena=2, max_cycles=2)
        worlds = comms.wrap(bare, "pisa-96") if talking else bare
        step = worlds.reset(0)
        bare.clock[::2] = 1  # so that some worlds, and not all, end at each step
        for _ in range(3):
            step = worlds.step(np.zeros((size, agents), int))
        return worlds, step

    play()
    tracemalloc.start()  # sees NumPy's arrays, but not torch's
    try:
        worlds, _ = play()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size * (worlds.world_bytes + worlds.link_bytes * worlds.usual_links()) < 4 * peak


@pytest.mark.parametrize("when", ["made", "reset"])
def test_copies_of_a_large_env_are_refused_after_a_few(leave_free, when):
    grown = []

    class Large(Whisper):
        def __init__(self):
            super().__init__()
            self.grow("made")

        def reset(self, seed=None, options=None):
            self.grow("reset")
            return super().reset(seed, options)

        def grow(self, now):
            if now == when:
                grown.append(np.ones(33 * MIB, np.uint8))

    leave_free(1000 * MIB)
    with pytest.raises(UsageError, match=r"100 copies of this env need about 3\.\d GiB"):
        ExternalWorlds(Large, 100).reset(0)
    assert len(grown) == 8
    grown.clear()
    assert len(ExternalWorlds(Large, 9).reset(0).ids) == 9
    grown.clear()


def test_too_many_small_envs_are_refused_after_one():
    made = []
    with pytest.raises(UsageError, match="1,000,000,000,000 worlds"):
        ExternalWorlds(lambda: made.append(Whisper()) or made[-1], 10**12)
    assert len(made) == 1
