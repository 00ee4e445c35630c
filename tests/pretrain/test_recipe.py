import numpy as np
import pytest
import torch
from gymnasium import spaces
from plain import same_set, union_over_hops
from third_party import Crowd, Whisper

import commzoo
from commzoo import comms, pretrain, storage
from commzoo.errors import UsageError
from commzoo.jobs.pretrain import pretrain as pretrain_job
from commzoo.pretrain.data import from_file
from commzoo.pretrain.fusion import true_rounds
from commzoo.pretrain.scenes import gaussian, make_scenes

SETS = np.random.default_rng(0).normal([1000, 0, 7], [50, 0.01, 0], (200, 5, 3))
MASK = np.random.default_rng(1).random((200, 5)) < 0.7


def test_scenes_are_connected_and_every_object_is_sensed():
    rng = np.random.default_rng(0)
    scenes = make_scenes(*gaussian(16, 6)(rng, 300), rng)
    teams = np.bincount(scenes.scene)
    assert (teams.min(), teams.max()) == (2, 16) and set(scenes.objects.sizes) == set(range(17))
    assert np.array_equal(*scenes.scene[scenes.links])
    known = union_over_hops([ids[ids >= 0] for ids in scenes.ids], scenes.links, 15)
    assert known == [set(range(scenes.objects.sizes[scene])) for scene in scenes.scene]


def test_each_training_round_holds_the_true_union_with_the_right_labels():
    rng = np.random.default_rng(1)
    scenes = make_scenes(*gaussian(16, 6)(rng, 20), rng)
    views = [ids[ids >= 0] for ids in scenes.ids]
    for hops, sent in enumerate(true_rounds(comms.load("pisa-96").codec, scenes)):
        assert [set(ids[ids >= 0]) for ids in sent.ids] == union_over_hops(views, scenes.links, hops)
        truth = scenes.objects.objects[scenes.scene[:, None], sent.ids]
        assert np.abs(sent.decoded.numpy() - truth)[sent.ids >= 0].max() < 1e-3


def test_pretraining_from_scratch_reaches_an_exact_codec_and_a_tight_filter(tmp_path):
    figures = pretrain_job(out=tmp_path, capacity=4, steps=800, seed=3, progress=False)
    assert figures["mse"] < 1e-8 and figures["count_accuracy"] == 1 and figures["filter_accuracy"] > 0.9999
    scheme = comms.load(tmp_path)
    assert scheme.filter.radius.max() < 0.01
    assert (
        scheme.card["command"] == f"commzoo pretrain --capacity 4 --steps 800 --seed 3 --out {tmp_path.name}"
    )


def test_the_filter_learns_which_columns_are_noisy(tmp_path):
    figures = pretrain_job(out=tmp_path, codec="pca", noise=[0.05, 0, 0, 0, 0, 0], progress=False)
    radius = comms.load(tmp_path).filter.radius
    assert figures["duplicates_found"] > 0.999 and 0.2 < radius[0] < 0.7 and radius[1:].max() < 0.01


def test_fit_gives_the_same_scheme_for_the_same_seed():
    first, again, other = (
        storage.checksum(pretrain.fit(Whisper(), seed=s, steps=20).state_dict()) for s in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize("codec", ["auto", "pca"])
def test_values_far_outside_what_random_play_showed_still_arrive(codec):
    scheme = pretrain.fit(Whisper(), codec=codec, steps=700 if codec == "auto" else 20)
    x = torch.tensor([[0, 30.0, -20, 40], [1, -25, 10, -3], [2, 0, 0, 0]])  # the last column was always 0
    objects, mask = scheme.codec.decode(scheme.codec.encode(x))
    assert same_set(objects[mask], x, 5e-3)


def test_vectors_that_are_too_wide_are_refused_before_any_are_collected():
    with pytest.raises(UsageError, match="embed it first"):
        pretrain.fit(Crowd(2, spaces.Box(0, 1, (64 * 64 * 3,)), observe=None))


def test_large_sets_of_grid_values_are_dealt_into_sets_that_fit(tmp_path):
    np.save(tmp_path / "grid.npy", np.random.default_rng(0).integers(5, size=(3, 2000, 2)))
    options = {"data": str(tmp_path / "grid.npy"), "out": tmp_path / "out", "codec": "pca", "progress": False}
    with pytest.raises(UsageError, match="smaller `capacity`"):
        pretrain_job(**options)
    assert pretrain_job(capacity=6, **options)["filter_accuracy"] > 0.999


def test_a_tasks_own_data_brings_its_noise():
    scheme = pretrain.fit(commzoo.make("Forage-v0", noise=0.02), latent=40, steps=20)
    assert scheme.card["noise"] == [0.02, 0.02, 0, 0, 0, 0] and scheme.codec.latent == 40


@pytest.mark.parametrize("form", ["nan rows", "mask", "numeric mask", "compressed"])
def test_the_forms_of_a_file_give_the_same_data(tmp_path, form):
    junk, path = np.where(MASK[..., None], SETS, np.nan), tmp_path / "sets.NPZ"
    with path.open("wb") as file:
        if form == "nan rows":
            np.save(file, np.asfortranarray(junk))
        elif form == "compressed":
            np.savez_compressed(file, junk)
        else:
            np.savez(file, x=SETS, Mask=MASK if form == "mask" else MASK.astype(float))
    data = from_file(path, None)
    assert data.capacity == 5 and data.shift == pytest.approx(SETS[MASK].mean(0), rel=1e-5)
    drawn, _ = data.source(np.random.default_rng(0), 50)
    assert np.isin(drawn[..., 0], SETS[MASK, 0]).all()


def test_a_scheme_from_a_file_round_trips_its_sets_in_their_own_units(tmp_path):
    np.savez(tmp_path / "sets.npz", sets=SETS, mask=MASK)
    pretrain_job(data=str(tmp_path / "sets.npz"), codec="pca", out=tmp_path / "out", steps=20, progress=False)
    codec = comms.load(tmp_path / "out").codec
    for found, present, sent, kept in zip(*codec.decode(codec.encode(SETS, MASK)), SETS, MASK, strict=True):
        assert same_set(found[present], sent[kept], 2e-3)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": SETS, "b": SETS}, "one array"),
        ({"a": SETS[0, 0]}, "shape"),
        ({"a": SETS, "mask": MASK[:, :2]}, "mask"),
        ({"a": SETS, "mask": MASK & False}, "no objects"),
        ({"a": np.where(np.arange(3) == 1, np.inf, SETS)}, "object 0 of set 0"),
        ({"a": np.array([SETS[0], SETS[1, :2]], object)}, "not a plain array"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(UsageError, match=cause):
        from_file(tmp_path / "bad.npz", None)
