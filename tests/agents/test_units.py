"""Learning does not depend on a column's unit, offset or rarity."""

import pytest
from cue_env import Cue

from commzoo import pretrain
from commzoo.jobs.train import train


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
