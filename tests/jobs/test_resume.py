"""The real jobs, stopped and taken up again."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.distributed import TCPStore

from commzoo import comms, storage
from commzoo.agents.trainer import Trainer
from commzoo.cli import main
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.rpi import rpi
from commzoo.jobs.train import train
from commzoo.pretrain import bases
from commzoo.pretrain.recipe import Pretraining
from commzoo.runs.checkpoint import Checkpoint
from commzoo.runs.folder import CHECKPOINT, METRICS, RESULT, Run
from commzoo.runs.signals import Stopped
from scripts.check_runs import outcome

SMALL = {"steps": 1500, "worlds": 4, "env_options": {"n_agents": 4, "max_cycles": 10}, "progress": False}
HERE, ONE_THREAD = Path(__file__).parent, {"OMP_NUM_THREADS": "1"}


@pytest.fixture
def stopped(monkeypatch):
    """Calls a job, and sends SIGTERM during its third update."""

    def call(job, **options):
        kind, updates = Pretraining if job is pretrain else Trainer, []
        update = kind.update

        def counted(self):
            updates.append(None)
            if len(updates) == 3:
                signal.raise_signal(signal.SIGTERM)
            return update(self)

        with monkeypatch.context() as patch, pytest.raises(Stopped):
            patch.setattr(kind, "update", counted)
            job(**options)
        assert Run(options["out"]).settled_lines() == 3

    return call


def assert_same_files(first, second, *names):
    for name in (METRICS, *names):
        assert (first / name).read_bytes() == (second / name).read_bytes(), name


def test_a_task_with_masks_absences_and_composite_actions_resumes_to_the_same_bits(tmp_path, stopped):
    options = SMALL | {"env": "examples.couriers:Couriers", "agent": "mappo", "recurrent": True, "memory": 2}
    pretrain(data=options["env"], codec="pca", steps=5, out=tmp_path / "scheme", progress=False)
    options |= {"ppo": {"rollout": 7}, "steps": 700, "comms": str(tmp_path / "scheme")}
    train(out=tmp_path / "whole", **options)
    stopped(train, out=tmp_path / "parts", **options)
    train(resume=tmp_path / "parts", env=options["env"], progress=False)
    assert_same_files(tmp_path / "whole", tmp_path / "parts", "policy.safetensors")


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has used torch")
def test_sigkill_at_any_write_changes_no_bit(tmp_path):
    # Everything that has a state: a GRU, remembered objects, messages in flight, and noisy sensors.
    options = SMALL | {"recurrent": True, "memory": 3, "channel": {"loss": 0.2, "delay": 1}, "steps": 768}
    options |= {"env_options": SMALL["env_options"] | {"noise": 0.02}, "checkpoint_seconds": 0}
    command = [sys.executable, HERE / "killed_runs.py", tmp_path, json.dumps(options)]
    subprocess.run(command, env=os.environ | ONE_THREAD, check=True, timeout=600)
    whole, *killed = (outcome(folder) for folder in sorted(tmp_path.iterdir()))
    assert len(killed) > 12 and all(each == whole for each in killed)


@pytest.mark.parametrize("codec", ["pisa", "pca", "tspn"])
def test_pretraining_resumes_to_the_same_scheme(tmp_path, stopped, codec):
    options = {"codec": codec, "capacity": 3, "steps": 6, "progress": False}
    whole = pretrain(out=tmp_path / "whole", **options)
    stopped(pretrain, out=tmp_path / "broken", **options)
    assert pretrain(resume=tmp_path / "broken", progress=False) == whole | {"out": str(tmp_path / "broken")}
    (tmp_path / "broken" / RESULT).unlink()  # as if killed just after the scheme was saved
    pretrain(resume=tmp_path / "broken", progress=False)
    assert_same_files(tmp_path / "whole", tmp_path / "broken", "scheme.safetensors")


def test_pretraining_notices_that_its_data_has_changed(tmp_path, stopped):
    sets = np.random.default_rng(0).normal(size=(2, 20, 3, 2))
    np.save(tmp_path / "sets.npy", sets[0])
    stopped(pretrain, out=tmp_path / "run", data=str(tmp_path / "sets.npy"), progress=False)
    np.save(tmp_path / "sets.npy", sets[1])
    with pytest.raises(UsageError, match="not what this run was started with"):
        pretrain(resume=tmp_path / "run")


@pytest.mark.parametrize("lost", [[RESULT], [RESULT, METRICS, "basis.json"]])
def test_rpi_resumes_from_its_basis_and_without_its_maze_file(tmp_path, monkeypatch, lost):
    (tmp_path / "maze.txt").write_text(".....\n.###.\n....G")
    out = tmp_path / "run"
    whole = rpi(maze=tmp_path / "maze.txt", basis="pvf", dim=6, out=out)
    assert Run(out).finished and whole["discount"] == 0.8
    for name in lost:
        (out / name).unlink()
    (tmp_path / "maze.txt").unlink()
    if "basis.json" not in lost:
        monkeypatch.delattr(bases.Method, "fit")
    assert rpi(resume=out) == whole and Run(out).metrics()[0] | {"out": str(out)} == whole
    assert len(Run(out).metrics()) == 1


@pytest.mark.parametrize(
    ("job", "config", "flag"),
    [
        ("rpi", {"maze": "two_room", "basis": "own:Code"}, "basis"),
        ("rpi", {"maze": "two_room", "learner": "own:Code"}, "learner"),
        ("rpi", {"env": "own:Code"}, "env"),
        ("pretrain", {"data": "own:Code"}, "data"),
        ("pretrain", {"codec": "own:Code"}, "codec"),
        ("train", {"comms": "own:Code"}, "comms"),
        ("train", {"agent": "hierarchical", "hierarchy": {"basis": "own:Code"}}, "hierarchy.basis"),
    ],
)
def test_a_resume_imports_only_code_that_is_named_again(tmp_path, capsys, job, config, flag):
    with Run.create(tmp_path, job, config):
        pass
    assert main([job, "--resume", str(tmp_path)]) == 2
    assert f"add --{flag} own:Code" in capsys.readouterr().err
    assert main([job, "--resume", str(tmp_path), f"--{flag}", "own:Code"]) == 2
    assert "never makes" not in capsys.readouterr().err


def test_a_moved_run_resumes_without_the_scheme_and_the_skills_that_it_was_given(tmp_path, stopped):
    comms.load("pisa-96").save(tmp_path / "given" / "own")
    options = SMALL | {"agent": "hierarchical", "comms": str(tmp_path / "given" / "own")}
    train(out=tmp_path / "given" / "skills", **options)
    options["hierarchy"] = {"skills": tmp_path / "given" / "skills"}
    train(out=tmp_path / "whole", **options)
    stopped(train, out=tmp_path / "broken", **options)
    shutil.rmtree(tmp_path / "given")
    train(resume=(tmp_path / "broken").rename(tmp_path / "moved"), progress=False)
    assert_same_files(tmp_path / "whole", tmp_path / "moved", "policy.safetensors", "skills.safetensors")


def test_a_resume_takes_the_same_options_again_but_no_others(tmp_path, stopped):
    stopped(train, out=tmp_path, **SMALL)
    with pytest.raises(UsageError, match=r"started with ppo\.epochs = 2, and cannot go on with 3"):
        train(resume=tmp_path, ppo={"epochs": 3})
    assert train(resume=tmp_path, out=tmp_path, checkpoint_seconds=1, **SMALL)["steps"] == 1536


def test_a_third_party_env_resumes_at_fresh_episodes_and_says_so(tmp_path, stopped, capsys):
    pretrain(out=tmp_path / "scheme", data="third_party:Whisper", codec="pca", steps=5, progress=False)
    out, options = tmp_path / "run", {"env": "third_party:Whisper", "comms": str(tmp_path / "scheme")}
    stopped(train, out=out, steps=6 * 96, worlds=2, progress=False, **options)
    assert main(["train", "--resume", str(out)]) == 2
    assert "add --env third_party:Whisper" in capsys.readouterr().err
    assert main(["train", "--resume", str(out), "--env", "third_party:Whisper"]) == 0
    assert "resumes at fresh episodes" in capsys.readouterr().err
    assert [line["steps"] for line in Run(out).metrics()] == [96 * n for n in range(1, 7)]


def meeting_place():
    """The store that torchrun's agent hosts for its ranks, on a loopback port that nobody else can take."""
    server = socket.create_server(("127.0.0.1", 0))
    host, port = server.getsockname()
    return TCPStore(host, port, is_master=True, master_listen_fd=server.detach())


def test_two_ranks_stop_together_resume_and_end_with_equal_weights(tmp_path):
    folders = [tmp_path / "first", tmp_path / "second"]  # as on machines that share no disk
    comms.load("pisa-96").save(folders[0] / "own")
    folders[1].mkdir()
    stores, run = [meeting_place(), meeting_place()], folders[0] / "run"
    shared = ONE_THREAD | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(stores[0].port), "WORLD_SIZE": "2"}
    shared["TORCHELASTIC_USE_AGENT_STORE"] = "True"
    shared["GLOO_SOCKET_IFNAME"] = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    options = "--comms own --steps 3072 --worlds 4 --env-options n_agents=4"
    command = [sys.executable, HERE / "stopped_rank.py", str(stores[1].port), *options.split()]
    processes = [
        subprocess.Popen(command, cwd=folder, env=os.environ | shared | {"RANK": str(rank)})
        for rank, folder in enumerate(folders)
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert [line["steps"] for line in Run(run).metrics()] == list(range(512, 3073, 512))
    assert not list(folders[1].iterdir())
    (run / RESULT).unlink()
    with pytest.raises(UsageError, match=r"of 2 process\(es\), not 1"):
        train(resume=run)
    first, second = Checkpoint.decode((run / CHECKPOINT).read_bytes(), run).states
    first, second = first["stages"][0], second["stages"][0]
    assert storage.checksum(first["algorithm"]["critics"]) == storage.checksum(second["algorithm"]["critics"])
    assert storage.checksum(first["team"]["weights"]) == storage.checksum(second["team"]["weights"])


@pytest.mark.cuda
@pytest.mark.parametrize("codec", ["pisa", "pca"])
def test_a_scheme_is_pretrained_on_a_gpu_and_fuses_there(tmp_path, stopped, codec):
    stopped(pretrain, out=tmp_path, codec=codec, capacity=4, steps=800, device="cuda", progress=False)
    assert pretrain(resume=tmp_path, progress=False)["mse"] < 1e-6
    scheme, links = comms.load(tmp_path), torch.tensor([[0, 1], [1, 0]])
    z = scheme.codec.encode(torch.randn(2, 2, 6, generator=torch.Generator().manual_seed(0)))
    expected = scheme.fuse(z, links)
    found = scheme.cuda().fuse(z.cuda(), links.cuda())
    assert found.is_cuda and torch.allclose(found.cpu(), expected, atol=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"agent": "mappo", "recurrent": True},
        {"agent": "hierarchical"},
        {"comms": "attention"},
        {"reader": "latent"},
    ],
)
def test_a_team_learns_on_a_gpu_and_goes_on_without_one(tmp_path, stopped, options):
    stopped(train, out=tmp_path, device="cuda", **SMALL, **options)
    assert train(resume=tmp_path, device="cpu", progress=False)["steps"] >= 1500
    assert np.isfinite(evaluate(tmp_path, episodes=2, progress=False)["score"])
