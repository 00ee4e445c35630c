"""A task's own training settings lie under the user's, and only in a new run."""

from dataclasses import dataclass

import pytest
from toy_tasks import BOARDS, Counter

from commzoo.agents.algorithms import Algorithm
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.setup.method_identity import default_options
from commzoo.jobs.train import job_for, train
from commzoo.jobs.trained import Trained
from commzoo.runs.folder import Run

ENV = f"{__name__}:Particular"


@dataclass(frozen=True, kw_only=True)
class Particular(Counter):
    def training_defaults(self):
        return {"rounds": 1, "steps": 100 * self.n_agents, "ppo": {"discount": 0.5, "entropy": 0.25}}


class Idle(Algorithm):
    def update(self, experiences, remaining):
        return {}


def config(**options):
    return job_for({"env": ENV, **options}).config


def test_the_defaults_follow_the_tasks_options():
    found = config(env_options={"n_agents": 5}, steps=None)
    assert (found.rounds, found.steps, found.ppo.discount, found.ppo.entropy) == (1, 500, 0.5, 0.25)


def test_the_users_options_win_even_at_their_usual_values():
    found = config(rounds=3, ppo={"discount": 0.95})
    assert (found.rounds, found.ppo.discount, found.ppo.entropy) == (3, 0.95, 0.25)


def test_another_algorithm_gets_all_but_those_of_ppo():
    assert config(agent=f"{__name__}:Idle").rounds == 1


def test_a_misspelt_default_is_refused(monkeypatch):
    monkeypatch.setattr(Particular, "training_defaults", lambda self: {"round": 1})
    with pytest.raises(UsageError, match=r"Particular.training_defaults.*did you mean 'rounds'"):
        config()


def test_a_resumed_run_keeps_its_values_when_the_tasks_change(tmp_path, monkeypatch):
    with job_for({"env": ENV, "out": tmp_path / "run"}).claim() as run:
        assert run.config["ppo"]["discount"] == 0.5
    monkeypatch.setattr(Particular, "training_defaults", lambda self: {"rounds": 2, "hidden": 8})
    resumed = config(resume=tmp_path / "run")
    assert (resumed.rounds, resumed.hidden, resumed.ppo.discount) == (1, 64, 0.5)


@pytest.mark.parametrize("env", BOARDS)
def test_the_published_setting_is_one_command(tmp_path, env):
    train(env=env, env_options={"level": "easy"}, steps=1, worlds=2, out=tmp_path / "run", progress=False)
    assert Run(tmp_path / "run").config["rounds"] == default_options(Trained(tmp_path / "run"))["rounds"] == 1
    found = evaluate(tmp_path / "run", episodes=4, progress=False)
    assert 0 <= found["success"] <= 1 and 1 <= found["mean_length"] <= 20
    harder = Trained(tmp_path / "run", env_options={"level": "medium"}).batch(1)
    assert harder.time_limit == 40
