"""The camera, its families of looks, and Find-v0."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from toy_tasks import assert_in_spaces, assert_same

import commzoo
from commzoo.envs.camera import LOOK_BOUNDS, CameraTask, new_look
from commzoo.envs.looks import PAINTED, SIDE, picture_of
from commzoo.envs.motion import OpenTask
from commzoo.envs.policies import ScriptedPolicy
from commzoo.errors import UsageError

FLAWLESS = {"turn": 0, "shift": 0, "zoom": 0, "light": 0, "grain": 0}
STAY = np.zeros((1, 1), int)


def alone(things, heading=(1, 0), **options):
    """One agent at the origin, which wants the first of `things`."""
    worlds = commzoo.make_batch("Find-v0", 1, n_agents=1, distractors=len(things) - 1, noise=0, **options)
    return worlds, worlds.start_from({"agents": [[0, 0, 0, 0, *heading, 0]], "objects": things}, seed=0)


def patches(view):
    return view.obs["objects"][view.obs["mask"]][:, 2:]


def test_a_flawless_view_is_the_picture_resampled():
    _, view = alone([[0.5, 0, 77]], **FLAWLESS)
    grid = (SIDE - 1) / 2 + (np.mgrid[:16, :16] - 7.5) * (SIDE - 2) / 16
    expected = map_coordinates(picture_of("mixed", 77), grid, order=1).ravel()
    assert expected.std() > 0.1
    assert np.allclose(patches(view), expected, atol=1e-5)
    assert np.allclose(view.obs["self"][0, 0, 6:], expected, atol=1e-5)


@pytest.mark.parametrize("flaw", FLAWLESS)
def test_each_flaw_makes_every_view_new_but_leaves_the_photograph(flaw):
    worlds, first = alone([[0.5, 0, 77]], **FLAWLESS | {flaw: 0.3})
    second = worlds.step(STAY).view
    assert np.abs(patches(first) - patches(second)).max() > 0.01
    assert_same(first.obs["self"], second.obs["self"])


def test_grain_has_its_stated_deviation(tmp_path):
    pictures = np.full((2, 8, 8), 128, np.uint8)
    pictures[1, 0, :2] = 0, 255
    np.save(tmp_path / "grey.npy", pictures)
    _, view = alone([[0.5, 0, 0]], looks=str(tmp_path / "grey.npy"), patch=64, **FLAWLESS | {"grain": 0.05})
    middle = patches(view).reshape(64, 64)[12:-12, 12:-12]
    assert (middle.mean(), middle.std()) == pytest.approx((0.5, 0.05), abs=0.005)


def test_only_what_lies_in_the_field_of_view_and_in_range_is_sensed():
    things = [[0.01, 0.9, 1], [0.49, 0.5, 2], [0.51, 0.5, 3], [0, -0.3, 4], [0, 1.01, 5], [-0.49, 0.5, 6]]
    assert sorted(alone(things, heading=(0, 1))[1].ids[0, 0]) == [-1, 0, 1, 5]
    assert sorted(alone(things[2:5], heading=(0, 1), field_of_view=360)[1].ids[0, 0]) == [-1, 0, 1]


def test_only_the_photographed_thing_pays_and_a_new_one_follows():
    worlds, view = alone([[0, 0.25, 1], [0, 0.05, 2]])
    steps = [worlds.step(np.full((1, 1), 3)) for _ in range(3)]  # north: to 0.045, 0.11, 0.19
    assert [step.reward.item() for step in steps] == [0, 0, 1]
    assert np.allclose(steps[0].obs["self"][0, 0, 4:6], (0, 1))
    assert_same(steps[1].obs["self"][..., 6:], view.obs["self"][..., 6:])
    assert np.abs(steps[2].obs["self"][..., 6:] - view.obs["self"][..., 6:]).max() > 0.1
    assert worlds.agents[0, 0, 6] == worlds.objects[0, 0, 2] not in (1, 2)


def test_the_camera_changes_no_episode_and_shows_no_number_of_a_look():
    seeing, told = (commzoo.make_batch("Find-v0", 3, camera=on, max_cycles=4) for on in (True, False))
    looks = {*seeing.reset(5).told["objects"][..., 2].ravel()}
    told.reset(5)
    for actions in np.random.default_rng(0).integers(9, size=(6, 3, 12)):
        shown, plain = seeing.step(actions).view, told.step(actions).view
        assert_same(dict(shown.told), plain.obs)
        assert_in_spaces(seeing, shown)
    assert looks & {*seeing.objects[..., 2].ravel()} == set()
    with pytest.raises(UsageError, match="reads no pixels"):
        ScriptedPolicy(seeing.task)(shown.obs, np.ones(3, bool))


@pytest.mark.parametrize("name", PAINTED)
def test_a_family_paints_each_look_its_own_picture(name):
    pictures = np.array([picture_of(name, look) for look in [*range(30), 0]])
    assert_same(pictures[0], pictures[-1])
    assert len(np.unique(pictures, axis=0)) == 30 and 0 <= pictures.min() < pictures.max() <= 1


def test_a_users_pictures_may_have_any_size_scale_and_order_of_channels(tmp_path):
    grey = np.random.default_rng(0).random((5, 9, 7))
    forms = {"a.npy": grey, "b.NPY": 255 * np.stack([grey] * 3, axis=3), "c.npy": grey[:, None]}
    for name, array in forms.items():
        with (tmp_path / name).open("wb") as file:
            np.save(file, array)
    first, *others = (picture_of(str(tmp_path / name), 7) for name in forms)
    assert all(np.allclose(first, each, atol=1e-5) for each in others)
    assert_same(first, picture_of(str(tmp_path / "a.npy"), 2))


def test_looks_that_cannot_be_used_are_refused(tmp_path):
    np.save(tmp_path / "flat.npy", np.zeros((4, 4)))
    np.save(tmp_path / "nan.npy", np.full((4, 4, 4), np.nan))
    causes = {
        "tile": "did you mean 'tiles'",
        "flat.npy": "rows, columns",
        "nan.npy": "NaN",
        "no.npy": "cannot read",
    }
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            commzoo.make_batch("Find-v0", 1, looks=str(tmp_path / name) if "." in name else name)


@dataclass(frozen=True, kw_only=True)
class Gallery(CameraTask, OpenTask):
    """One thing lies before all agents. It ends when agent 0 plays 1."""

    object_count = 1

    def agent_bounds(self):
        return [-1, -1], [1, 1]

    def object_bounds(self):
        return [-1, -1, LOOK_BOUNDS[0]], [1, 1, LOOK_BOUNDS[1]]

    def reset(self, world):
        world.objects[0, 2] = new_look(world.rng)

    def step(self, world, actions, reward):
        return actions[0, 0] == 1


def test_an_own_task_gets_patches_and_a_reset_leaves_those_of_other_worlds():
    worlds = commzoo.make_batch(Gallery, 2, n_agents=2, patch=5)
    worlds.reset(0)
    step = worlds.step(np.array([[1, 0], [0, 0]]))
    assert step.obs["objects"].shape == (2, 2, 1, 27) and step.obs["self"].shape == (2, 2, 2)
    assert_same(step.obs["objects"][1], step.final_obs["objects"][1])
    assert np.abs(step.obs["objects"][0] - step.final_obs["objects"][0]).max() > 0.1
