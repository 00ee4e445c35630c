"""How far apart two copies of one object can lie, given all that is known to have moved them."""

from typing import NamedTuple

import numpy as np

from commzoo.comms.fusion.motion import Motion

type Array = np.ndarray
_RARE = 4.5  # deviations that a normal variable exceeds 3 times in a million
_NO_FORECAST = np.zeros((0, 0, 0, 0), np.float32)


def squared_reach(columns: int) -> float:
    """The squared length that standard normal noise in so many `columns` exceeds as seldom as `_RARE`.

    This is Wilson and Hilferty's form of the chi-squared quantile, which errs on the wide side.
    """
    columns = max(columns, 1)
    variance = 2 / (9 * columns)
    return float(columns * (1 - variance + _RARE * variance**0.5) ** 3)


class Tolerance(NamedTuple):
    """Two copies may be of one object if sum_c (max(|gap_c| - drift_c * age gap, 0) / limit_c)^2 < 1.

    The limit is `radius`, widened by `static` in quadrature for each link that either copy has crossed,
    and then by `unit` times the two copies' `ERRORS`. Where the drift is only what has been seen so far, an
    object may outrun it by a `leap`: see `kernels.leaps`.
    """

    columns: Array  # float32 [5, width]: radius, static, unit, drift, leap
    forecast: Array  # as `Motion.forecast` gives it, or empty where nothing moves

    @classmethod
    def of(
        cls,
        radius: Array,
        *,
        noise: Array | float = 0.0,
        static: Array | float = 0.0,
        unit: Array | float = 0.0,
        motion: Motion | None = None,
        leap: Array | float = 0.0,
    ) -> Tolerance:
        """From the filter's `radius` [width], and the deviations that a sensor and a link add to a column."""
        noise, static = np.broadcast_to(noise, radius.shape), np.broadcast_to(static, radius.shape)
        reach = squared_reach(int(np.count_nonzero(noise + static)))
        radius = np.maximum(radius, np.sqrt(2 * reach) * noise)
        moves = motion is not None and motion.drift.any()
        drift = motion.drift if motion else 0
        columns = np.broadcast_arrays(radius, np.sqrt(reach) * static, unit, drift, leap)
        forecast = motion.forecast(noise) if motion and moves else _NO_FORECAST
        return cls(np.array(columns, np.float32), forecast)

    @property
    def radius(self) -> Array:
        return self.columns[0]

    @property
    def still(self) -> bool:
        """Whether objects are taken not to move."""
        return not self.columns[3:].any()

    def limit(self, errors: Array) -> Array:
        """[..., width]: for copies whose errors add up to `errors` [...], on a channel without noise."""
        return self.radius + errors[..., None] * self.columns[2]
