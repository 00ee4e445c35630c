"""Who can hear whom in someone else's env, and where each agent stands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from commzoo.errors import UsageError

type Array = np.ndarray


def _as_array(name: str, values: Any) -> Array:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError as error:
        raise UsageError(f"{name} must be one array, with rows of equal length") from error


def checked_links(links: Any, rows: int) -> Array:
    """`links` as int64 [2, edges], all of whose ends are among `rows`."""
    links = _as_array("links", links)
    if links.ndim != 2 or len(links) != 2 or (links.size and links.dtype.kind not in "iu"):
        raise UsageError(f"links must be integers of shape [2, edges], not {links.dtype} {list(links.shape)}")
    if links.size and not 0 <= links.min() <= links.max() < rows:
        raise UsageError(f"links name rows {links.min()} to {links.max()}, but there are {rows} agents")
    return np.require(links, np.int64, ["C", "W"])


def checked_places(places: Any, shape: tuple[int, ...]) -> Array:
    places = _as_array("places", places)
    if places.shape != shape or places.dtype.kind not in "iuf":
        raise UsageError(
            f"places must be numbers of shape {list(shape)}, not {places.dtype} {list(places.shape)}"
        )
    return places


def links_among(present: Array, links: Sequence[Array | None]) -> Array:
    """A batch's links among the `present` [worlds, agents], from each world's own. None links everyone."""
    n_agents = present.shape[1]
    if links[0] is None:
        world, sender, receiver = np.nonzero(
            present[:, :, None] & present[:, None] & ~np.eye(n_agents, dtype=bool)
        )
        return np.stack([sender, receiver]) + n_agents * world
    joined = np.concatenate([each + w * n_agents for w, each in enumerate(links) if each is not None], axis=1)
    sender, receiver = joined
    return joined.compress(present.ravel()[sender] & present.ravel()[receiver] & (sender != receiver), axis=1)
