"""A kept evaluation serves for as long as it is what `commzoo eval` would say, and no longer."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from commzoo.comms import controls, load
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.report import report
from commzoo.jobs.setup import kept_evaluations
from commzoo.jobs.setup.kept_evaluations import evaluation
from commzoo.jobs.sweep import sweep
from commzoo.jobs.train import train
from commzoo.runs.folder import Run

SMALL = {"steps": 100, "worlds": 2, "progress": False}
TASK = {"n_agents": 4, "max_cycles": 5}
ENV = "my_task:Mine"
SOURCE = """
from dataclasses import dataclass
from commzoo.envs.tasks.forage import Forage
from my_numbers import STEPS

@dataclass(frozen=True, kw_only=True)
class Mine(Forage):
    max_cycles: int = STEPS
    {more}

def later():
    import my_lazy
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    save(my_task=SOURCE.format(more=""), my_numbers="STEPS = 3", my_lazy="")
    yield
    save()


def save(**modules):
    """Edit files, as if before this process started."""
    for name, text in modules.items():
        Path(f"{name}.py").write_text(text)
        os.utime(f"{name}.py", (0, 0))
    for name in ("my_task", "my_numbers"):
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


@pytest.fixture
def is_made(monkeypatch):
    """Whether a call of `evaluation` has to evaluate."""
    calls, figures = [], {"score": 0.0, "mean_return": 0.0, "random_return": 0.0, "episodes": 2}
    monkeypatch.setattr(kept_evaluations, "evaluate", lambda *_, **__: calls.append(1) or figures)

    def is_made(run="run", **changes):
        calls.clear()
        evaluation(Run(run), allow=[ENV], changes=changes)
        return bool(calls)

    return is_made


def test_other_weights_are_evaluated_anew_and_a_moved_run_is_not(is_made):
    for seed, name in enumerate(["run", "other"]):
        train(out=name, seed=seed, env_options=TASK, **SMALL)
    assert [is_made(), is_made(), is_made(rounds=1), is_made(rounds=1)] == [True, False, True, False]
    assert not is_made(shutil.copytree("run", "moved"))
    Path("other/policy.safetensors").replace("run/policy.safetensors")
    assert is_made() and not is_made()


def test_so_are_other_contents_of_a_file_or_folder_that_an_option_names(is_made):
    train(out="run", env="MazeSearch-v0", env_options=TASK, **SMALL)
    for seed, layout in enumerate(["...\n.#.\n", "...\n#..\n"]):
        shutil.rmtree("mine", ignore_errors=True)
        controls.untrained(load("pisa-96").codec, seed).save("mine")
        Path("maze.txt").write_text(layout)
        for changes in {"comms": "mine"}, {"env_options": {"layout": "maze.txt"}}:
            assert is_made(**changes) and not is_made(**changes)


@pytest.mark.parametrize("module", ["my_task", "my_numbers", "my_lazy"])
def test_so_is_an_edit_to_the_task_or_to_what_it_imports(is_made, module):
    train(out="run", env=ENV, **SMALL)
    assert is_made() and not is_made()
    save(**{module: Path(f"{module}.py").read_text() + "\nRULE = 2"})
    assert is_made() and not is_made()


def test_nothing_is_trusted_while_a_saved_file_may_not_be_the_one_that_runs(is_made):
    train(out="run", env=ENV, **SMALL)
    Path("my_numbers.py").write_text("STEPS = 4")
    assert is_made() and is_made()
    save(my_numbers="STEPS = 4")
    assert is_made() and not is_made()


def test_another_commzoo_evaluates_anew(is_made, monkeypatch):
    train(out="run", env_options=TASK, **SMALL)
    assert is_made()
    monkeypatch.setattr("commzoo.jobs.setup.sources._commzoo_digest", lambda: "newer")
    assert is_made()


def test_runs_from_before_and_after_an_edit_to_a_default_are_of_two_tasks():
    train(out="runs/before", env=ENV, **SMALL)
    save(my_numbers="STEPS = 5")
    train(out="runs/after", env=ENV, **SMALL)
    played = [evaluate(f"runs/{name}", env=ENV, episodes=8, progress=False) for name in ("before", "after")]
    assert [each["mean_length"] for each in played] == [3, 5]
    scores = report("runs", allow=[ENV], episodes=8, animations=0, progress=False)["scores"]
    assert [scores[task]["pisa-96"] for task in (f"{ENV} max_cycles=3", ENV)] == [e["score"] for e in played]


def test_a_sweep_does_not_take_a_run_from_before_such_an_edit_as_finished():
    options = {"env": ENV, "steps": 100, "worlds": 2}
    train(out="runs/seed=0", progress=False, **options)
    assert sweep(out="runs", train=options, grid={"seed": [0]})["skipped"] == 1
    save(my_numbers="STEPS = 5")
    assert "max_cycles = 3" in sweep(out="runs", train=options, grid={"seed": [0]})["failed"]["seed=0"]


def test_a_run_that_kept_no_defaults_follows_the_edit_in_eval_and_report_alike():
    train(out="run", env=ENV, **SMALL)
    record = json.loads(Path("run/run.json").read_text())
    record["config"]["env_options"] = {}
    Path("run/run.json").write_text(json.dumps(record))
    assert evaluation(Run("run"), 8, [ENV])["mean_length"] == 3
    save(my_numbers="STEPS = 5")
    assert evaluation(Run("run"), 8, [ENV]) == evaluate("run", env=ENV, episodes=8, progress=False)


def test_a_run_outlives_an_option_of_its_task_and_says_so(capsys):
    save(my_task=SOURCE.format(more="unused: bool = True"))
    train(out="run", env=ENV, **SMALL)
    save(my_task=SOURCE.format(more=""))
    assert evaluate("run", env=ENV, episodes=2, progress=False)["mean_length"] == 3
    assert "no longer has the option unused, which was True" in capsys.readouterr().err
