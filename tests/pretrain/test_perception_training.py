"""Pretraining a perception stage: where its pairs come from, and what it learns."""

from copy import deepcopy

import numpy as np
import pytest

import commzoo
from commzoo import comms, storage
from commzoo.envs.reading import Reading
from commzoo.errors import UsageError
from commzoo.jobs.pretrain import pretrain
from commzoo.pretrain.perception import PerceptionOptions, PerceptionTraining, Readings, learn
from commzoo.pretrain.perception.sightings import Sightings
from commzoo.pretrain.recipe import Recipe, pretraining_on
from commzoo.pretrain.subjects import Subject


def figures(readings, **options):
    training = PerceptionTraining(readings, PerceptionOptions(**options))
    while not training.finished:
        training.update()
    return training.frozen()[1]


def of_two_factors(*shape):
    rng = np.random.default_rng(0)
    wave = np.indices(shape).sum(0) * 0.3
    return 100 + 20 * np.tensordot(rng.uniform(-1, 1, (300, 2)), np.stack([np.sin(wave), np.cos(wave)]), 1)


def test_pairs_found_by_place_are_mostly_of_one_thing_and_never_span_episodes():
    worlds = commzoo.make_batch("Find-v0", 40, max_cycles=2)
    views = [worlds.reset(0), *(worlds.step(np.ones((40, 12), int)).view for _ in range(2))]
    sightings = Sightings.of(
        ((t, view.obs, np.full(40, t != 1)) for t, view in enumerate(views)), worlds.sensor
    )
    looks = np.concatenate([view.told["objects"][view.obs["mask"]][:, 2] for view in views])
    together, in_turn = sightings.at_one_place(worlds.sensor), sightings.in_consecutive_steps(worlds.sensor)
    for first, second in together, in_turn:
        assert len(first) > 100 and (looks[first] == looks[second]).mean() > 0.93
    assert (np.diff(sightings.agent[together], axis=0) != 0).all()
    assert in_turn.max() < views[0].obs["mask"].sum() + views[1].obs["mask"].sum()


def test_agreement_recognises_new_things_far_better_than_principal_components():
    readings = Readings.of_camera(commzoo.make_batch("Find-v0", 40))
    assert figures(readings, steps=160)["recognised"] > 0.15 + figures(readings, encoder="pca")["recognised"]


@pytest.mark.parametrize(
    ("reading", "encoder"),
    [
        (Reading((9, 14, 3), "image"), "conv"),
        (Reading((40,), "scan"), "mlp"),
        (Reading((30,), "vector"), "pca"),
    ],
)
def test_reconstruction_keeps_the_factors_that_readings_are_made_of(reading, encoder):
    array = of_two_factors(*reading.shape)
    stage = learn(Readings.of_array(array, reading), PerceptionOptions(encoder=encoder, size=3, steps=120))
    held_out = array[-30:]
    assert np.square(stage.rebuild(stage.encode(held_out)) - held_out).mean() < 0.15 * array.var(0).mean()


def test_consecutive_rows_teach_a_code_to_ignore_what_changes_quickly():
    rng = np.random.default_rng(0)
    array = np.hstack([rng.normal(size=(600, 4)).repeat(8, axis=0), rng.normal(size=(4800, 8))])
    readings, options = Readings.of_array(array, Reading((12,), "vector")), {"pairs": "steps", "size": 6}
    untrained, trained = (figures(readings, objective="agreement", steps=n, **options) for n in (0, 64))
    assert trained["recognised"] > 0.6 > 0.3 > untrained["recognised"]


@pytest.mark.parametrize("updates", [1, 3])
def test_a_stop_in_either_stage_changes_nothing(tmp_path, updates):
    np.save(tmp_path / "scans.npy", of_two_factors(8))
    recipe = Recipe(
        steps=2, capacity=2, perception=PerceptionOptions(steps=34, size=2, objective="agreement")
    )
    whole, resumed = (
        pretraining_on(Subject.of_file(tmp_path / "scans.npy", "scan", 2), recipe) for _ in "ab"
    )
    for _ in range(updates):
        whole.update()
    resumed.load_state_dict(deepcopy(whole.state_dict()))
    assert storage.checksum(resumed.run().state_dict()) == storage.checksum(whole.run().state_dict())


def test_a_stage_from_a_users_patches_serves_a_task(tmp_path):
    patches = (255 * np.random.default_rng(0).random((40, 16, 16))).astype(np.uint8)
    np.save(tmp_path / "patches.npy", patches)
    quick = {"codec": "sort-pad", "steps": 1, "progress": False}
    stage = {"reading": "patch", "steps": 1, "size": 4}
    pretrain(data=str(tmp_path / "patches.npy"), perception=stage, out=tmp_path / "own", **quick)
    pretrain(data="Find-v0", perception={"encoder": str(tmp_path / "own")}, out=tmp_path / "task", **quick)
    own, task = (comms.load(tmp_path / name) for name in ("own", "task"))
    assert (own.codec.width, task.codec.width) == (4, 6)
    assert np.array_equal(own.perception.encode(patches), task.perception.encode(patches))
    assert "--perception.size 4 --perception.steps 1 --perception.reading patch" in own.card["command"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": "Forage-v0", "perception": {"size": 4}}, "needs raw readings"),
        ({"data": "Find-v0", "perception": {"reading": "patch"}}, "needs a .npy file"),
        ({"data": "Find-v0", "perception": {"encoder": "mpl"}}, "did you mean 'mlp'"),
        ({"data": "Find-v0", "perception": {"encoder": "pisa-96"}}, "has no perception"),
        ({"data": "Find-v0", "perception": {"pairs": "none"}}, "needs pairs"),
        (
            {
                "data": "Find-v0",
                "env_options": {"n_agents": 1},
                "perception": {"pairs": "places"},
            },
            "by two agents",
        ),
    ],
)
def test_what_cannot_be_pretrained_is_refused(tmp_path, options, cause):
    with pytest.raises(UsageError, match=cause):
        pretrain(out=tmp_path, progress=False, **options)
