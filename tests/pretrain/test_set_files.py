"""Files of sets whose padding is marked wrongly or not at all, and damaged ones."""

import io

import numpy as np
import pytest

from commzoo.errors import UsageError
from commzoo.pretrain.set_files import read_sets

SETS = np.random.default_rng(0).normal(size=(40, 5, 3))
FRONT = np.arange(5) < np.random.default_rng(1).integers(1, 6, (40, 1))
SCATTERED = np.random.default_rng(2).random((40, 5)) < 0.6


def padded(mask, filler):
    return np.where(mask[..., None], SETS, filler)


def read(folder, sets, **arrays):
    np.savez(folder / "sets.npz", sets=sets, **arrays)
    return read_sets(folder / "sets.npz")


@pytest.mark.parametrize("real", [FRONT, FRONT[:, ::-1], SCATTERED, FRONT | True])
@pytest.mark.parametrize("filler", [0, -1, np.nan, np.inf])
def test_a_mask_must_mark_the_objects_and_not_the_padding(tmp_path, real, filler):
    assert np.array_equal(read(tmp_path, padded(real, filler), mask=real)[1], real)
    with pytest.raises(UsageError, match="save `~mask`"):
        read(tmp_path, padded(real, filler), mask=~real)


def test_a_mask_that_marks_stale_rows_at_the_ends_of_sets_is_refused(tmp_path):
    assert np.array_equal(read(tmp_path, SETS, mask=FRONT)[1], FRONT)
    with pytest.raises(UsageError, match="save `~mask`"):
        read(tmp_path, SETS, mask=~FRONT)


@pytest.mark.parametrize("filler", [0, -1, 999])
def test_padding_that_nothing_marks_is_refused_unless_a_mask_calls_it_real(tmp_path, filler):
    with pytest.raises(UsageError, match=f"rows of {filler}, which look like padding"):
        read(tmp_path, padded(FRONT, filler))
    assert read(tmp_path, padded(FRONT, filler), mask=FRONT | True)[1].all()


def test_zeros_among_the_objects_are_objects(tmp_path):
    assert read(tmp_path, np.random.default_rng(0).integers(2, size=(200, 5, 2)))[1].all()


@pytest.mark.filterwarnings("ignore")  # Python's parser warns of some damaged headers
@pytest.mark.parametrize("save", [np.savez_compressed, np.savez, np.save])
def test_a_damaged_file_is_refused_in_one_line(tmp_path, save):
    """Only a .npy has no checksum, so there a changed number cannot be noticed."""
    sets, content, path = SETS[:3, :2], io.BytesIO(), tmp_path / "sets"
    save(content, sets)
    whole = content.getvalue()
    flipped = [
        whole[:i] + bytes([whole[i] ^ bit]) + whole[i + 1 :] for i in range(len(whole)) for bit in (1, 4)
    ]
    messages = []
    for damaged in [*flipped, *(whole[:size] for size in range(0, len(whole), 7))]:
        path.unlink(missing_ok=True)
        path.write_bytes(damaged)
        try:
            found, _ = read_sets(path)
        except UsageError as error:
            messages.append(str(error))
        else:
            assert save is np.save or np.array_equal(found, sets)
    assert len(messages) > 100 and all("\n" not in each and str(path) in each for each in messages)
