"""How objects move: each column's change in a step, as a first-order autoregression with a bound."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from commzoo.comms.fusion.sets import MAX_TAG
from commzoo.comms.kernels.following import DECAY, DOUBT, GAIN, LEAD, MOST_FOLLOWED
from commzoo.envs.sensor import columns

type Array = np.ndarray
MOST_PERSISTENCE = 0.995
_USUAL_PERSISTENCE = 0.97  # of a position, where only a drift is known
_USUAL_STEP = 1 / 3  # of the drift
_LARGEST = 1e12  # its square, over all ages, still fits in float32


class Motion(NamedTuple):
    """Three numbers for each column, in its own units."""

    drift: Array
    """The most that it changes in a step. It bounds which copies may be one object."""
    step: Array
    """Its RMS change in a step."""
    persistence: Array
    """The correlation of one step's change with the next: 1 at a constant velocity, 0 for a random walk."""

    @classmethod
    def bounded_by(cls, drift: Array) -> Motion:
        """A guess from the bound alone: a position, the first two columns, tends to keep its velocity."""
        return cls(drift, _USUAL_STEP * drift, _USUAL_PERSISTENCE * (np.arange(len(drift)) < 2))

    @classmethod
    def of(cls, record: Mapping[str, Any], width: int) -> Motion:
        """From what `as_record` gave."""
        drift, step, persistence = (columns(name, record.get(name, []), width) for name in cls._fields)
        return cls(drift, step, np.minimum(persistence, MOST_PERSISTENCE))

    def as_record(self) -> dict[str, list[float]]:
        return {name: values.tolist() for name, values in self._asdict().items()}

    def declared(self, drift: Array) -> Motion:
        """With a bound that a task or a user states. What was learned serves where it saw movement."""
        guess, seen = Motion.bounded_by(drift), self.step > 0
        step = np.where(seen, np.minimum(self.step, drift), guess.step)
        return Motion(drift, step, np.where(seen, self.persistence, guess.persistence))

    def forecast(self, noise: Array) -> Array:
        """float32 [times followed, age, 4, width]: the tables that `kernels.following` describes.

        They are a Kalman filter for the velocity, which takes each sighting, with its `noise`, as the place.
        """
        keep, reading = self.persistence, np.minimum(noise, _LARGEST) ** 2
        unsure = np.minimum(self.step, _LARGEST) ** 2  # the variance of the velocity's estimate
        shared = np.zeros_like(unsure)  # the covariance of that estimate's error with the sighting's

        def until_each_age(terms: Array) -> Array:
            return np.cumsum(terms, axis=0) - terms

        decay = keep ** np.arange(MAX_TAG + 1)[:, None]
        lead, carried = until_each_age(keep * decay), np.cumsum(decay, axis=0)
        swerve = unsure * (1 - keep**2)  # what each step adds to the velocity's variance
        of_place, of_both, of_velocity = (
            swerve * until_each_age(terms) for terms in (carried**2, carried * decay, decay**2)
        )
        tables = np.zeros((MOST_FOLLOWED + 1, MAX_TAG + 1, 4, len(keep)), np.float32)
        for table in tables:
            doubt = np.maximum(lead**2 * unsure - 2 * lead * shared + of_place, 0)
            surprise = doubt + 2 * reading + 1e-30
            gain = (decay * (lead * unsure - shared) + of_both) / surprise * (keep > 0)
            gain[0] = 0
            table[:, LEAD], table[:, DECAY], table[:, GAIN], table[:, DOUBT] = lead, decay, gain, doubt
            unsure = np.maximum(keep**2 * unsure + of_velocity[1] - gain[1] ** 2 * surprise[1], 0)
            shared = -gain[1] * reading
        return tables
