"""Runs that are stopped, killed, crowded or starved of disk."""

import json
import math
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from toy_learner import at, crash, walk

from commzoo.errors import UsageError
from commzoo.runs.folder import CHECKPOINT, METRICS, RESULT, Run
from commzoo.runs.signals import Stopped


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return Run(walk(out=tmp_path_factory.mktemp("whole"))["out"])


@pytest.fixture
def crashed(tmp_path):
    """Its checkpoint is at step 3."""
    with pytest.raises(RuntimeError):
        walk(at(3, crash), out=tmp_path, checkpoint_seconds=0)
    return tmp_path


def assert_ends_alike(folder, unbroken):
    assert walk(resume=folder)["place"] == unbroken.result()["place"]
    assert (folder / METRICS).read_bytes() == (unbroken.path / METRICS).read_bytes()


@pytest.mark.parametrize("tail", [b"", b'{"steps": 40}\n{"steps": 50}\n', b'{"steps": 40}\n{"ste', b"\0\0\0"])
def test_lines_after_the_checkpoint_are_logged_once(crashed, unbroken, tail):
    with (crashed / METRICS).open("ab") as file:
        file.write(tail)
    assert [line["steps"] for line in Run(crashed).metrics()][:3] == [10, 20, 30]
    done = []
    walk(lambda learner: done.append(learner.done), resume=crashed)
    assert done == [3, 4, 5]
    assert_ends_alike(crashed, unbroken)


def test_metrics_that_an_editor_saved_read_the_same(crashed, unbroken):
    text = (crashed / METRICS).read_bytes()
    (crashed / METRICS).write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n").rstrip())
    walk(resume=crashed)
    assert Run(crashed).metrics() == unbroken.metrics()


def test_a_crash_before_the_first_checkpoint_starts_again(tmp_path, unbroken):
    with pytest.raises(RuntimeError):
        walk(at(3, crash), out=tmp_path)
    assert not (tmp_path / CHECKPOINT).exists()
    assert_ends_alike(tmp_path, unbroken)


def test_what_a_kill_during_creation_leaves_counts_as_empty(tmp_path, unbroken):
    (tmp_path / ".lock").touch()
    (tmp_path / ".run.json.partial").write_text('{"form')
    with pytest.raises(UsageError, match="holds no run"):
        walk(resume=tmp_path)
    walk(out=tmp_path, resume=tmp_path)
    assert_ends_alike(tmp_path, unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_the_update_end_and_saves_it(tmp_path, unbroken, number):
    handler = signal.getsignal(number)
    with pytest.raises(Stopped, match="--resume") as stop:
        walk(at(2, lambda _: signal.raise_signal(number)), out=tmp_path)
    assert (stop.value.signal, Run(tmp_path).settled_lines(), signal.getsignal(number)) == (
        number,
        3,
        handler,
    )
    assert_ends_alike(tmp_path, unbroken)


def test_a_second_ctrl_c_does_not_wait(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        walk(at(2, lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(2)]), out=tmp_path)
    assert len(Run(tmp_path).metrics()) == 2


def test_by_default_a_checkpoint_is_made_every_five_seconds(tmp_path, monkeypatch):
    clock, settled = [0.0], []
    monkeypatch.setattr("commzoo.runs.driver.time", type("Clock", (), {"monotonic": lambda: clock[0]}))

    def two_and_a_half_seconds(learner):
        settled.append(Run(tmp_path).settled_lines())
        clock[0] += 2.5

    walk(two_and_a_half_seconds, out=tmp_path)
    assert settled == [0, 0, 2, 2, 4, 4]


def spoil(learner):
    learner.place[1] = math.nan


@pytest.mark.parametrize(
    ("act", "cause"), [(lambda _: math.nan, "value_loss is nan at step 40"), (spoil, "place holds NaN")]
)
def test_nan_stops_the_run_and_never_replaces_a_good_checkpoint(crashed, unbroken, act, cause):
    good = (crashed / CHECKPOINT).read_bytes()
    with pytest.raises(UsageError, match=f"{cause}; the last good checkpoint is kept"):
        walk(at(3, act), resume=crashed)
    assert (crashed / CHECKPOINT).read_bytes() == good
    assert_ends_alike(crashed, unbroken)


def test_other_figures_that_are_not_finite_are_left_out_of_the_json(tmp_path):
    with Run.create(tmp_path, "walk", {}) as run:
        run.log({"steps": 1, "distance": math.inf})
    assert (tmp_path / METRICS).read_text() == '{"steps": 1}\n'


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_leaves_the_last_checkpoint_whole(crashed, unbroken):
    good = (crashed / CHECKPOINT).read_bytes()
    (crashed / f".{CHECKPOINT}.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"No space left.*--resume"):
        walk(resume=crashed)
    assert (crashed / CHECKPOINT).read_bytes() == good
    assert_ends_alike(crashed, unbroken)


def test_a_second_writer_is_refused_until_the_first_is_killed(crashed, unbroken):
    code = (
        "import sys; from commzoo.runs.folder import Run\nwith Run(sys.argv[1]): print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, crashed]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline()
        for write in (lambda: walk(resume=crashed), lambda: Run(crashed).log({"steps": 1})):
            with pytest.raises(UsageError, match="another process is writing"):
                write()
        assert len(Run(crashed).metrics()) == 3
        first.kill()
    assert_ends_alike(crashed, unbroken)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (CHECKPOINT, lambda data: b"", "damaged"),
        (CHECKPOINT, lambda data: data[:-1] + b"\0", "checksum"),
        (METRICS, lambda data: data[:30], "0 of its 3 lines"),
        ("run.json", lambda data: json.dumps(json.loads(data) | {"version": 2}).encode(), "upgrade"),
        ("run.json", lambda data: json.dumps(json.loads(data) | {"job": "rpi"}).encode(), "commzoo rpi"),
    ],
)
def test_a_damaged_run_is_refused_and_left_as_it_is(crashed, name, change, cause):
    (crashed / name).write_bytes(change((crashed / name).read_bytes()))
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    with pytest.raises(UsageError, match=cause):
        walk(resume=crashed)
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


def test_values_of_the_wrong_kind_are_damage(crashed):
    (crashed / METRICS).write_text('{"steps": 10}\n{"steps": 20, "return": "high"}\n')
    with pytest.raises(UsageError, match="damaged in line 2"):
        Run(crashed).metrics()
    (crashed / RESULT).write_text('{"format": "commzoo-result", "version": 1, "result": 3}')
    with pytest.raises(UsageError, match=r"result\.json is damaged"):
        walk(resume=crashed)


def test_a_finished_run_answers_again_without_work(unbroken):
    assert walk(crash, resume=unbroken.path) == unbroken.result()


def test_an_unfinished_run_is_neither_overwritten_nor_resumed_elsewhere(crashed):
    with pytest.raises(UsageError, match="--resume continues"):
        walk(out=crashed)
    with pytest.raises(UsageError, match="resumed where it is"):
        walk(resume=crashed, out=crashed / "other")


def test_a_run_that_fails_at_once_leaves_things_as_they_were(tmp_path):
    for out in (tmp_path / "new", tmp_path):
        with pytest.raises(RuntimeError):
            walk(crash, out=out)
        assert not list(tmp_path.iterdir())
