"""Every path that a user types is read by one rule."""

from pathlib import Path

import pytest

from commzoo import comms
from commzoo.cli import main
from commzoo.errors import UsageError
from commzoo.jobs.report import report
from commzoo.options import from_file
from commzoo.paths import user_path
from commzoo.pretrain import bases, mnist
from commzoo.runs.folder import Run

NOBODY = "~no_such_user/x"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def test_a_tilde_is_a_home_folder_unless_it_starts_the_name_of_a_file(tmp_path):
    (tmp_path / "~kept").mkdir()
    meanings = {"~/a": "home/a", "~": "home", "./~new/a": "~new/a", "./~": "~", "~kept/a": "~kept/a"}
    for typed, meant in meanings.items():
        assert user_path(typed) == user_path(user_path(typed)) == tmp_path / meant
    assert user_path("a/~b") == Path("a/~b")


@pytest.mark.parametrize("typed", ["a\0b", "~a\0b", "\ud800"], ids=ascii)
def test_text_that_no_system_takes_as_a_path_is_refused(typed):
    with pytest.raises(UsageError, match="cannot be a path"):
        user_path(typed)


@pytest.mark.parametrize(
    "command",
    [
        *(f"{job} --out" for job in ("demo", "pretrain", "train", "rpi", "sweep", "render", "report .")),
        *(f"{job} --resume" for job in ("pretrain", "train", "rpi")),
        *("eval", "render", "report", "sweep", "eval forage --comms", "rpi --maze"),
        "rpi --maze two_room --basis",
        *(f"train --out run {flag}" for flag in ("--config", "--comms")),
        "pretrain --out run --data",
    ],
)
def test_a_command_names_the_home_folder_that_it_cannot_find(command, tmp_path, capsys):
    assert main([*command.split(), NOBODY]) == 2
    error = capsys.readouterr().err
    assert "cannot find the home folder ~no_such_user" in error and error.count("\n") == 1
    assert not [*tmp_path.iterdir()]


def save_scheme(path):
    comms.load("pisa-48").save(path)


@pytest.mark.parametrize("call", [comms.load, save_scheme, bases.load, mnist.digits, from_file, report, Run])
def test_a_function_names_the_home_folder_that_it_cannot_find(call):
    with pytest.raises(UsageError, match="cannot find the home folder ~no_such_user"):
        call(NOBODY)
