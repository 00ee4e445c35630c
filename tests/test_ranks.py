"""Builds of torch that lack torch.distributed, whose module then holds little but `is_available`."""

import sys
from types import SimpleNamespace

import pytest
import torch

from commzoo import ranks
from commzoo.errors import UsageError
from commzoo.jobs.train import train


@pytest.fixture(autouse=True)
def without_distributed(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.distributed", SimpleNamespace(is_available=lambda: False))
    monkeypatch.setattr(torch.distributed, "is_available", lambda: False)


def test_a_team_trains_in_one_process(tmp_path):
    assert train(out=tmp_path, steps=10, worlds=1, progress=False)["steps"] >= 10
    assert (ranks.rank(), ranks.rank_count()) == (0, 1)


def test_several_processes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UsageError, match=r"built without torch\.distributed"):
        train(out=tmp_path)
