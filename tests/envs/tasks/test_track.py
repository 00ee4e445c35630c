import numpy as np
import pytest
from plain_mazes import sensed
from toy_tasks import assert_in_spaces, random_actions

import commzoo
from commzoo import comms
from commzoo.agents.evaluation import play
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.oracle import OracleWorlds
from commzoo.envs.policies import ScriptedPolicy
from commzoo.envs.tasks.track import COVER, SIGNATURE, Track
from commzoo.errors import UsageError


def started(n_worlds=1, **options):
    worlds = commzoo.make_batch("Track-v0", n_worlds, **options)
    worlds.reset(seed=0)
    return worlds


def staged(agents, targets, n_worlds=1, **options):
    """Targets at rest, unless their rows give a velocity."""
    worlds = started(n_worlds, n_agents=len(agents), n_targets=len(targets), swerve=0, **options)
    worlds.agents[..., :2], worlds.objects[..., 2:4] = agents, 0
    worlds.objects[..., : len(targets[0])] = targets
    return worlds


def waited(worlds):
    return worlds.step(np.zeros((worlds.n_worlds, worlds.n_agents), int))


def test_a_target_keeps_its_course_and_bounces_off_the_edge():
    worlds = staged([(0, 0)], [(0.99, 0, 0.3, 0.4)])
    for expected in ([1, 0.024, -0.3, 0.4], [0.982, 0.048, -0.3, 0.4]):
        waited(worlds)
        assert worlds.objects[0, 0, :4] == pytest.approx(expected)


def test_targets_swerve_as_often_as_stated_and_within_the_declared_drift():
    worlds = started(500)
    before = worlds.objects.copy()
    waited(worlds)
    change, inside = np.abs(worlds.objects - before), np.abs(before[..., :2]).max(-1) < 0.9
    assert (change[inside, 2] > 0).mean() == pytest.approx(0.2, abs=0.02)
    assert np.hypot(worlds.objects[..., 2], worlds.objects[..., 3]) == pytest.approx(0.5)
    assert change.max((0, 1)) == pytest.approx(worlds.task.object_drift(), rel=0.01)


def test_a_target_pays_the_whole_team_once_however_many_cover_it():
    worlds = staged([(0, 0), (0.05, 0), (0, 0.05), (0.5, 0.5)], [(0, 0), (0.5, 0.61)])
    assert waited(worlds).reward.tolist() == [[0.5] * 4]
    assert worlds.objects[0, :, COVER].tolist() == [2, 0]


def test_a_lone_agent_covers_a_target_that_it_cannot_sense():
    step = waited(staged([(0, 0)], [(0.09, 0), (0.29, 0), (0.31, 0), (0.59, 0), (0.61, 0)]))
    assert step.reward.tolist() == [[1]]
    assert sensed(step.view, 0) == {2, 3}


@pytest.mark.parametrize("options", [{}, {"n_agents": 200, "n_targets": 150, "arena": 8, "reach": 0.6}])
def test_cover_reward_and_sensing_agree_with_all_pairs(options):
    worlds, rng = started(max_objects=64, **options), np.random.default_rng(0)
    world, task = worlds.world(), worlds.task
    for _ in range(20):
        step = worlds.step(random_actions(worlds, rng))
        gaps = np.linalg.norm(world.agents[:, None, :2] - world.objects[:, :2], axis=-1)
        cover = (gaps <= task.reach).sum(0)
        assert np.array_equal(world.objects[:, COVER], cover.clip(max=2))
        assert step.reward == pytest.approx((cover > 0).sum() / min(gaps.shape))
        for i, row in enumerate(gaps):
            assert sensed(step.view, i) == set(np.flatnonzero((row >= 0.3) & (row <= 0.6)))


def test_noise_is_on_position_alone():
    worlds = staged([(0, 0)], [(0.4, 0)], n_worlds=2000)
    errors = waited(worlds).obs["objects"][:, 0, 0] - worlds.objects[:, 0]
    assert np.sqrt(np.square(errors).mean(0)) == pytest.approx(worlds.task.object_noise(), rel=0.05)


def test_fused_readings_are_more_exact_and_two_targets_in_one_place_stay_two():
    ring = [(0, 0), (0.4, 0), (-0.4, 0), (0, 0.4), (0, -0.4)]
    inner = commzoo.make_batch("Track-v0", 300, n_agents=5, n_targets=2, target_speed=0)
    worlds = FusedWorlds(inner, comms.load("pisa-96"), Messaging(rounds=1))
    worlds.reset(seed=0)
    inner.agents[..., :2], inner.objects[..., :2] = ring, 0
    obs = waited(worlds).obs
    assert (obs["mask"][:, 0].sum(-1) == 2).all()
    assert obs["objects"][:, 0, :2, :2].std() == pytest.approx(0.03 / 2, rel=0.1)


def test_the_most_targets_stay_apart_and_within_a_codecs_range():
    objects = started(n_targets=10_000, arena=100).objects[0]
    assert np.diff(objects[:, SIGNATURE]).min() > 0.01
    assert np.abs(objects).max() <= 100


@pytest.mark.parametrize("name", ["reach", "blind_range"])
def test_ranges_beyond_the_sensor_are_refused(name):
    with pytest.raises(UsageError, match=f"must be at least {name}"):
        Track(**{name: 0.7})


def test_the_script_does_as_well_with_continuous_actions():
    teams = [OracleWorlds(commzoo.make_batch("Track-v0", 64, continuous=flag)) for flag in (False, True)]
    discrete, continuous = (play(ScriptedPolicy(team.task, 0), team, 0).returns.mean() for team in teams)
    assert continuous > 0.95 * discrete > 20


def test_without_signatures_only_that_column_changes_and_the_script_still_covers_targets():
    signed, plain = started(4), started(4, signatures=False)
    first, second = waited(signed).obs["objects"], waited(plain).obs["objects"]
    assert (first[..., :SIGNATURE] == second[..., :SIGNATURE]).all() and not second[..., SIGNATURE].any()
    returns = [
        play(ScriptedPolicy(each.task, 0), OracleWorlds(each), 0).returns.mean()
        for each in (started(64), started(64, signatures=False))
    ]
    assert returns[1] > 0.85 * returns[0]


def test_each_agent_misses_a_target_at_the_stated_rate_on_its_own():
    seen = waited(staged([(0.4, 0), (-0.4, 0)], [(0, 0)], 4000, miss_rate=0.3)).obs["mask"][..., 0]
    assert [*seen.mean(0), seen.all(1).mean()] == pytest.approx([0.7, 0.7, 0.49], abs=0.025)


def test_false_alarms_are_poisson_and_even_over_the_field_and_their_rows_do_not_betray_them():
    worlds = staged([(0, 0)], [(0.4, 0)], 4000, false_alarms=2.0)
    view = waited(worlds).view
    false = view.obs["mask"] & (view.ids < 0)
    assert (false.sum(2).mean(), false.sum(2).var()) == pytest.approx((2, 2), rel=0.07)
    alarms = view.obs["objects"][false]
    squares = np.square(alarms[:, :2]).sum(1)
    assert np.quantile(squares, [0, 0.5, 1]) == pytest.approx([0.09, 0.225, 0.36], abs=0.006)
    assert np.hypot(alarms[:, 2], alarms[:, 3]) == pytest.approx(0.5)
    assert np.abs(view.obs["objects"][view.ids == 0][:, :2] - (0.4, 0)).max() < 0.2
    assert false[false.sum(2) == 1][:, 0].mean() == pytest.approx(0.5, abs=0.05)
    assert not view.obs["objects"][~view.obs["mask"]].any()


def test_false_alarms_stay_in_the_arena_and_never_push_out_a_target():
    worlds = staged([(1, 1)], [(0.6, 1)], 200, false_alarms=12.0, max_objects=3)
    view = waited(worlds).view
    assert_in_spaces(worlds, view)
    assert (view.ids == 0).sum() == 200 and view.obs["mask"].sum(2).max() == 3
    assert np.abs(view.obs["objects"][view.ids < 0][:, :2]).max() < 1
    assert not view.obs["objects"][~view.obs["mask"]].any()
