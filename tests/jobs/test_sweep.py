"""Whole sweeps. Ray runs in other processes, on loopback."""

import json
import os
import select
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from commzoo import comms
from commzoo.cli import main
from commzoo.errors import UsageError
from commzoo.jobs.sweep import Config, _Sweep, sweep
from commzoo.jobs.train import train
from commzoo.options import from_file
from commzoo.runs.folder import Run

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the extra [ray]")
SHARED = "[train]\nworlds = 4\ncheckpoint_seconds = 0\nenv_options = {n_agents = 4, max_cycles = 5}\n"

# Loaded by Ray's workers. Its runs wait at their fourth update for a file, and leave a trace of each update.
GATED = """
import os, time
from pathlib import Path
from commzoo.agents.trainer import Trainer
from commzoo.envs.tasks.forage import Forage

here, update = Path(__file__).parent, Trainer.update

def gated(self):
    while self.stages[0].done == 3 * 256 and not (here / "gate").exists():
        time.sleep(0.05)
    with (here / "updates").open("a") as file:
        print(self.stages[0].seed, self.stages[0].done, file=file)
    return update(self)

Trainer.update = gated
"""

# Loaded by the sweep and by its workers. It notes where Ray listens, and kills the worker of one run.
WATCHED = """
import json, os, psutil
from pathlib import Path
from commzoo.envs.tasks.forage import Forage
from commzoo.jobs.setup.assembly import Assembly
from commzoo.runs.sweep import cluster

here, trainer = Path(__file__).parent, Assembly.trainer
cluster.MAX_LOSSES = 2  # each costs an import of torch

def watched(self, *parts):
    if self.config.seed == 1:
        os._exit(1)
    family = psutil.Process().parent().parent().children(recursive=True)
    listening = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
    (here / "seen").write_text(json.dumps([[" ".join(p.cmdline()[:3]) for p in family], [*listening]]))
    return trainer(self, *parts)

Assembly.trainer = watched
"""


@pytest.fixture
def with_ray(tmp_path):
    """Runs Python in `tmp_path`, where no Ray, however it is started, contacts anything but loopback."""
    # Without this file, a head node's API server asks cloud metadata servers where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # short, for the paths of Ray's sockets
        settings = {
            "HOME": str(tmp_path),
            "RAY_TMPDIR": scratch,
            "TMPDIR": scratch,
        }
        settings |= {"RAY_USAGE_STATS_ENABLED": "0", "OMP_NUM_THREADS": "1"}
        # A loaded machine may need longer than Ray allows by default.
        settings |= {"RAY_raylet_start_wait_time_s": "300", "RAY_worker_register_timeout_seconds": "300"}
        settings |= {"RAY_worker_niceness": "0"}  # or other tests would starve its workers

        def run(*words, **more):
            environment = os.environ | settings | more
            command = [sys.executable, *map(str, words)]
            done = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, timeout=600)
            assert not [*Path(scratch).glob("commzoo-*")], "a killed worker's copy of its run is left"
            return done.returncode, json.loads(done.stdout.splitlines()[-1])

        yield run


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[cases.team]\nrounds = 1", "must be a table of options"),
        ("[grid]\nenv_options = [{arena = 1}]\n[cases.a]\nb = {env_options.arena = 2}", "both set"),
        ("[cases.team]", "cases.team has no values"),
        ("[cases.team]\na = {round = 1}", "did you mean 'rounds'"),
        ("[grid]\nrounds = [1]\n[cases.team]\na = {rounds = 2}", "grid.rounds and cases.team both set"),
        ("[grid]\nseed = [1]\n[cases.seed]\na = {}", "in both"),
        ("[gird]", "did you mean 'grid'"),
        ("[grid]\nseeds = [0]", "did you mean 'seed'"),
        ("[grid]\nchannel.los = [0.5]", "did you mean 'loss'"),
        ("[grid]\nseed = []", "no values"),
        ("[grid]\nout = ['a']", "top level"),
        (f"[grid]\nseed = {[*range(200)]}\nsteps = {[*range(200)]}", "40,000 runs"),
        ("", "needs a TOML file with a [grid]"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_sweep_is_refused_before_anything_starts(tmp_path, capsys, text, cause):
    (tmp_path / "a.toml").write_text(text)
    assert main(["sweep", str(tmp_path / "a.toml"), "--out", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_finished_runs_are_skipped_unless_their_options_have_changed(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    shared = {"steps": 10, "worlds": 1}
    train(out=tmp_path / "seed=0", progress=False, **shared)
    assert sweep(out=tmp_path, train=shared, grid={"seed": [0]})["skipped"] == 1
    failed = sweep(out=tmp_path, train=shared | {"steps": 20}, grid={"seed": [0]})["failed"]
    assert "started with steps = 10" in failed["seed=0"] and (tmp_path / "failures.log").exists()
    sweep(out=tmp_path, train=shared, grid={"seed": [0]})
    assert not (tmp_path / "failures.log").exists()
    with pytest.raises(UsageError, match=r"extra \[ray\]"):
        sweep(out=tmp_path, train=shared, grid={"seed": [0, 1]})


@needs_ray
def test_on_this_machine_failures_stop_no_other_run_and_ray_stays_on_loopback(tmp_path, with_ray):
    (tmp_path / "watched.py").write_text(WATCHED)
    grid = '[grid]\nseed = [1, 0, -1]\nenv = ["watched:Forage"]'
    (tmp_path / "a.toml").write_text(f"at_once = 1\n{SHARED}steps = 256\n{grid}")
    status, result = with_ray("-m", "commzoo", "sweep", "a.toml", "--json")
    causes = {name.rpartition(",")[2][:7]: cause for name, cause in result["failed"].items()}
    assert (status, result["finished"], len(causes)) == (1, 1, 2)
    assert "lost 2 times" in causes["seed=1-"] and "seed must be" in causes["seed=-1"]
    (run,) = (path for path in (tmp_path / "runs" / "a").iterdir() if path.is_dir())
    assert Run(run).finished and (run / "evaluation.json").exists()
    commands, addresses = json.loads((tmp_path / "seen").read_text())
    assert any("gcs_server" in each for each in commands)
    assert addresses and set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@needs_ray
def test_runs_get_their_own_gpus_from_a_ray_that_needs_no_home_and_asks_no_other_host(tmp_path, with_ray):
    (home := tmp_path / "home").touch()  # not even root can write below a file
    (tmp_path / "probes.py").write_bytes(Path(__file__).with_name("probes.py").read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as proxy:  # any web request of Ray's would end here
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1"}
        settings |= {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 2}', "CUDA_VISIBLE_DEVICES": "0,1"}
        code = "import probes, ray; probes.main()"  # Ray has read its settings before the sweep starts
        status, seen = with_ray("-c", code, HOME=str(home), **settings)
        assert not select.select([proxy], [], [], 0)[0]
    assert status == 0 and {(each["home"], each["address"]) for each in seen} == {(str(home), "127.0.0.1")}
    assert len({each["process"] for each in seen}) == len(seen) == 4
    assert {each["gpus"] for each in seen[:3]} <= {"0", "1"} and seen[3]["gpus"] == "0,1"


@needs_ray
def test_a_sweep_on_two_nodes_ends_whole_though_one_is_killed(tmp_path, with_ray):
    (tmp_path / "gated.py").write_text(GATED)
    comms.load("pisa-48").save(tmp_path / "own")
    own = json.dumps(str(tmp_path / "own"))
    (tmp_path / "sweep.toml").write_text(
        f'{SHARED}steps = 1536\ncomms = {own}\nenv = "gated:Forage"\n[grid]\nseed = [0, 1]'
    )
    script = Path(__file__).with_name("ray_cluster.py")
    status, result = with_ray(script, "out", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", PYTHONPATH=str(tmp_path))
    assert (status, result["finished"], result["failed"]) == (0, 2, {}) and result["lost_workers"]
    updates = (tmp_path / "updates").read_text().splitlines()
    for seed in (0, 1):
        assert updates.count(f"{seed} 0") == 1  # taken up, not started again
        options = from_file(tmp_path / "sweep.toml")["train"] | {"env": "Forage-v0", "seed": seed}
        train(out=tmp_path / "whole" / str(seed), progress=False, **options)
        whole, swept = Run(tmp_path / "whole" / str(seed)), Run(tmp_path / "out" / f"seed={seed}")
        assert swept.finished and swept.metrics() == [
            pytest.approx(line, abs=1e-3) for line in whole.metrics()
        ]


def test_a_run_whose_case_has_lost_an_option_is_not_taken_as_finished(tmp_path):
    small = {"steps": 100, "worlds": 2}
    train(out=tmp_path / "team=a", rounds=1, progress=False, **small)
    options = {"out": tmp_path, "train": small, "progress": False}
    assert sweep(cases={"team": {"a": {"rounds": 1}}}, **options)["skipped"] == 1
    assert "started with rounds = 1" in sweep(cases={"team": {"a": {}}}, **options)["failed"]["team=a"]


def test_a_sweep_that_version_1_began_goes_on_with_the_defaults_of_that_time(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures" / "version-1" / "ppo"
    was = Run(shutil.copytree(stored, tmp_path / "seed=0")).config
    given = "memory", "channel", "env_options", "comms", "recurrent", "steps", "worlds"
    shared = {name: was[name] for name in given} | {"ppo": {"rollout": 8, "hidden": 4, "scheme_rate": 1e-5}}
    config = Config(train=shared, grid={"seed": [0, 1]})
    state = _Sweep(config, tmp_path, None)
    ((_, new),) = state.unfinished(config.runs(tmp_path))
    assert (state.skipped, state.failed) == (1, {})
    assert (new.config.seed, new.config.object_layers) == (1, [64, 64])


def test_a_sweep_goes_on_where_the_cpu_would_choose_another_precision(tmp_path, monkeypatch):
    shared = {"steps": 10, "worlds": 1, "hidden": 321}
    monkeypatch.setattr("commzoo.jobs.setup.learning.quickest_dtype", lambda hidden: "float32")
    train(out=tmp_path / "seed=0", progress=False, **shared)
    monkeypatch.setattr("commzoo.jobs.setup.learning.quickest_dtype", lambda hidden: "bfloat16")
    assert sweep(out=tmp_path, train=shared, grid={"seed": [0]})["skipped"] == 1
