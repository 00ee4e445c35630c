from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from commzoo import storage
from commzoo.errors import UsageError
from commzoo.runs.checkpoint import Checkpoint

PATH = Path("checkpoint.safetensors")
STATE = {
    "weights": {"w": torch.arange(6.0).view(2, 3).T, "step": torch.tensor(3.0), "none": torch.zeros(0, 4)},
    "arrays": [np.array([2**64 - 1], np.uint64), np.eye(3, dtype=bool)[::2], np.zeros((0, 2), np.uint16)],
    "gaps": np.array([np.nan, -np.inf]),
    "keys": {1: np.ones(1), "1": np.zeros(1), "a/b": np.float32(0.1), "a": {"b": np.int64(7)}},
    "plain": (None, True, 2**127 + 1, 0.1, -np.inf, "é", ["tensor", "0/gaps"], {}),
}


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_state_comes_back_with_its_types_and_can_be_written_to():
    content = Checkpoint([STATE], 5, 1.5).encode()
    (state,), lines, seconds = Checkpoint.decode(content, PATH)
    assert_same(state, STATE)
    assert (lines, seconds) == (5, 1.5) and state["gaps"].flags.writeable
    assert safetensors.numpy.load(content)["0/weights/w"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_no_changed_byte_and_no_cut_goes_unnoticed():
    content = Checkpoint([{"w": torch.ones(2, 3), "done": 12}], 5).encode()
    changed = [content[:i] + bytes([content[i] ^ 1]) + content[i + 1 :] for i in range(len(content))]
    for damaged in (*changed, *(content[:i] for i in range(len(content)))):
        with pytest.raises(UsageError):
            Checkpoint.decode(damaged, PATH)


def test_a_newer_or_a_foreign_file_is_named_as_such():
    with pytest.raises(UsageError, match=r"version 2.*upgrade"):
        Checkpoint.decode(storage.pack("checkpoint", 2, {}), PATH)
    with pytest.raises(UsageError, match="not a commzoo checkpoint"):
        Checkpoint.decode(safetensors.numpy.save({"w": np.ones(1)}), PATH)


@pytest.mark.parametrize("value", [object(), np.array(["text"]), {1}])
def test_what_would_need_a_pickle_is_refused(value):
    with pytest.raises(UsageError, match="part cannot be kept"):
        Checkpoint([{"part": value}]).encode()
