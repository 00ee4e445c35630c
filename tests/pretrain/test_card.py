"""A card's figures are those that a user gets, on data that the scheme has not seen."""

import numpy as np
import pytest
from gymnasium import spaces
from third_party import Crowd

from commzoo import comms, pretrain
from commzoo.envs.registry import make_task
from commzoo.errors import UsageError
from commzoo.jobs.pretrain import pretrain as pretrain_job
from commzoo.pretrain.data import from_env, from_file, from_task
from commzoo.pretrain.recipe import Pretraining, Recipe


def saved(folder, sets):
    np.save(folder / "sets.npy", sets)
    return folder / "sets.npy"


def carded(folder, sets, **options):
    options = {"codec": "pca", "steps": 300, "progress": False} | options
    figures = pretrain_job(data=str(saved(folder, sets)), out=folder / "scheme", **options)
    return comms.load(folder / "scheme"), figures


def drawn(source):
    objects, sizes = source(np.random.default_rng(0), 4000)
    return {tuple(row) for row in objects[np.arange(objects.shape[1]) < sizes[:, None]].tolist()}


@pytest.mark.parametrize(
    ("shape", "capacity"), [((100, 3), None), ((100,), 4), ((1, 10), None), ((3, 50), 4)]
)
def test_every_object_of_a_file_is_either_trained_on_or_held_out(tmp_path, shape, capacity):
    sets = np.random.default_rng(0).normal(size=(*shape, 2))
    data = from_file(saved(tmp_path, sets), capacity)
    training, held_out = drawn(data.source), drawn(data.held_out)
    assert held_out and not training & held_out and len(training | held_out) == sets.size // 2


def test_a_recording_is_held_out_in_long_runs_of_whole_sets(tmp_path):
    frames = np.arange(200.0)[:, None, None] + [[0.1], [0.2], [0.3]]
    objects, sizes = from_file(saved(tmp_path, frames), None).held_out(np.random.default_rng(0), 500)
    assert set(objects.astype(int).ravel()) == {*range(90, 100), *range(190, 200)}
    assert (sizes == 3).all() and np.ptp(objects, axis=1) == pytest.approx(0.2)


def test_an_envs_card_is_measured_on_other_episodes():
    rng = np.random.default_rng(0)
    env = Crowd(2, spaces.Box(0, 1, (2,)), lambda agent, t: rng.random(2))
    for data in from_env(env, None, 0), from_task(make_task("Forage-v0"), None, 0):
        assert drawn(data.held_out) and not drawn(data.source) & drawn(data.held_out)


def test_a_codec_that_only_fits_its_training_sets_gets_the_error_of_new_ones(tmp_path):
    """Ten sets of one object span nine directions, which a latent of 12 holds exactly."""
    rng = np.random.default_rng(0)
    scheme, figures = carded(tmp_path, rng.normal(size=(10, 1, 200)), latent=12, steps=5)
    fresh = rng.normal(size=(500, 1, 200))
    error = np.square(scheme.codec.decode(scheme.codec.encode(fresh))[0][:, :1].numpy() - fresh).mean()
    assert error > 0.9 and figures["mse"] == pytest.approx(error, rel=0.35) and scheme.card["held_out"]


def test_columns_with_different_means_do_not_inflate_the_correlation(tmp_path):
    sets = np.random.default_rng(0).normal(size=(200, 4, 8)) + 100 * np.arange(8)
    assert carded(tmp_path, sets, latent=3, steps=5)[1]["correlation"] < 0.7


def test_the_card_shows_the_neighbours_that_nodes_merge(tmp_path):
    """Objects come in pairs a tenth of the sensor's noise apart, which no filter can tell from copies."""
    sets = np.random.default_rng(0).uniform(0, 100, (200, 2, 2)).repeat(2, axis=1)
    sets[:, ::2] += 0.01
    scheme, figures = carded(tmp_path, sets, noise=[0.1])
    a, b = comms.Node(scheme, 0), comms.Node(scheme, 1)
    a.observe(sets[0, :1]), b.observe(sets[0, 1:2]), b.receive(a.message())
    assert len(b.known()) == 1
    assert figures["missed"] > 0.02 and figures["fused_count_accuracy"] < 0.95


def test_the_card_holds_no_failure_that_the_users_sets_cannot_have(tmp_path):
    """A short latent holds these sets exactly. It would not hold made-up neighbours off their line."""
    sets = np.random.default_rng(0).permutation(1200).reshape(300, 4, 1) * np.arange(1.0, 7)
    figures = carded(tmp_path, sets, latent=5)[1]
    assert figures["ghosts"] == 0 and figures["missed"] < 0.02


def test_whole_observations_are_told_apart_by_their_sender_as_they_are_in_use():
    rng = np.random.default_rng(0)
    env = Crowd(4, spaces.Box(0, 1, (5,)), lambda agent, t: rng.random(5))
    figures = pretrain.fit(env, latent=3, steps=2).card["measured"]
    assert figures["mse"] > 0.01 and figures["filter_accuracy"] == figures["fused_count_accuracy"] == 1


def test_a_run_that_the_first_version_stopped_goes_on_but_claims_no_held_out_data(tmp_path):
    sets = np.random.default_rng(0).normal(size=(50, 3, 2))

    def begun(sets):
        return Pretraining(from_file(saved(tmp_path, sets), None), Recipe(steps=4))

    stopped, resumed, again = begun(sets), begun(sets), begun(sets)
    stopped.update()
    state = {key: value for key, value in stopped.state_dict().items() if key != "held_out"} | {"data": 1}
    resumed.load_state_dict(state)
    again.load_state_dict(resumed.state_dict())
    assert again.update()["steps"] == 2 and not again.run().card["held_out"]
    with pytest.raises(UsageError, match="not what this run was started with"):
        begun(sets + 0.1).load_state_dict(state)
