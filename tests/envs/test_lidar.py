"""The lidar against known answers and a plain version, and the map that its scans draw."""

import numpy as np
import pytest

from commzoo.envs.grids.layout import WALL
from commzoo.envs.lidar import BLOCKED, OPEN, UNKNOWN, add_noise, draw_scan, scan, stop_at_discs
from commzoo.envs.rng import streams


def scanned(grid, x, y, reach=9.0, beams=4, heading=0.0):
    ranges = np.empty(beams, np.float32)
    scan(grid, 2.0, float(x), float(y), reach, ranges, heading)
    return ranges


def room():
    """5 rows and 10 columns of width 0.2, with a border of wall."""
    return np.pad(np.zeros((3, 8), np.uint8), 1, constant_values=WALL)


def cluttered(rng):
    grid = np.pad(WALL * (rng.random((11, 18)) < 0.15), 1, constant_values=WALL).astype(np.uint8)
    row, column = rng.permutation(np.argwhere(grid != WALL))[0] + rng.choice([0.5, rng.uniform(0.1, 0.9)])
    return grid, (column - 10) * 0.1, (6.5 - row) * 0.1


def test_beams_run_anticlockwise_from_the_heading():
    assert scanned(room(), 0.5, 0.1) == pytest.approx([0.3, 0.2, 1.3, 0.4])
    assert scanned(room(), 0.5, 0.1, heading=np.pi / 2) == pytest.approx([0.2, 1.3, 0.4, 0.3])
    assert scanned(room(), 0.5, 0.1, reach=0.35) == pytest.approx([0.3, 0.2, 0.35, 0.35])


def test_edges():
    assert scanned(0 * room(), 0.5, 0.1) == pytest.approx([0.5, 0.4, 1.5, 0.6])
    assert not scanned(room(), 0.9, 0.1).any() and not scanned(room(), 5, 5).any()
    assert (scanned(np.zeros((0, 0), np.uint8), 0, 0) == 9).all()


def test_ranges_are_those_of_tiny_steps():
    rng, lengths = np.random.default_rng(0), np.arange(0, 0.8, 1e-5)
    for _ in range(20):
        (grid, x, y), heading = cluttered(rng), rng.uniform(0, 7)
        for k, measured in enumerate(scanned(grid, x, y, 0.8, 7, heading)):
            points = x + 1j * y + lengths * np.exp(1j * (heading + 2 * np.pi * k / 7))
            rows, columns = (6.5 - 10 * points.imag).astype(int), (10 + 10 * points.real).astype(int)
            hits = lengths[grid[rows.clip(0, 12), columns.clip(0, 19)] == WALL]
            assert measured == pytest.approx(hits[0] if len(hits) else 0.8, abs=2e-5)


def test_a_map_of_exact_scans_has_no_wrong_cell():
    rng = np.random.default_rng(1)
    for _ in range(500):  # half start at a cell's centre, where beams meet corners and end on borders
        (grid, x, y), reach = cluttered(rng), float(rng.choice([0.25, 0.35, 0.6, 9]))
        cells = np.zeros_like(grid)
        draw_scan(cells, 2.0, x, y, reach, scanned(grid, x, y, reach, 48), 0.0, 0.0)
        assert (cells == OPEN).any()
        assert (cells == np.where(grid == WALL, BLOCKED, OPEN))[cells != UNKNOWN].all()


def test_one_scan_maps_a_room_but_for_its_corners():
    cells, expected = 0 * room(), np.where(room() == WALL, BLOCKED, OPEN)
    draw_scan(cells, 2.0, 0.1, 0.0, 9.0, scanned(room(), 0.1, 0, beams=360), 0.0, 0.0)
    expected[::4, ::9] = UNKNOWN
    assert (cells == expected).all()


def test_discs_stop_beams():
    ranges = np.ones(4, np.float32)
    stop_at_discs(np.array([[0, 0], [0.5, 0], [0.8, 0], [0.06, 0.5], [-2, 0]]), 0.1, 0.0, 0.0, ranges, 0.0)
    assert ranges == pytest.approx([0.4, 0.42, 1, 1])


def test_only_beams_that_met_something_are_noisy():
    ranges = np.tile(np.float32([0.2, 0.35]), 2000)
    add_noise(ranges, 0.35, 0.01, streams(0, 1)[0])
    assert (ranges[1::2] == np.float32(0.35)).all()
    assert (ranges[::2].mean(), ranges[::2].std()) == pytest.approx((0.2, 0.01), rel=0.05)
