import base64
import csv
import io
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from commzoo import storage
from commzoo.cli import main
from commzoo.comms import load
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.kept_evaluations import evaluation
from commzoo.jobs.report import report
from commzoo.jobs.train import train
from commzoo.runs.comparison import Entry, Row
from commzoo.runs.folder import Run
from commzoo.runs.statistics import interquartile_mean, probability_of_improvement


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def sheet(path="report.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def evaluated(folder, score, scripted=10.0, **config):
    """A run that has been evaluated already, so that the report's figures can be worked out by hand."""
    with Run.create(Path(folder), "train", {"env": "A", "comms": "pisa", "seed": 0} | config) as run:
        run.log({"steps": 10, "return": score})
        run.write("policy.safetensors", b"")
    figures = {
        "score": score,
        "mean_return": score + 1,
        "random_return": 1.0,
        "scripted_return": scripted + 1,
    }
    storage.write_record(
        run.path / "evaluation.json", "evaluation", 1, figures | {"episodes": 9, "bytes_sent": 390}
    )


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_interquartile_mean_drops_a_quarter_at_each_end_of_all_strata():
    assert interquartile_mean(np.array([100.0, 1, 2, 3]), np.array([6.0, 0, -50, 9])).value == 3
    assert interquartile_mean(np.array([4.0])) == (4, None, None)


def test_runs_are_resampled_within_their_tasks():
    assert interquartile_mean(np.zeros(4), np.ones(4)) == (0.5, 0.5, 0.5)
    _, low, high = interquartile_mean(np.r_[np.zeros(4), np.ones(4)])
    assert (low, high) == (0, 1)


def test_the_interval_holds_the_true_value_about_as_often_as_it_says():
    _, low, high = interquartile_mean(np.random.default_rng(0).normal(size=(200, 20)))
    assert 0.89 < np.mean((low < 0) & (high > 0)) < 0.98


def test_the_probability_of_improvement_counts_pairs_and_halves_ties():
    ours, theirs = [np.array([1.0, 3]), np.array([5.0, 5])], [np.array([0.0, 1, 2]), np.array([6.0, 7])]
    assert probability_of_improvement(ours, theirs).value == pytest.approx((4.5 / 6 + 0) / 2)


def test_curves_are_compared_at_equal_steps():
    curves = [np.array([[0, 10, 20], [0, 1, 2.0]]), np.array([[5, 35], [1.5, 10.5]])]
    steps, (value, _, _) = Row("A", "m", [[Entry("", {}, {}, curve, {}) for curve in curves]]).curve()
    assert (steps[0], steps[-1]) == (5, 20) and value == pytest.approx(0.2 * steps)


def test_seeds_are_pooled_and_methods_ranked_on_each_task_and_on_all():
    for seed, score in enumerate([1.0, 5, 7, 90]):
        for env, scale in (("A", 1), ("B", 10)):
            options = {"env": env, "seed": seed, "steps": scale, "scripted": 10.0 * scale}
            evaluated(f"runs/{env}/talk{seed}", scale * score, **options, device=str(seed))
            evaluated(f"runs/{env}/none{seed}", scale * 2.0, **options, comms="none")
    result = report("runs", "runs/A", animations=0, progress=False)
    expected = {"all tasks": (0.6, 0.2), "A": (6, 2), "B": (60, 20)}
    assert result["scores"] == {k: pytest.approx({"pisa": a, "none": b}) for k, (a, b) in expected.items()}
    assert result["runs"] == 16 and "left_out" not in result
    row = sheet()[2]
    assert [row[k] for k in ("task", "method", "runs", "score_iqm", "beats_next")] == [
        "A",
        "pisa",
        "4",
        "6",
        "0.75",
    ]
    assert (row["mean_return"], row["bytes_sent"]) == ("26.75", "390")
    assert float(row["score_low"]) < 6 < float(row["score_high"])
    assert {"6.00", "0.75", "0.25", "390"} <= set(Page("report.html").texts)


def test_any_other_option_that_differs_makes_another_method_unless_it_is_ignored():
    for seed in (0, 1):
        evaluated(f"runs/{seed}", 1.0, seed=seed, channel={"loss": seed / 2, "delay": 1})
    methods = report("runs", animations=0)["scores"]["A"]
    assert list(methods) == ["pisa channel.loss=0.0", "pisa channel.loss=0.5"]
    assert list(report("runs", animations=0, ignore=["channel.loss"])["scores"]["A"]) == ["pisa"]


def test_the_default_scheme_is_one_method_by_either_name():
    for seed, comms in enumerate(["auto", "pisa-96"]):
        evaluated(f"runs/{seed}", seed, seed=seed, env="Forage-v0", comms=comms, compared_with=comms)
    assert report("runs", animations=0)["scores"] == {"Forage-v0": {"pisa-96": 0.5}}


@pytest.mark.parametrize("name", ["=1+1", "-2", "007", '@a,"b"', "<img src=x onerror=f()> $^_$ {{ 1 }} é"])
def test_names_stay_text_in_the_page_and_the_table(name):
    evaluated(name, -1.0, comms=name, env=name)
    report(name, animations=0, progress=False)
    (row,), page = sheet(), Page("report.html")
    assert row["run_names"] == row["method"] == row["task"] == f"'{name}" and row["score_iqm"] == "-1"
    assert page.texts.count(name) == 3 and all(source.startswith("data:") for source in page.sources)


def test_runs_that_cannot_be_compared_are_listed_with_their_causes():
    for name in ("a", "copy", "damaged"):
        evaluated(f"runs/{name}", 1.0, seed=name == "damaged")
    Path("runs/damaged/evaluation.json").write_text("{")
    Run.create(Path("runs/early"), "train", {})
    Run.create(Path("runs/scheme"), "pretrain", {})
    left_out = report("runs", animations=0)["left_out"]
    causes = ("count twice", "is damaged", "not finished", "commzoo pretrain")
    assert all(cause in text for cause, text in zip(causes, left_out.values(), strict=True))
    assert set(left_out.values()) <= set(Page("report.html").texts) and sheet()[0]["runs"] == "1"
    with pytest.raises(UsageError, match=r"nothing to report.*not finished"):
        report("runs/early")


@pytest.mark.parametrize("name", ["report.csv", "report.html"])
def test_only_an_earlier_report_is_replaced(name):
    evaluated("run", 1.0)
    Path(name).write_text("my notes")
    with pytest.raises(UsageError, match="nothing was overwritten"):
        report("run")
    assert Path(name).read_text() == "my notes"


def test_a_trained_run_is_evaluated_and_animated(capsys):
    env = "commzoo.envs.tasks.forage:Forage"
    train(
        out="run", env=env, steps=500, worlds=4, env_options={"n_agents": 4, "max_cycles": 5}, progress=False
    )
    assert main(["report", "run"]) == 2 and f"add --allow {env}" in capsys.readouterr().err
    assert main(["report", "run", "--allow", env, "--episodes", "8", "--out", "new/a.html", "--json"]) == 0
    (scores,) = json.loads(capsys.readouterr().out)["scores"].values()
    figures = evaluate("run", env=env, episodes=8, progress=False)
    assert scores == {"auto": figures["score"]}
    assert float(sheet("new/a.csv")[0]["bytes_sent"]) == pytest.approx(figures["bytes_sent"], rel=1e-5)
    page = Page("new/a.html")
    (film,) = (source for source in page.sources if source.startswith("data:image/gif"))
    with Image.open(io.BytesIO(base64.b64decode(film.partition(",")[2]))) as picture:
        assert picture.n_frames == 6 and "script" not in page.tags


def test_runs_are_evaluated_against_other_settings_once(capsys, monkeypatch):
    small = {"steps": 500, "worlds": 4, "env_options": {"n_agents": 4, "max_cycles": 5}, "progress": False}
    train(out="runs/a", **small)
    train(out="runs/b", comms="ideal", **small)
    against = ["--against", "channel.loss=[0.5,1.0]", "rounds=1", "messages=mute"]
    words = ["report", "runs", "--episodes", "64", "--animations", "0", "--json", *against]
    assert main(words) == 0
    assert list(json.loads(capsys.readouterr().out)["left_out"]) == ["runs/b with messages=mute"]
    lines = {line["against"]: line for line in sheet() if line["method"] == "pisa-96"}
    assert list(lines) == ["", "channel.loss=0.5", "channel.loss=1.0", "rounds=1", "messages=mute"]
    figures = evaluate("runs/a", episodes=64, rounds=1, progress=False)
    for name in "bytes_sent", "mean_return", "random_return", "scripted_return":
        assert float(lines["rounds=1"][name]) == pytest.approx(figures[name], rel=1e-5)
    assert float(lines[""]["bytes_sent"]) > 2 * figures["bytes_sent"]
    assert "Score against channel.loss, without retraining" in Page("report.html").texts
    first = sheet()
    monkeypatch.setattr("commzoo.jobs.evaluate.play", None)
    assert main(words) == 0 and sheet() == first


@pytest.mark.parametrize(
    ("against", "cause"),
    [({"chanel.loss": [0]}, "did you mean 'channel'"), ({"channel": {"loss": [2]}}, "from 0 to 1")],
)
def test_a_bad_setting_to_go_against_is_refused_before_any_work(against, cause):
    with pytest.raises(UsageError, match=cause):
        report("nowhere", against=against)


SMALL = {"steps": 100, "worlds": 2, "env_options": {"n_agents": 4, "max_cycles": 5}, "progress": False}


def test_a_kept_evaluation_serves_only_the_policy_and_the_files_that_it_measured(monkeypatch):
    for seed in (0, 1):
        train(out=f"run{seed}", seed=seed, **SMALL)
    calls, run = [], Run("run0")
    figures = evaluation(run, 2)
    monkeypatch.setattr("commzoo.jobs.kept_evaluations.evaluate", lambda *_, **__: calls.append(1) or figures)
    for changes, made in (({}, 0), ({"rounds": 1}, 1), ({"comms": "raw"}, 2), ({"comms": Path("a")}, 2)):
        calls.clear()
        evaluation(run, changes=changes), evaluation(run, changes=changes)
        assert len(calls) == made
    Path("run1/policy.safetensors").replace("run0/policy.safetensors")
    evaluation(run)
    assert len(calls) == 3


def test_another_env_gets_its_own_random_and_scripted_returns(capsys):
    train(out="run", **SMALL)
    against = ["report", "run", "--episodes", "8", "--animations", "0", "--against"]
    assert main([*against, "env_options.max_cycles=60", "comms=[none, ideal]"]) == 0
    usual, longer, none, ideal = (float(line["scripted_return"]) for line in sheet())
    assert usual == none == ideal < longer
    assert main([*against, "rounds=1", "rounds=2"]) == 2 and "rounds twice" in capsys.readouterr().err
    assert main([*against, "env_options.n_agent=4"]) == 2 and "'n_agents'" in capsys.readouterr().err


def test_a_rate_that_follows_from_the_messages_names_no_method():
    evaluated("runs/a", 1.0, comms="attention", ppo={"scheme_rate": 1e-3})
    evaluated("runs/b", 0.0, ppo={"scheme_rate": 1e-6})
    assert list(report("runs", animations=0)["scores"]["A"]) == ["attention", "pisa"]


def test_a_run_outlives_the_folder_of_its_scheme_whatever_that_was_called():
    load("pisa-96").save(Path("s-12:30"))
    train(out="run", comms="s-12:30", **SMALL)
    shutil.rmtree("s-12:30")
    assert report("run", episodes=2, animations=0, progress=False)["runs"] == 1
