"""A task with another width, masks, absences, composite actions and a figure, through every job."""

import csv
import json
from pathlib import Path

import pytest
from PIL import Image

import commzoo
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.render import render
from commzoo.jobs.report import report
from commzoo.jobs.train import train

ENV = "examples.couriers:Couriers"
SHORT = {"max_cycles": 12, "n_parcels": 2, "arena": 1.0, "reach": 0.15, "shift": 5, "rest": 2}
QUIET = {"env": ENV, "progress": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The batch refuses any forbidden action, so each job that ends has obeyed the masks."""
    folder = tmp_path_factory.mktemp("couriers")
    pretrain(data=ENV, codec="pca", capacity=4, steps=100, out=folder / "scheme", progress=False)
    train(env_options=SHORT, comms=str(folder / "scheme"), steps=160_000, out=folder / "run", **QUIET)
    return folder / "run"


def test_training_learns_and_logs_the_figure(run):
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    success = [line["success"] for line in lines if "success" in line]
    assert 0 <= success[0] < success[-1] - 0.15 and success[-1] <= 1


@pytest.mark.parametrize("greedy", [False, True])
def test_eval_gives_the_figure_of_the_episodes_that_it_scores(run, greedy):
    found = evaluate(run, episodes=200, greedy=greedy, env_options={"n_parcels": 1}, **QUIET)
    assert found["success"] == pytest.approx(4 * found["mean_return"])  # one of four agents earns 1
    assert found["score"] > 3 * found["score_error"] and found["scripted_return"] is None
    assert found["ghosts"] < 0.01 and found["missed"] < 0.1


def test_it_is_drawn_and_reported(run, tmp_path):
    drawn = render(run, out=tmp_path / "episode.gif", **QUIET)
    with Image.open(drawn["out"]) as film:
        assert film.n_frames == drawn["frames"] > 1
    report(run, episodes=16, allow=[ENV], out=tmp_path / "report.html", progress=False)
    (row,) = csv.DictReader(Path(tmp_path / "report.csv").read_text("utf-8-sig").splitlines())
    assert float(row["success"]) == pytest.approx(evaluate(run, episodes=16, **QUIET)["success"], abs=1e-3)


def test_a_loaded_team_plays_as_well_as_in_eval(run):
    env, successes = commzoo.make(ENV, **SHORT), []
    team = commzoo.load_team(run, env)
    for seed in range(60):
        observations, infos = env.reset(seed=seed)
        while env.agents:
            actions = team.act(observations)
            assert all(env.action_space(agent).contains(action) for agent, action in actions.items())
            observations, *_, infos = env.step(actions)
        successes.append(infos["agent_0"]["success"])
    assert sum(successes) / 60 == pytest.approx(evaluate(run, **QUIET)["success"], abs=0.17)
