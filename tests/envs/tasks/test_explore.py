"""Explore's rules, against maps that the tests draw from what agents observe."""

import numpy as np
import pytest
from scipy import ndimage

import commzoo
from commzoo.envs.grids.layout import WALL
from commzoo.envs.lidar import BLOCKED, OPEN, UNKNOWN
from commzoo.envs.maps import HEARD_BLOCKED, HEARD_OPEN, PIECE, Maps
from commzoo.envs.policies import ScriptedPolicy

ROWS = np.arange(4)


def played(steps=30, **options):
    """One world's batch, and each step's `obs` and rewards, under the script."""
    batch = commzoo.make_batch("Explore-v0", 1, **options)
    view, policy = batch.reset(0), ScriptedPolicy(batch.task, 0)
    history = [(view.obs, np.zeros(batch.n_agents))]
    for t in range(steps):
        step = batch.advance(policy(view.obs, np.array([t == 0])))
        view = step.view
        history.append((view.obs, step.reward[0]))
        if step.ended[0]:
            break
    return batch, history, step


def told(maps, obs):
    maps.add_pieces(obs["mask"][0].nonzero()[0], obs["objects"][obs["mask"]])


@pytest.mark.parametrize("options", [{}, {"aspect": 0.4, "corridor": 2, "walls": 1}, {"corridor": 1}])
def test_all_floor_is_connected(options):
    batch = commzoo.make_batch("Explore-v0", 200, **options)
    batch.reset(0)
    assert all(ndimage.label(grid != WALL)[1] == 1 for grid in batch.grids)
    assert len({grid.tobytes() for grid in batch.grids}) > 190


@pytest.mark.parametrize("pooled", [0, 1])
def test_pay_is_the_floor_that_is_new_to_the_team(pooled):
    batch, history, _ = played(pooled=pooled)
    maps, floor, before = Maps(batch.task.map_layout, 4), (batch.grids[0] != WALL).sum(), None
    for obs, rewards in history:
        maps.add_scans(ROWS, obs["self"][0])
        seen = (maps.cells == OPEN).any(0)
        if before is not None:
            assert rewards.mean() == pytest.approx((seen & ~before).sum() / floor)
            found = ((maps.cells == OPEN) & ~before).sum((1, 2)) * 4 / floor
            assert np.ptp(rewards) < 1e-7 if pooled else (rewards <= found + 1e-7).all()
        before = seen
    assert sum(rewards.mean() for _, rewards in history) > 0.2


def test_the_episode_ends_when_all_is_seen():
    _, history, step = played(100, arena=1.0, walls=0.2)
    assert len(history) < 100 and step.terminated[0] and step.figures["coverage"][0] == 1


@pytest.mark.parametrize("options", [{}, {"noise": 0.01}, {"arena": 1.7, "aspect": 0.7}])
def test_an_agents_pieces_make_up_its_own_map(options):
    batch, history, _ = played(**options)
    scanned, joined = (Maps(batch.task.map_layout, 4) for _ in range(2))
    for obs, _ in history:
        scanned.add_scans(ROWS, obs["self"][0])
        told(joined, obs)
    assert (np.where(joined.cells > BLOCKED, joined.cells - 2, joined.cells) == scanned.cells).all()
    wrong = (scanned.cells != np.where(batch.grids[0] == WALL, BLOCKED, OPEN))[scanned.cells != UNKNOWN]
    assert 0 < wrong.mean() < 0.03 if "noise" in options else not wrong.any()


def test_a_piece_is_sensed_again_once_enough_has_changed():
    _, history, _ = played(least_change=20)
    last, repeats = {}, 0
    for obs, _ in history:
        for piece in obs["objects"][0, 0][obs["mask"][0, 0]]:
            place = tuple(piece[:2])
            repeats += place in last
            assert (piece[2:] != last.get(place, 0)).sum() >= 20
            last[place] = piece[2:]
    assert repeats


def test_how_pieces_join():
    task = commzoo.make_batch("Explore-v0", 1).task
    maps, (low, high) = Maps(task.map_layout, 1), task.object_bounds()
    maps.cells[0, 1, 1:3] = OPEN, BLOCKED
    older, newer, outside = pieces = np.zeros((3, 2 + PIECE**2))
    pieces[:, :2] = low[0] + 0.1, high[1] - 0.1  # the first piece, roughly
    older[2:8], newer[2:8] = [-1, 1, 1, -1, 0.8, 0.4], [-1, 1, -0.7, 0, 0.3, -0.4]
    outside[:] = -9
    maps.add_pieces(np.zeros(3, int), pieces)
    assert maps.cells[0, 1, 1:7].tolist() == [
        OPEN,
        BLOCKED,
        HEARD_BLOCKED,
        HEARD_BLOCKED,
        HEARD_OPEN,
        UNKNOWN,
    ]
    assert not maps.cells[0, 2:-1, 1:-1].any()


def test_surroundings_are_block_means():
    batch, rng = commzoo.make_batch("Explore-v0", 1), np.random.default_rng(0)
    maps, places = Maps(batch.task.map_layout, 4), [(1, 1), (47, 47), (3, 40), (24, 20)]
    maps.cells[:] = rng.integers(5, size=maps.cells.shape)
    own = np.array([(column - 24, 24 - row) for row, column in places]) * batch.task.pitch
    for cells, (row, column), got in zip(maps.cells, places, maps.surroundings(ROWS, own), strict=True):
        around = np.pad(cells, 31, constant_values=OPEN)[row : row + 63, column : column + 63]
        near = around[18:45, 18:45].reshape(9, 3, 9, 3)
        parts = (
            near == UNKNOWN,
            np.isin(near, (BLOCKED, HEARD_BLOCKED)),
            around.reshape(7, 9, 7, 9) == UNKNOWN,
        )
        assert got == pytest.approx(np.concatenate([part.mean((1, 3)).ravel() for part in parts]))


def test_a_chosen_start_forgets_the_drawn_one():
    batch = commzoo.make_batch("Explore-v0", 1, n_agents=1)
    hall = np.pad(np.zeros((47, 47), np.uint8), 1, constant_values=WALL)
    obs = batch.start_from({"grid": hall, "agents": np.zeros((1, 60))}, seed=0).obs
    assert (obs["self"][0, 0, 12:] == np.float32(0.35)).all()
    assert obs["mask"].sum() == 4 and obs["objects"][0, 0, :, 2:].min() == 0
