"""W&B through the real client, offline, by reading back the log that it wrote."""

import json
import os
import struct
import sys
from pathlib import Path

import pytest
from toy_learner import at, crash, walk
from wandb import Settings
from wandb.proto.wandb_internal_pb2 import Record

from commzoo.errors import UsageError
from commzoo.jobs.rpi import rpi
from commzoo.jobs.train import train
from commzoo.options import dotted
from commzoo.runs.folder import Run
from commzoo.runs.wandb import tracking

OFFLINE = {"mode": "offline", "project": "tests", "group": "seeds"}


@pytest.fixture(autouse=True)
def no_login(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setattr(tracking, "QUIET_WAIT", 600)


def written(folder):
    """The records of the run's one log, by kind. Its format is LevelDB's: pieces, in blocks of 32 KiB."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    data, place, pieces, records = path.read_bytes(), 7, b"", {}
    while place < len(data):
        _, size, part = struct.unpack_from("<IHB", data, place)
        pieces, place = pieces + data[place + 7 : place + 7 + size], place + 7 + size
        place += -place % 2**15 if -place % 2**15 < 7 else 0
        if part in (1, 4):  # a whole record, or its last piece
            record, pieces = Record.FromString(pieces), b""
            kind = record.WhichOneof("record_type")
            records.setdefault(kind, []).append(getattr(record, kind))
    return records


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def history(records):
    rows = [values(record.item) for record in records["history"]]
    return [{name: row[name] for name in row if name[0] != "_"} for row in rows if "steps" in row]


def test_config_metrics_animation_and_scheme_arrive(tmp_path):
    options = {"steps": 700, "worlds": 4, "env_options": {"n_agents": 4, "max_cycles": 5}, "seed": 7}
    result = train(out=tmp_path, wandb=OFFLINE, progress=False, **options)
    records, run = written(tmp_path), Run(tmp_path)
    first = records["run"][0]
    assert (first.project, first.run_group, first.run_id) == ("tests", "seeds", run.record["id"])
    assert dotted(values(first.config.update)).items() >= dotted(options).items()
    assert history(records) == run.metrics() and len(run.metrics()) == 3
    assert (
        values(item for each in records["summary"] for item in each.update)["last_return"]
        == result["last_return"]
    )
    artifacts = {each.type: {entry.path for entry in each.manifest.contents} for each in records["artifact"]}
    assert artifacts == {"scheme": {"scheme.json", "scheme.safetensors"}, "policy": {"policy.safetensors"}}
    (film,) = tmp_path.glob("wandb/offline-run-*/files/media/videos/*.gif")
    assert film.read_bytes() == (tmp_path / "episode.gif").read_bytes()
    assert film.name in str(records["history"][-1]) and "stats" not in records


def test_rpi_sends_its_result_and_its_basis(tmp_path):
    options = {"maze": "....G\n", "basis": "one-hot", "wandb": OFFLINE}
    with pytest.raises(UsageError, match="'out' is required"):
        rpi(**options)
    result, records = rpi(out=tmp_path, **options), written(tmp_path)
    assert values(records["history"][0].item)["mean_steps"] == result["mean_steps"]
    (artifact,) = records["artifact"]
    assert {entry.path for entry in artifact.manifest.contents} == {"basis.json", "basis.safetensors"}


@pytest.mark.parametrize(("variable", "project"), [("mine", "mine"), (None, "commzoo")])
def test_the_project_defaults_to_the_one_in_the_environment(tmp_path, monkeypatch, variable, project):
    monkeypatch.setenv("WANDB_PROJECT", variable) if variable else monkeypatch.delenv("WANDB_PROJECT", False)
    walk(out=tmp_path, wandb={"mode": "offline"})
    assert written(tmp_path)["run"][0].project == project


def test_a_resumed_run_logs_each_step_once(tmp_path):
    with pytest.raises(RuntimeError):
        walk(at(2, crash), out=tmp_path, checkpoint_seconds=0)
    with pytest.raises(RuntimeError):
        walk(at(5, crash), resume=tmp_path, checkpoint_seconds=1000, wandb=OFFLINE)
    before = written(tmp_path)
    assert len(Run(tmp_path).metrics()) == 5 and [row["steps"] for row in history(before)] == [10, 20]
    walk(resume=tmp_path, wandb=OFFLINE)
    after = written(tmp_path)
    assert [record.step.num for record in after["history"]] == [10, 20, 30, 40, 50, 60]
    assert history(after) == Run(tmp_path).metrics() and before["run"][0].run_id == after["run"][0].run_id


def test_a_moved_run_keeps_its_files_for_a_sync_and_a_resume_finds_its_artifacts(tmp_path):
    rpi(out=tmp_path / "first [1]", maze="....G\n", basis="one-hot", wandb=OFFLINE)
    moved = (tmp_path / "first [1]").rename(tmp_path / "moved")
    named = {file.path for record in written(moved)["files"] for file in record.files}
    for name in ("basis.json", "basis.safetensors"):
        (copy,) = moved.glob(f"wandb/offline-run-*/files/{name}")
        assert name in named and copy.read_bytes() == (moved / name).read_bytes()
    rpi(resume=moved, wandb=OFFLINE)
    (artifact,) = written(moved)["artifact"]
    assert [Path(entry.local_path).is_file() for entry in artifact.manifest.contents] == [True, True]


def with_client(code, tmp_path, monkeypatch):
    """Finish a run whose uploader finds `code` in place of W&B's client."""
    (tmp_path / "wandb.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    walk(out=tmp_path / "run", wandb=OFFLINE)
    assert Run(tmp_path / "run").finished


def test_a_client_that_fails_costs_one_warning(tmp_path, monkeypatch, capfd):
    with_client("raise OSError('no route')", tmp_path, monkeypatch)
    (warning,) = capfd.readouterr().err.splitlines()
    assert "no route" in warning


def test_a_client_that_hangs_is_announced_and_then_ended(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tracking, "QUIET_WAIT", 0.05)
    monkeypatch.setattr(tracking, "PATIENCE", 0.1)
    with_client("import time; time.sleep(900)", tmp_path, monkeypatch)
    notice, warning = capfd.readouterr().err.splitlines()
    assert "waiting" in notice and "too slow" in warning


def test_a_job_waits_longer_than_the_client_allows_itself_to_start():
    own = Settings()
    assert own.x_service_wait + own.init_timeout < tracking.PATIENCE


def test_it_is_off_unless_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setattr(tracking.subprocess, "Popen", crash)
    monkeypatch.setitem(sys.modules, "wandb", None)
    walk(out=tmp_path)
    assert not (tmp_path / "wandb").exists()
