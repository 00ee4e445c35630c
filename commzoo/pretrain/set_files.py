"""Reading a user's sets from a .npy or .npz file."""

from pathlib import Path

import numpy as np

from commzoo.array_files import MAX_NUMBERS, read_arrays
from commzoo.errors import UsageError

type Array = np.ndarray
_ENOUGH_SETS = 8  # that look padded, before the look is taken for more than chance


def read_sets(path: Path) -> tuple[Array, Array]:
    """Objects [sets, n, width] or [n, width], as they are stored, and a mask that is true for real ones.

    In a .npy, rows of NaN are padding. A .npz holds such an array under any name, and perhaps a `mask`.
    """
    arrays = read_arrays(path)
    mask = next((arrays.pop(key) for key in list(arrays) if key.lower() == "mask"), None)
    if len(arrays) != 1:
        raise UsageError(f"{path} must hold one array of sets, and perhaps `mask`, not: {', '.join(arrays)}")
    (objects,) = arrays.values()
    if objects.dtype.kind not in "biuf" or objects.ndim not in (2, 3) or not objects.size:
        hint = "; for pictures, add --perception.reading image or patch" * (objects.ndim == 4)
        raise UsageError(
            f"{path} must hold numbers of shape [sets, n, width], not {objects.dtype} {list(objects.shape)}"
            + hint
        )
    if objects.size > MAX_NUMBERS:
        raise UsageError(f"{path} holds {objects.size:,} numbers, and the limit is {MAX_NUMBERS:,}")
    if mask is None:
        _refuse_unmarked_padding(path, objects)
        return objects, ~np.isnan(objects).all(-1)
    if mask.shape != objects.shape[:-1] or mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise UsageError(f"{path}: `mask` must be true or false, of shape {list(objects.shape[:-1])}")
    mask = mask.astype(bool)
    _refuse_inverted_mask(path, objects, mask)
    return objects, mask


def _refuse_inverted_mask(path: Path, objects: Array, mask: Array) -> None:
    """Torch's `key_padding_mask` and NumPy's masked arrays are true for the padding."""
    fix = "It must be true for real objects: save `~mask`"
    if not mask.any():
        raise UsageError(f"{path} holds no objects, since `mask` is false everywhere. {fix}")
    if _all_alike(objects[~mask]):
        return
    if _all_alike(objects[mask]):
        raise UsageError(f"{path}: `mask` marks the padding, since all that it marks is one value. {fix}")
    if objects.ndim == 3 and _only_at_the_ends(mask):
        raise UsageError(
            f"{path}: `mask` seems to mark the padding, since it marks only the ends of sets. {fix}. "
            "If it is right as it is, set the other rows to NaN"
        )


def _refuse_unmarked_padding(path: Path, objects: Array) -> None:
    """Sets that were filled up with one number, such as 0 or -1, where NaN or a mask was needed."""
    if objects.ndim == 2:
        return
    last = objects[:, -1]
    fillers, sets = np.unique(last[(last == last[:, :1]).all(1), 0], return_counts=True)
    if not len(fillers):
        return
    filler = fillers[sets.argmax()]
    if _only_at_the_ends((objects == filler).all(-1)):
        raise UsageError(
            f"{path}: many sets end in rows of {filler:g}, which look like padding. Set those rows to NaN, "
            "or save a .npz with a `mask` that is true for each real object"
        )


def _all_alike(rows: Array) -> bool:
    return bool((rows == rows[:1]).all() or not np.isfinite(rows).any())


def _only_at_the_ends(marked: Array) -> bool:
    """Whether, in bool [sets, n], nothing unmarked follows a mark, and many sets are marked in part."""
    partly = marked.any(1) & ~marked.all(1)
    return bool((marked[:, 1:] >= marked[:, :-1]).all() and partly.sum() >= _ENOUGH_SETS)
