"""Any ordinary action space as a flat row of numbers, which is how a batch takes actions.

A row holds the space's parts in order: one number for each discrete choice, and a Box's numbers as they are.
An action mask holds a flag for each alternative of each discrete choice, in the same order.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.errors import UsageError

type Array = np.ndarray


def parts(space: spaces.Space) -> Iterator[spaces.Discrete | spaces.Box]:
    """The discrete choices and Boxes that `space` is made of, in the order of a row."""
    match space:
        case spaces.Discrete() | spaces.Box():
            yield space
        case spaces.MultiDiscrete():
            for n, start in zip(space.nvec.flat, space.start.flat, strict=True):
                yield spaces.Discrete(n, start=start)
        case spaces.MultiBinary():
            yield from [spaces.Discrete(2)] * int(np.prod(space.shape))
        case spaces.Dict() | spaces.Tuple():
            for each in _members(space):
                yield from parts(each)
        case _:
            raise UsageError(
                "actions must be Discrete, MultiDiscrete, MultiBinary, Box, or a Dict or Tuple of those, "
                f"not {space}"
            )


def real_bounds(box: spaces.Box) -> tuple[Array, Array]:
    """Whether each number is bounded below, and above. Envs write the largest float32 for no bound."""
    return (box.bounded_below & (box.low > -1e30)).ravel(), (box.bounded_above & (box.high < 1e30)).ravel()


def row_size(space: spaces.Space) -> int:
    """How many numbers an action has."""
    return sum(part.low.size if isinstance(part, spaces.Box) else 1 for part in parts(space))


def mask_size(space: spaces.Space) -> int:
    """How many flags an action mask has."""
    return sum(int(part.n) for part in parts(space) if isinstance(part, spaces.Discrete))


def flat_mask(space: spaces.Space, mask: Any) -> Array:
    """bool [mask_size], from a mask that is flat already, or nested as Gymnasium's `sample` takes it."""
    if mask is None:
        return np.ones(mask_size(space), bool)
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        return np.concatenate([flat_mask(each, mask.get(key)) for key, each in space.items()])
    if isinstance(space, spaces.Tuple) and isinstance(mask, tuple) and len(mask) == len(space):
        return np.concatenate([flat_mask(*pair) for pair in zip(space, mask, strict=True)])
    if isinstance(space, spaces.MultiBinary) and np.size(mask) * 2 == mask_size(space):
        return np.ravel(np.ravel(mask)[:, None] != [1, 0])  # 0 or 1 is the only value allowed; 2 allows both
    if isinstance(mask, tuple | list) and any(isinstance(each, tuple | list | np.ndarray) for each in mask):
        return np.concatenate([flat_mask(space, each) for each in mask])
    return np.ravel(mask) != 0


def nested_mask(space: spaces.Space, mask: Array) -> Any:
    """The flags that `mask` starts with, as `space.sample(mask=...)` takes them. It undoes `flat_mask`."""
    match space:
        case spaces.Discrete():
            return mask[: space.n].astype(np.int8)
        case spaces.MultiBinary():
            off, on = mask[: mask_size(space)].reshape(-1, 2).T
            return np.where(off & on, 2, on).astype(np.int8).reshape(space.shape)
        case spaces.MultiDiscrete() | spaces.Tuple() | spaces.Dict():
            masks = []
            for each in _members(space):
                masks.append(nested_mask(each, mask))
                mask = mask[mask_size(each) :]
            return dict(zip(space, masks, strict=True)) if isinstance(space, spaces.Dict) else tuple(masks)
    return None


def _members(space: spaces.MultiDiscrete | spaces.Tuple | spaces.Dict) -> list[spaces.Space]:
    if isinstance(space, spaces.MultiDiscrete):
        return [space[k,] for k in range(len(space.nvec))]
    return list(space.values() if isinstance(space, spaces.Dict) else space)


def from_row(space: spaces.Space, row: Array) -> Any:
    """The member of `space` that `row` starts with."""
    if isinstance(space, spaces.Discrete):
        return int(row[0])
    if isinstance(space, spaces.Dict | spaces.Tuple):
        members = []
        for each in _members(space):
            members.append(from_row(each, row))
            row = row[row_size(each) :]
        return dict(zip(space, members, strict=True)) if isinstance(space, spaces.Dict) else tuple(members)
    assert space.shape is not None
    return row[: int(np.prod(space.shape))].reshape(space.shape).astype(space.dtype)


def to_row(space: spaces.Space, action: Any) -> Array:
    """A member of `space` as a row. It undoes `from_row`."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([to_row(each, action[key]) for key, each in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([to_row(*pair) for pair in zip(space, action, strict=True)])
    return np.ravel(action)
