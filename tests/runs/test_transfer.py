"""Copies of runs on other machines, and the temporary folders that hold them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from toy_learner import at, crash, walk

from commzoo.runs import transfer
from commzoo.runs.folder import METRICS, Run
from commzoo.runs.scratch import scratch_folder


def test_a_transfer_that_is_cut_short_anywhere_leaves_a_run_that_resumes(tmp_path):
    def started(name):
        with pytest.raises(RuntimeError):
            walk(at(2, crash), out=tmp_path / name, checkpoint_seconds=0)
        return Run(tmp_path / name)

    files, expected = {}, walk(out=tmp_path / "whole")["place"]
    for each in transfer.work_on_copy(
        transfer.read_files(started("first").path), lambda copy: walk(resume=copy)
    ):
        files |= each
    assert list(files) == [METRICS, "checkpoint.safetensors", "result.json"]
    for count in range(4):
        with started(str(count)) as run:
            transfer.write_files(dict(list(files.items())[:count]), run)
        assert walk(resume=run.path)["place"] == expected and len(run.metrics()) == 6


def test_a_scratch_folder_is_removed_once_its_owner_is_killed_and_not_before(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (other := tmp_path / "commzoo-scratch-notes").mkdir()
    code = "from commzoo.runs.scratch import *\nwith scratch_folder() as own: print(own, flush=True); input()"
    settings, pipe = os.environ | {"TMPDIR": str(tmp_path)}, subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], env=settings, stdin=pipe, stdout=pipe) as owner:
        theirs = Path(owner.stdout.readline().decode().strip())
        with scratch_folder() as ours:
            assert theirs.is_dir() and theirs.is_relative_to(tmp_path)
            owner.kill()
            owner.wait()
            with scratch_folder():
                assert ours.is_dir() and not theirs.parent.exists()
    assert [*tmp_path.iterdir()] == [other]
