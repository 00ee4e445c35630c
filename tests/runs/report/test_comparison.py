import numpy as np
import pytest

from commzoo.runs.report.comparison import ALL_TASKS, Entry, Row, compare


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
