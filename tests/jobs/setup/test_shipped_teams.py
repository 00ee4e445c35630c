"""The trained teams that come with the package."""

import json
from pathlib import Path

import pytest
from toy_tasks import BOARDS

import commzoo
from commzoo import storage
from commzoo.agents.hierarchy.skills import Skills
from commzoo.cli import main
from commzoo.envs.registry import make_task, task_ids
from commzoo.errors import UsageError
from commzoo.jobs.catalogue import catalogue
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.render import render
from commzoo.jobs.report import report
from commzoo.jobs.setup.shipped_teams import SHIPPED
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained

TEAMS = {
    "explore": "Explore-v0",
    "find": "Find-v0",
    "forage": "Forage-v0",
    "track": "Track-v0",
    "maze-search": "MazeSearch-v0",
    "rescue": "Rescue-v0",
}


def shipped_files():
    return {path: path.read_bytes() for path in SHIPPED.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = shipped_files()
    yield
    assert shipped_files() == before


def test_every_task_has_a_listed_team():
    assert {name: about.partition(",")[0] for name, about in catalogue()["teams"].items()} == TEAMS
    ours = {name for name in task_ids() if type(make_task(name)).__module__.startswith("commzoo.envs.tasks")}
    assert set(TEAMS.values()) == ours - set(BOARDS)


@pytest.mark.parametrize("name", TEAMS)
def test_a_team_earns_its_stated_return_on_other_worlds(name):
    stated = json.loads((SHIPPED / name / "evaluation.json").read_text())
    found = evaluate(name, episodes=64, seed=1, progress=False)
    assert found["mean_return"] == pytest.approx(stated["mean_return"], abs=3.5 * found["standard_error"])
    assert found["score"] > 0.7 * (found["scripted_return"] - found["random_return"])


def test_a_team_is_drawn_into_the_current_folder_and_plays_in_an_env():
    assert render("rescue", env_options={"max_cycles": 2}, progress=False)["out"] == "Rescue.gif"
    assert Path("Rescue.gif").read_bytes().startswith(b"GIF")
    env, total = commzoo.make("Forage-v0"), 0
    team, (observations, _) = commzoo.load_team("forage", env), env.reset(seed=0)
    while env.agents:
        observations, rewards, *_ = env.step(team.act(observations))
        total += sum(rewards.values()) / len(rewards)
    assert total > 2


def test_a_users_own_run_comes_before_the_shipped_team_of_its_name():
    Path("track").mkdir()
    assert Trained("track").path == SHIPPED / "track"
    options = {"env": "MazeSearch-v0", "agent": "hierarchical", "hierarchy": {"skills": "rescue"}}
    train(out="track", steps=100, worlds=2, progress=False, **options)
    assert Trained("track").config.env == "MazeSearch-v0"
    copied, shipped = (
        Skills.load(folder, make_task("Rescue-v0")) for folder in (Path("track"), SHIPPED / "rescue")
    )
    assert storage.checksum(copied.weights.state_dict()) == storage.checksum(shipped.weights.state_dict())


def test_a_misspelt_team_gets_the_nearest_name(capsys):
    assert main(["eval", "Forage-v0"]) == 2 and "did you mean 'forage'" in capsys.readouterr().err
    with pytest.raises(UsageError, match="runs/forage holds no run"):
        evaluate("runs/forage")


def test_a_users_folder_is_never_mistaken_for_a_shipped_team():
    Path("forage/seed=1").mkdir(parents=True)
    with pytest.raises(UsageError, match="forage holds no run"):
        Trained("./forage/")


def test_a_report_takes_a_shipped_team_and_leaves_it_as_it_is():
    assert report("rescue", episodes=4, animations=0, progress=False)["runs"] == 1
