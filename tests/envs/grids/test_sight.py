from itertools import combinations, product

import numpy as np
import pytest
from plain_mazes import centre_of, hidden_from

from commzoo.envs.grids.layout import GOAL, HARD, PENALTY, WALL
from commzoo.envs.grids.sight import blocked, blocked_nearby, fits_window
from commzoo.envs.render.grids import field_of_view


def grid_of(*rows):
    return WALL * (np.array([list(row) for row in rows]) == "#").astype(np.uint8)


def between(grid, a, b, arena=2.0):
    ends = np.float32([*centre_of(grid, arena, a), *centre_of(grid, arena, b)])  # as worlds store them
    return blocked(grid, arena, *ends.tolist())


def test_an_empty_grid_blocks_nothing():
    assert not blocked(np.zeros((0, 0), np.uint8), 2.0, -1.0, -1.0, 1.0, 1.0)


def test_row_zero_is_on_top_and_only_walls_block():
    grid = grid_of(".#.", "...", "...")
    grid[2] = HARD, GOAL, PENALTY
    assert blocked(grid, 3.0, -1.0, 1.0, 1.0, 1.0)
    assert not blocked(grid, 3.0, -1.0, -1.0, 1.0, -1.0)


def test_a_line_grazes_one_corner_but_does_not_slip_between_two():
    assert not between(grid_of(".#", ".."), (0, 0), (1, 1))
    assert not between(grid_of("..", "#."), (0, 0), (1, 1))
    assert between(grid_of(".#", "#."), (0, 0), (1, 1))
    assert between(grid_of("#.", ".#"), (0, 1), (1, 0))


@pytest.mark.parametrize(("shape", "arena"), [((7, 7), 2.0), ((4, 11), 0.1), ((10, 5), 100.0)])
def test_cell_centres_agree_with_exact_geometry(shape, arena):
    grid = WALL * (np.random.default_rng(0).random(shape) < 0.25).astype(np.uint8)
    for a, b in combinations(np.ndindex(shape), 2):
        assert between(grid, a, b, arena) == between(grid, b, a, arena) == hidden_from(grid, a, b), (a, b)


@pytest.mark.parametrize(
    ("shape", "density"), [((8, 8), 0.3), ((9, 13), 0.1), ((12, 10), 0.25), ((7, 9), 0.2)]
)
def test_the_table_for_nearby_cells_agrees_with_following_the_line(shape, density):
    rng = np.random.default_rng(2)
    grid = np.where(rng.random(shape) < density, WALL, rng.choice([0, HARD, GOAL], shape)).astype(np.uint8)
    for a, b in product(np.argwhere(grid != WALL).tolist(), repeat=2):
        fits = min(shape) >= 8 and np.abs(np.subtract(a, b)).max() < 8
        assert fits_window(grid, *a, *b) == fits
        assert not fits or blocked_nearby(grid, *a, *b) == between(grid, a, b), (a, b)


def test_any_points_agree_with_clipping_the_segment_to_each_wall():
    rng = np.random.default_rng(1)
    grid = WALL * (rng.random((6, 10)) < 0.12).astype(np.uint8)
    walls = np.array([centre_of(grid, 10.0, cell) for cell in np.argwhere(grid)])

    def crosses(a, b, half):
        times = (walls - a + np.array([-half, half])[:, None, None]) / (b - a)
        return (times.min(0).max(1).clip(min=0) < times.max(0).min(1).clip(max=1)).any()

    answers = []
    for a, b in rng.uniform((-5, -3), (5, 3), (1000, 2, 2)):
        answers.append(blocked(grid, 10.0, *a, *b))
        assert answers[-1] == blocked(grid, 10.0, *b, *a)
        assert crosses(a, b, 0.498) <= answers[-1] <= crosses(a, b, 0.502)
    assert 0.2 < np.mean(answers) < 0.8


@pytest.mark.parametrize("far", [1.5, 1e30, np.inf])
def test_a_point_off_the_grid_counts_as_the_nearest_on_it(far):
    grid = grid_of("...", ".#.", "...")
    assert blocked(grid, 3.0, -far, 0.0, far, 0.0)
    assert not blocked(grid, 3.0, -far, far, far, far)


def test_nan_reads_nothing_outside_the_grid():
    walled = np.full((5, 3), WALL, np.uint8)
    walled[1:4] = 0
    assert not blocked(walled[1:4], 3.0, np.nan, np.nan, 1.0, np.nan)


def test_a_drawn_field_of_view_stops_at_walls_and_at_its_reach():
    corners = field_of_view(grid_of(".....", ".....", "...#.", ".....", "....."), 5.0, 0.0, 0.0, 2.0)
    assert corners[0] == pytest.approx([0.5, 0], abs=0.02)
    assert corners[len(corners) // 2] == pytest.approx([-2, 0], abs=0.02)
