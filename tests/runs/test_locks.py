"""One writer at a time, also on a file system that has no `flock`."""

import errno
import fcntl
import os
import subprocess
import sys
import time

import pytest
from toy_learner import at, crash, walk

from commzoo.errors import UsageError
from commzoo.runs import locks
from commzoo.runs.folder import Run
from commzoo.runs.scratch import scratch_folder

# Takes a folder's lease under another machine's name, and is killed with it.
ELSEWHERE = """
import errno, fcntl, os, pathlib, socket, sys

def flock(*_):
    raise OSError(errno.ENOSYS, "not here")

fcntl.flock, socket.gethostname = flock, lambda: "another-machine"
from commzoo.runs import locks

locks.LEASE_SECONDS, locks.RENEWAL_SECONDS = 0.3, 0.05
lock = locks.FolderLock(pathlib.Path(sys.argv[1]))
os._exit(0)
"""


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP], ids=errno.errorcode.get)
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.05)


def test_a_run_that_was_killed_on_another_machine_resumes(tmp_path, monkeypatch):
    with pytest.raises(RuntimeError):
        walk(at(2, crash), out=tmp_path / "run", checkpoint_seconds=0)
    subprocess.run([sys.executable, "-c", ELSEWHERE, tmp_path / "run"], check=True)
    assert "another-machine" in (tmp_path / "run" / ".lease").read_text()
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.3)
    assert walk(resume=tmp_path / "run")["place"] == walk(out=tmp_path / "whole")["place"]


def test_a_second_writer_is_refused_until_the_first_lets_go(tmp_path):
    with Run.create(tmp_path, "walk", {}), pytest.raises(UsageError, match="another process is writing"):
        Run(tmp_path).write("note", b"second")
    with Run(tmp_path) as run:
        run.write("note", b"third")
    assert (tmp_path / "note").read_bytes() == b"third"


def test_a_writer_that_has_lost_its_lease_writes_no_more(tmp_path):
    with Run.create(tmp_path, "walk", {}) as first:
        (tmp_path / ".lease").unlink()  # as another machine does when the lease runs out
        with Run(tmp_path), pytest.raises(UsageError, match=r"lease on .* ran out"):
            for _ in range(1000):
                first.log({"steps": 1})
                time.sleep(0.01)


def test_a_refused_run_leaves_no_folder(tmp_path):
    with pytest.raises(RuntimeError):
        walk(at(0, crash), out=tmp_path / "run")
    assert not [*tmp_path.iterdir()]


def test_a_scratch_folder_that_is_in_use_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with scratch_folder() as first, scratch_folder():
        assert first.is_dir()
    assert not [*tmp_path.iterdir()]
