"""What a scheme learns from a recorded scene, without reward or identities: its values, motion and exits."""

from typing import Any

import numpy as np

from commzoo.comms.codecs.units import Units
from commzoo.comms.fusion.linking import Frames, Links, link, motion_of
from commzoo.comms.fusion.motion import Motion
from commzoo.comms.fusion.sensing import Exits
from commzoo.comms.learning import card_entries
from commzoo.comms.network.prior import Prior

type Array = np.ndarray
_CELLS = 48  # along each side of the map of exits
_LEAVING = 0.3  # the share of objects, beyond the usual, that must end at a place to make it an exit
_LEAST_ENDINGS = 0.3  # near a cell, weighted by distance


def from_frames(frames: Frames, units: Units, noise: Array) -> dict[str, Any]:
    """Entries of a card, for a recording of one scene."""
    scale = units.scale.astype(float)
    links = link([[units.local(frame) for frame in frames]], scale, noise)
    learned: dict[str, Any] = {"prior": Prior.learned(links.objects, scale)}
    if (links.before >= 0).any():
        learned["motion"] = motion = motion_of(links, scale, noise)
        if len(scale) >= 2 and motion.step[:2].all():
            learned["exits"] = _exits(links, motion)
    return card_entries(learned)


def _exits(links: Links, motion: Motion) -> Exits | None:
    """The places where objects that were heading there were seldom seen again."""
    from scipy.ndimage import gaussian_filter  # slow to import

    heading = (links.objects + motion.persistence * links.moves())[:, :2]
    ended = np.ones(len(heading), bool)
    ended[links.before[links.before >= 0]] = False
    judged = ~links.ending & (links.before >= 0)
    if not (ended & judged).any():
        return None
    low, high = heading[judged].min(0) - 3 * motion.step[:2], heading[judged].max(0) + 3 * motion.step[:2]

    def near_each_cell(chosen: Array) -> Array:
        """How many of these objects, each weighted by a Gaussian that is 1 at its own cell."""
        counts, _ = np.histogramdd(heading[chosen], _CELLS, np.c_[low, high].tolist())
        return 2 * np.pi * gaussian_filter(counts, 1, mode="constant")

    ends, arrivals = near_each_cell(judged & ended), near_each_cell(judged)
    # Objects also end where a sensor just missed them, which is as likely anywhere.
    share = ends / np.maximum(arrivals, 1e-9)
    usual = np.quantile(share, 0.5, weights=arrivals, method="inverted_cdf")
    leaving = (share > usual + _LEAVING * (1 - usual)) & (ends > _LEAST_ENDINGS)
    return Exits(low, (high - low) / _CELLS, leaving) if leaving.any() else None
