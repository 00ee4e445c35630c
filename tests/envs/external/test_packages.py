"""One real env of each family, by its id alone."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch

from commzoo import comms, pretrain
from commzoo.envs.external.vmas import VmasWorlds
from commzoo.jobs.setup.env_identity import env_name
from commzoo.jobs.setup.lookup import find_env

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
FAMILIES = {
    "sisl/pursuit_v6": "max_cycles=4 n_pursuers=2 n_evaders=1 obs_range=3 x_size=8 y_size=8",
    "butterfly/knights_archers_zombies": "max_cycles=4",
    "classic/tictactoe-v3": "",
    "mpe/simple_reference-v3": "max_cycles=4",
    "vmas/discovery": "max_steps=4",
    "lbforaging:Foraging-5x5-2p-1f-v3": "max_episode_steps=4",
    "rware:rware-tiny-2ag-v2": "max_steps=4",
}


@pytest.mark.parametrize("name", FAMILIES)
def test_it_is_trained_and_evaluated(name, commzoo_command, monkeypatch):
    for module in "data", "play", "subjects":
        monkeypatch.setattr(f"commzoo.pretrain.{module}.PLAYED_STEPS", 60)
    env = name + (f" --env-options {FAMILIES[name]}" if FAMILIES[name] else "")
    commzoo_command(f"pretrain --data {env} --codec pca --steps 5 --out scheme")
    trained = commzoo_command(
        f"train --env {env} --comms scheme --agent mappo --worlds 2 --steps 9 --out run"
    )
    assert trained["last_return"] is not None
    figures = commzoo_command("eval run --episodes 4")
    if "tictactoe" in name:  # an illegal move would end a game early, and not at a sum of zero
        assert figures["mean_length"] >= 5 and figures["mean_return"] == figures["random_return"] == 0
    else:
        assert figures["mean_length"] <= 4 and figures["bytes_sent"] > 0


def test_a_game_is_drawn_with_no_display(commzoo_command):
    commzoo_command("pretrain --data classic/tictactoe --codec pca --steps 5 --out scheme")
    commzoo_command("train --env classic/tictactoe --comms scheme --worlds 2 --steps 9 --out run")
    assert 6 <= commzoo_command("render run")["frames"] <= 10


def test_every_spelling_of_an_id_is_one_env():
    assert {env_name(f"sisl/pursuit{end}") for end in ("", "_v6", "-v6")} == {"sisl/pursuit-v6"}


def test_a_foragers_object_says_where_it_was_observed():
    with find_env("lbforaging:Foraging-2s-10x10-3p-3f-v3", {}).batch(1) as worlds:
        view, players = worlds.reset(0), worlds._copies.first.adapted_from.unwrapped.players
    assert view.obs["objects"][0, :, 0, :3].tolist() == [
        [k, *each.position] for k, each in enumerate(players)
    ]


def test_a_gymnasium_env_is_fitted_and_wrapped_as_it_is():
    fitted, played, twin = (
        gymnasium.make("lbforaging:Foraging-5x5-2p-1f-v3", disable_env_checker=True) for _ in range(3)
    )
    wrapped = comms.wrap(played, pretrain.fit(fitted, codec="pca", steps=5), channel={"range": 3})
    observations, _ = wrapped.reset(seed=0)
    assert observations["agent_1"][:9].tolist() == twin.reset(seed=0)[0][1].tolist()


@pytest.mark.parametrize("flags", [True, False])
@pytest.mark.parametrize("continuous", [True, False])
def test_a_vmas_batch_plays_as_vmas_does(continuous, flags):
    import vmas

    def make():
        options = {"continuous_actions": continuous, "terminated_truncated": flags, "dict_spaces": flags}
        return vmas.make_env("simple_speaker_listener", 3, max_steps=2, **options)

    worlds, rng = VmasWorlds(make()), np.random.default_rng(0)
    actions = rng.random((2, 3, 2, worlds._row_size)).round(1 if continuous else 0)
    worlds.env.reset(seed=5)
    steps = [worlds.advance(each) for each in actions]
    twin = make()
    twin.reset(seed=5)
    for step, chosen in zip(steps, actions, strict=True):
        sizes = enumerate(map(twin.get_agent_action_size, twin.agents))
        seen, rewards, *_ = twin.step([torch.tensor(chosen[:, k, :n], dtype=torch.float32) for k, n in sizes])
        seen, rewards = ([*each.values()] if flags else each for each in (seen, rewards))
        assert step.reward.T.tolist() == [each.tolist() for each in rewards]
        assert step.obs["self"][:, 1, 3:].tolist() == seen[1].tolist()
        assert step.view.places[:, 1].tolist() == twin.agents[1].state.pos.tolist()
    assert not steps[0].ended.any() and steps[1].truncated.all()


def test_a_vmas_env_is_fitted_and_wrapped_as_a_batch_with_a_range():
    import vmas

    env = vmas.make_env("navigation", 64, max_steps=5)
    worlds = comms.wrap(env, pretrain.fit(env, codec="pca", steps=5), rounds=1, channel={"range": 1.0})
    view = worlds.inner.reset(0)
    near = np.linalg.norm(view.places[:, :, None] - view.places[:, None], axis=-1) <= 1
    assert view.obs["mask"].sum(2).tolist() == near.sum(2).tolist() and not near.all()
    assert worlds.reset(0).obs.shape == (64, 4, *worlds.observation_space.shape)


def test_a_misspelt_vmas_name_or_option_is_refused(commzoo_command):
    assert "did you mean 'vmas/discovery'" in commzoo_command("train --env vmas/discover --out run")
    assert "n_agent" in commzoo_command("train --env vmas/discovery --env-options n_agent=3 --out run")


def test_commzoo_needs_none_of_these_packages():
    code = "import sys, commzoo.jobs.train; print(*{'vmas', 'lbforaging', 'rware', 'gym'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
