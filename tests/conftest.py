import json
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


@pytest.fixture
def commzoo_command(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and gives its result or its error."""
    from commzoo.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def command(line):
        status, said = main([*line.split(), "--json"]), capsys.readouterr()
        return said.err if status else json.loads(said.out)

    return command
