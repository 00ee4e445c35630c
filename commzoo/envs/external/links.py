"""Who can hear whom in someone else's env."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from commzoo.errors import UsageError

type Array = np.ndarray
type Links = Callable[[ParallelEnv], Any]


def checked_links(links: Any, rows: int) -> Array:
    """`links` as int64 [2, edges], all of whose ends are among `rows`."""
    links = np.asarray(links.cpu() if hasattr(links, "cpu") else links)
    if links.ndim != 2 or len(links) != 2 or (links.size and links.dtype.kind not in "iu"):
        raise UsageError(f"links must be integers of shape [2, edges], not {links.dtype} {list(links.shape)}")
    if links.size and not 0 <= links.min() <= links.max() < rows:
        raise UsageError(f"links name rows {links.min()} to {links.max()}, but there are {rows} agents")
    return np.ascontiguousarray(links, np.int64)


def links_of(env: ParallelEnv, function: Links | None, present: Array) -> Array:
    """[2, edges] among the `present` [possible agents]: by the user's function, the env's own, or all."""
    if function is not None:
        links = checked_links(function(env), len(present))
    elif callable(own := getattr(env.unwrapped, "links", None)):
        links = checked_links(own(), len(present))
    else:
        links = np.indices((len(present), len(present))).reshape(2, -1)
    sender, receiver = links
    return links.compress(present[sender] & present[receiver] & (sender != receiver), axis=1)
