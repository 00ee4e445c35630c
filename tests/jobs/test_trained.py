"""An option that is given to a trained team means what it does in training."""

import shutil

import numpy as np
import pytest
from third_party import OwnCodec

import commzoo
from commzoo import comms
from commzoo.agents.evaluation import play
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.render import render
from commzoo.jobs.setup.setting import Setting
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained, same_weights

SMALL = {"steps": 100, "worlds": 2, "env_options": {"n_agents": 4, "max_cycles": 3}, "progress": False}
KINDS = "auto", "untrained", "raw", "none", "pisa-384"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    for name in KINDS:
        train(out=folder / name, comms=name, **SMALL)
    return folder


def test_another_env_starts_from_its_own_defaults(runs):
    assert Trained(runs / "auto", env="Track-v0").config.env_options == {}
    assert Trained(runs / "auto", env="Track-v0", env_options={"arena": 3}).config.env_options == {"arena": 3}


def test_eval_and_render_play_that_env(tmp_path):
    train(out=tmp_path, **SMALL)
    other = {"env": "commzoo:make", "env_options": {"env_id": "Forage-v0"}, "progress": False}
    assert evaluate(tmp_path, episodes=2, **other)["mean_length"] == 100
    with pytest.raises(UsageError, match="does not fit this env"):  # and not: Track has no such option
        render(tmp_path, env="Track-v0", progress=False)


@pytest.mark.parametrize("env", ["Forage-v0", "commzoo.envs.tasks.forage:Forage"])
def test_the_same_env_by_any_name_keeps_its_options(runs, env):
    options = Trained(runs / "auto", env=env, env_options={"n_agents": 5}).config.env_options
    assert (options["n_agents"], options["max_cycles"]) == (5, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_auto_is_the_default_scheme_whatever_the_team_was_trained_with(runs, kind):
    assert same_weights(Trained(runs / kind, comms="auto").scheme, comms.load("pisa-96"))


def test_a_loaded_team_takes_auto_only_if_that_is_its_scheme(runs):
    env = commzoo.make("Forage-v0")
    for kind in "auto", "none":
        assert list(commzoo.load_team(runs / kind, env, comms="auto").act(env.reset()[0])) == env.agents
    for kind in "untrained", "raw", "pisa-384":
        with pytest.raises(UsageError, match="keeps its scheme"):
            commzoo.load_team(runs / kind, env, comms="auto")


@pytest.mark.parametrize("control", ["none", "ideal", "raw", "untrained"])
def test_a_control_is_compared_with_the_runs_own_scheme(runs, control):
    expected = Setting(comms=control, compared_with="pisa-384", env_options=SMALL["env_options"]).scheme()
    assert same_weights(Trained(runs / "pisa-384", comms=control).scheme, expected)


def test_one_control_is_not_made_from_another(runs):
    assert same_weights(Trained(runs / "raw", comms="untrained").scheme, Trained(runs / "untrained").scheme)


def test_raw_takes_the_bounds_of_the_env_that_it_plays_in(runs):
    larger = SMALL["env_options"] | {"arena": 20}
    expected = Setting(comms="raw", env_options=larger).scheme()
    assert same_weights(Trained(runs / "raw", env_options=larger).scheme, expected)
    assert same_weights((trained := Trained(runs / "raw")).scheme, trained.own_scheme)


def test_a_team_with_its_own_codec_can_send_by_a_shipped_scheme_and_needs_no_folder(tmp_path):
    comms.Scheme(OwnCodec(width=6, capacity=16)).save(tmp_path / "mine")
    codec = {"codec": "third_party:OwnCodec"}
    train(out=tmp_path / "run", comms=str(tmp_path / "mine"), **codec, **SMALL)
    shutil.rmtree(tmp_path / "mine")
    assert same_weights(Trained(tmp_path / "run", comms="auto", **codec).scheme, comms.load("pisa-96"))
    assert isinstance(Trained(tmp_path / "run", compared_with="pisa-48", **codec).scheme.codec, OwnCodec)


def test_a_scores_error_is_that_of_its_lead_over_the_random_team_in_each_episode(runs, monkeypatch):
    returns = iter([[5.0, 9, 5, 9], [0.0, 8, 0, 8], [9.0] * 4])  # leads of 5, 1, 5 and 1

    def played(*arguments):
        return play(*arguments)._replace(returns=np.array(next(returns)))

    monkeypatch.setattr("commzoo.jobs.evaluate.play", played)
    found = evaluate(runs / "auto", episodes=4, progress=False)
    assert (found["score"], found["score_error"]) == pytest.approx((3, (16 / 3 / 4) ** 0.5))
