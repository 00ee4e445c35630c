"""Learning does not depend on a column's unit, offset or rarity."""

from functools import partial

import pytest
from cue_env import Cue, CueTask

from commzoo import pretrain
from commzoo.envs.makers import TaskMaker
from commzoo.envs.registry import make_task
from commzoo.jobs.setup.setting import takes_default_scheme
from commzoo.jobs.train import train
from commzoo.pretrain.recipe import Recipe


@pytest.mark.parametrize(
    "learner", [{}, {"agent": "mappo", "reader": "latent"}], ids=["ppo-set", "mappo-latent"]
)
@pytest.mark.parametrize(
    "odd", [{"flag": 255.0}, {"flag": 1e5, "stray": 3e-4}, {"unit": 1e-6}, {"offset": 8e5}], ids=str
)
def test_a_cue_is_learned_in_any_units(odd, learner, tmp_path):
    pretrain.fit(Cue(**odd), steps=30).save(tmp_path / "scheme")
    options = {"env": "cue_env:Cue", "env_options": odd, "comms": str(tmp_path / "scheme")}
    result = train(**options, **learner, steps=10_000, out=tmp_path / "run", progress=False)
    assert result["last_return"] > 5.5


@pytest.mark.parametrize("odd", [{"unit": 1e-3}, {"unit": 0.011}, {"offset": 1000.0}], ids=str)
def test_a_task_in_odd_units_is_learned_under_the_default_comms(odd, tmp_path, monkeypatch):
    monkeypatch.setattr("commzoo.jobs.setup.setting.Recipe", partial(Recipe, steps=30))
    options = {"env": "cue_env:CueTask", "env_options": odd | {"max_cycles": 6}, "worlds": 32}
    assert train(**options, steps=20_000, out=tmp_path, progress=False)["last_return"] > 5.5


def test_the_shipped_tasks_take_the_default_scheme():
    tasks = [CueTask(), *map(make_task, ("Forage-v0", "Track-v0", "MazeSearch-v0", "Rescue-v0"))]
    assert all(takes_default_scheme(TaskMaker(task)) for task in tasks)
