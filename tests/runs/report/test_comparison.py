import numpy as np
import pytest
from matplotlib.figure import Figure

from commzoo.runs.report.comparison import ALL_TASKS, Change, Entry, Row, compare
from commzoo.runs.report.frontier import frontier, points_of
from commzoo.runs.report.plots import draw_frontiers


def test_curves_are_compared_at_equal_steps():
    curves = [np.array([[0, 10, 20], [0, 1, 2.0]]), np.array([[5, 35], [1.5, 10.5]])]
    steps, (value, _, _) = Row("A", "m", [[Entry("", {}, {}, curve, {}) for curve in curves]]).curve()
    assert (steps[0], steps[-1]) == (5, 20) and value == pytest.approx(0.2 * steps)


def entry(env, scripted, error):
    figures = {"score": scripted / 2, "score_error": error, "random_return": 0, "scripted_return": scripted}
    return Entry("", {"env": env, "comms": "m"}, figures, np.zeros((2, 0)), {})


def test_over_all_tasks_the_episodes_errors_are_shares_too_and_independent():
    (row,) = compare([entry("A", 10, 0.6), entry("B", 100, 8)] * 2)[ALL_TASKS]
    margin = 1.96 * np.hypot(0.06, 0.08) / 2
    assert row.score == pytest.approx((0.5, 0.5 - margin, 0.5 + margin), abs=1e-4)


def test_the_frontier_holds_what_nothing_beats_on_fewer_bytes_and_leaves_other_channels_out():
    fewer, lossy = Change("channel.budget", "9"), Change("channel.loss", "0.5")
    changed = {fewer: {"score": 1, "bytes_sent": 2}, lossy: {"score": 9, "bytes_sent": 1}}
    figures = {"a": (3, 4), "b": (2, 10), "c": (4, 1000), "d": (2.5, 4), "silent": (0.5, 0)}
    rows = [
        Row(
            "A",
            name,
            [
                [
                    Entry(
                        "",
                        {"comms": "m"},
                        {"score": score, "bytes_sent": sent},
                        np.zeros((2, 0)),
                        changed if name == "a" else {},
                    )
                ]
            ],
        )
        for name, (score, sent) in figures.items()
    ]
    points = points_of(rows, [fewer, lossy])
    assert [(each.method, each.bytes_sent) for each in frontier(points)] == [
        ("silent", 0),
        ("a", 2),
        ("a", 4),
        ("c", 1000),
    ]
    draw_frontiers(axes := Figure().subplots(), points)
    assert axes.get_xscale() == "log" and axes.lines[0].get_xydata()[:3].tolist() == [
        [2, 1],
        [4, 3],
        [1000, 4],
    ]
