import os

import pytest

# Each pytest worker has one core. Several threads that spin in each would starve the others.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
# The package's compiled code trusts its indices, so here every one is checked.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
