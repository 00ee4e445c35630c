import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from commzoo.comms.kernels.assignment import assigned


@pytest.mark.parametrize("ties", [False, True])
def test_the_total_is_scipys_on_any_sparse_graph(ties):
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = rng.integers(0, 12, 2)
        benefit = (rng.integers(1, 3, shape) if ties else rng.random(shape)) * (
            rng.random(shape) < rng.random()
        )
        chosen = assigned(benefit)
        rows = np.flatnonzero(chosen >= 0)
        assert len(set(chosen[rows])) == len(rows) and (benefit[rows, chosen[rows]] > 0).all()
        best = benefit[linear_sum_assignment(benefit, maximize=True)].sum()
        assert benefit[rows, chosen[rows]].sum() == pytest.approx(best, abs=1e-5)
