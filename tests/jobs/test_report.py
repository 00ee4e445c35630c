import base64
import csv
import io
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image

from commzoo import storage
from commzoo.cli import main
from commzoo.comms import controls, load
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.report import report
from commzoo.jobs.setup.kept_evaluations import evaluation, inputs_digest, last_episodes
from commzoo.jobs.setup.learning import Learning
from commzoo.jobs.setup.method_identity import resolved_options
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained
from commzoo.runs.folder import Run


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


def evaluated(folder, score, scripted=10.0, scheme=None, error=0.0, sent=390, **options):
    """A run that has been evaluated already, so that the report's figures can be worked out by hand."""
    with Run.create(Path(folder), "train", Learning.of(options).resolved().as_dict()) as run:
        run.log({"steps": 10, "return": score})
        run.write("policy.safetensors", b"")
    (scheme or load("pisa-96")).save(run.path / "scheme")
    figures = {
        "score": score,
        "mean_return": score + 1,
        "score_error": error,
        "random_return": 1.0,
        "scripted_return": scripted + 1,
        "episodes": 9,
        "bytes_sent": sent,
        "inputs": inputs_digest(Trained(folder)),
    }
    storage.write_record(run.path / "evaluation.json", "evaluation", 1, figures)


def own_scheme(seed):
    return controls.untrained(load("pisa-96").codec, seed)


def methods(*folders, **options):
    """The number of runs of each task and method."""
    assert "left_out" not in report(*folders, animations=0, progress=False, **options)
    return {(line["task"], line["method"]): int(line["runs"]) for line in sheet()}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_seeds_are_pooled_and_methods_ranked_on_each_task_and_on_all():
    for seed, score in enumerate([1.0, 5, 7, 90]):
        for env, scale in (("Forage-v0", 1), ("Track-v0", 10)):
            options = {"env": env, "seed": seed, "steps": scale, "scripted": 10.0 * scale}
            evaluated(f"runs/{env}/talk{seed}", scale * score, **options)
            evaluated(f"runs/{env}/none{seed}", scale * 2.0, **options, comms="none")
    result = report("runs", "runs/Forage-v0", animations=0, progress=False)
    expected = {"all tasks": (0.6, 0.2), "Forage-v0": (6, 2), "Track-v0": (60, 20)}
    assert result["scores"] == {k: pytest.approx({"pisa-96": a, "none": b}) for k, (a, b) in expected.items()}
    assert result["runs"] == 16 and "left_out" not in result
    row = sheet()[2]
    assert [row[k] for k in ("task", "method", "runs", "score_iqm", "beats_next")] == [
        "Forage-v0",
        "pisa-96",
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
    methods = report("runs", animations=0)["scores"]["Forage-v0"]
    assert list(methods) == ["pisa-96 channel.loss=0.0", "pisa-96 channel.loss=0.5"]
    assert list(report("runs", animations=0, ignore=["channel.loss"])["scores"]["Forage-v0"]) == ["pisa-96"]


def test_the_default_scheme_is_one_method_by_either_name():
    for seed, comms in enumerate(["auto", "pisa-96"]):
        evaluated(f"runs/{seed}", seed, seed=seed, env="Forage-v0", comms=comms, compared_with=comms)
    assert report("runs", animations=0)["scores"] == {"Forage-v0": {"pisa-96": 0.5}}


@pytest.mark.parametrize("name", ["=1+1", "-2", "007", '@a,"b"', "<img src=x onerror=f()> $^_$ {{ 1 }} é"])
def test_names_stay_text_in_the_page_and_the_table(name):
    evaluated(name, -1.0, comms=name, scheme=own_scheme(0))
    report(name, animations=0, progress=False)
    (row,), page = sheet(), Page("report.html")
    assert row["run_names"] == row["method"] == f"'{name}" and row["score_iqm"] == "-1"
    assert page.texts.count(name) == 2 and all(source.startswith("data:") for source in page.sources)


def test_runs_that_cannot_be_compared_are_listed_with_their_causes():
    for name in ("a", "copy", "damaged"):
        evaluated(f"runs/{name}", 1.0, seed=int(name == "damaged"))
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


def test_schemes_are_told_apart_by_their_weights_and_not_by_their_folders():
    for seed, name in enumerate(["mine", "mine/", "./mine", "a/longer/name"]):
        evaluated(f"runs/first{seed}", 1.0, seed=seed, comms=name, scheme=own_scheme(0))
    evaluated("runs/copy", 1.0, comms="copied")
    assert methods("runs") == {("Forage-v0", "mine"): 4, ("Forage-v0", "pisa-96"): 1}
    evaluated("runs/second", 0.0, comms="mine", scheme=own_scheme(1))
    found = {method: runs for (_, method), runs in methods("runs").items() if method.startswith("mine#")}
    assert list(found.values()) == [4, 1]
    assert methods("runs/first1", "runs/second", ignore=["comms"]) == {("Forage-v0", "all runs"): 2}


def test_so_are_the_schemes_that_controls_are_compared_with():
    for seed, name in enumerate(["mine", "./mine/"]):
        evaluated(f"none/{seed}", 1.0, seed=seed, comms="none", compared_with=name, scheme=own_scheme(0))
        options = {"comms": "untrained", "compared_with": name, "scheme": own_scheme(seed)}
        evaluated(f"untrained/{seed}", 1.0, seed=seed, **options)
    assert methods("none") == {("Forage-v0", "none"): 2}
    assert methods("untrained") == {("Forage-v0", "untrained"): 2}
    evaluated("none/other", 0.0, comms="none", compared_with="mine", scheme=own_scheme(1))
    assert list(methods("none").values()) == [2, 1]


def test_so_are_reused_skills():
    for seed, (name, weights) in enumerate([("a", b"1"), ("./b", b"1"), ("a", b"2")]):
        evaluated(f"runs/{seed}", 1.0, seed=seed, agent="hierarchical", hierarchy={"skills": name})
        Path(f"runs/{seed}/skills.safetensors").write_bytes(weights)
    first, same, other = (resolved_options(Trained(f"runs/{seed}"))["hierarchy.skills"] for seed in range(3))
    assert first == same != other


def test_a_task_is_one_however_its_options_are_spelt():
    spellings = [{"arena": 3}, {"arena": 3.0}, {"arena": 3, "noise": 0}, {}, {"max_cycles": 100}]
    for seed, options in enumerate(spellings):
        evaluated(f"runs/{seed}", 1.0, seed=seed, env_options=options)
    found = methods("runs")
    assert (found["Forage-v0 arena=3", "pisa-96"], found["Forage-v0", "pisa-96"]) == (3, 2)


def test_a_run_from_before_an_option_existed_has_its_default():
    for seed in (0, 1):
        evaluated(f"runs/{seed}", 1.0, seed=seed)
    record = json.loads(Path("runs/0/run.json").read_text())
    del record["config"]["recurrent"]
    Path("runs/0/run.json").write_text(json.dumps(record))
    assert methods("runs") == {("Forage-v0", "pisa-96"): 2}


def test_runs_that_agree_still_have_the_error_of_their_episodes():
    for seed in range(3):
        evaluated(f"runs/{seed}", 5.0, seed=seed, error=0.5)
    methods("runs")
    assert float(sheet()[0]["score_low"]) == pytest.approx(5 - 1.96 * 0.5, abs=1e-3)


def test_the_runs_of_a_task_are_evaluated_on_the_same_episodes():
    for seed, episodes in enumerate([2, 6]):
        train(out=f"runs/{seed}", seed=seed, **SMALL)
        evaluation(Run(f"runs/{seed}"), episodes)
    methods("runs")
    assert [last_episodes(Run(f"runs/{seed}")) for seed in (0, 1)] == [6, 6]


def test_a_trained_run_is_evaluated_and_animated(capsys):
    env = "commzoo.envs.tasks.forage:Forage"
    train(
        out="run", env=env, steps=500, worlds=4, env_options={"n_agents": 4, "max_cycles": 5}, progress=False
    )
    assert main(["report", "run"]) == 2 and f"add --allow {env}" in capsys.readouterr().err
    assert main(["report", "run", "--allow", env, "--episodes", "8", "--out", "new/a.html", "--json"]) == 0
    (scores,) = json.loads(capsys.readouterr().out)["scores"].values()
    figures = evaluate("run", env=env, episodes=8, progress=False)
    assert scores == {"pisa-96": figures["score"]}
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


def test_another_env_gets_its_own_random_and_scripted_returns(capsys):
    train(out="run", **SMALL)
    against = ["report", "run", "--episodes", "8", "--animations", "0", "--against"]
    assert main([*against, "env_options.max_cycles=60", "comms=[none, ideal]"]) == 0
    usual, longer, none, ideal = (float(line["scripted_return"]) for line in sheet())
    assert usual == none == ideal < longer and sheet()[2]["against"] == "comms=none"
    assert main([*against, "rounds=1", "rounds=2"]) == 2 and "rounds twice" in capsys.readouterr().err
    assert main([*against, "env_options.n_agent=4"]) == 2 and "'n_agents'" in capsys.readouterr().err


def test_a_rate_that_follows_from_the_messages_names_no_method():
    evaluated("runs/a", 1.0, comms="attention", ppo={"scheme_rate": 1e-3})
    evaluated("runs/b", 0.0, ppo={"scheme_rate": 1e-6})
    assert list(report("runs", animations=0)["scores"]["Forage-v0"]) == ["attention", "pisa-96"]


def test_a_run_outlives_the_folder_of_its_scheme_whatever_that_was_called():
    load("pisa-96").save(Path("s-12:30"))
    train(out="run", comms="s-12:30", **SMALL)
    shutil.rmtree("s-12:30")
    assert report("run", episodes=2, animations=0, progress=False)["runs"] == 1


def test_senders_and_their_options_are_methods_whose_bytes_are_drawn(tmp_path):
    evaluated(tmp_path / "all", 3)
    evaluated(tmp_path / "news", 2, sent=3.5, send="news")
    evaluated(tmp_path / "seldom", 1, sent=0.7, send="news", send_options={"repeat": 30})
    result = report(tmp_path, out=tmp_path / "report.html", animations=0, progress=False)
    assert result["scores"]["Forage-v0"] == {
        "pisa-96 send=all send_options=default": 3,
        "pisa-96 send=news send_options=default": 2,
        "pisa-96 send=news send_options=repeat=30": 1,
    }
    assert {"Score against bytes sent", "3.50", "0.700"} <= {*Page(tmp_path / "report.html").texts}
