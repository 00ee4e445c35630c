"""How finely a short message gives each column, and what it expects there."""

import math
from typing import NamedTuple

import numpy as np

from commzoo.comms.network.alphabet import Alphabet, Grid, alphabet_of
from commzoo.comms.network.prior import Histogram
from commzoo.comms.scheme import Scheme

type Array = np.ndarray
_PLACE_CELLS, _OTHER_CELLS = 31, 15  # across a column's bounds: the first two columns', and any other's
_CELLS_IN_REACH = 6  # a position is at least so fine, however large the scene is
_NOISE_SPACING = 2.5  # deviations: rounding then adds a half to the variance of a reading
_GUESSED_BOUNDS = 2  # scales from a column's shift
_FINEST = 2.0**-17  # of a column's scale
_EXACT = 8  # a discrete column's cells are so many times finer than the filter's radius
_OUTSIDE, _OUTSIDE_A_GUESS = 1 / 256, 1 / 4  # the share of values that is expected beyond the bounds


class Resolution(NamedTuple):
    grid: Grid
    unit: float
    """What its error is measured in. It is the spacing, unless values arrive as good as exactly."""
    grain: float
    """A smaller change than this is not worth telling."""
    column: Histogram
    outside: float
    """The share of values that is expected beyond the column's bounds."""

    def alphabet(self) -> Alphabet:
        return alphabet_of(self.grid, self.column, self.outside)


def resolutions(
    scheme: Scheme, precision: Array | None, noise: Array, bounds: Array | None, signed: bool
) -> list[Resolution]:
    """For each column. Without a prior of the scheme's, values are even within the `bounds` [2, width].

    With `signed`, the first column is an agent's index, and arrives exactly.
    """
    units, prior, sensing, radius = scheme.codec.units(), scheme.prior, scheme.sensing, scheme.radius
    guessed = prior is None and bounds is None
    if bounds is None:
        bounds = units.shift + _GUESSED_BOUNDS * np.array([[-1], [1]]) * units.scale
    else:
        bounds = units.local(bounds).clip(*units.bounds)
    results = []
    for c, (low, high) in enumerate(bounds.T.tolist()):
        column = prior.columns[c] if prior else Histogram(low, high, np.empty(0), -1, np.zeros((1, 1), int))
        span, scale, placing = column.high - column.low, float(units.scale[c]), c < 2 and not signed
        origin, spacing = column.low, span / (_PLACE_CELLS if placing else _OTHER_CELLS)
        if placing and sensing:
            spacing = min(spacing, sensing.reach / _CELLS_IN_REACH)
        grain, spacing = spacing, spacing / 2 if placing else spacing
        if noise[c]:
            spacing = max(_NOISE_SPACING * noise[c], grain / 2)
            grain = spacing
        if precision is not None:
            grain = spacing = 2 * precision[c]
        least, greatest = units.bounds[:, c].tolist()
        unit = spacing = float(min(max(spacing, _FINEST * scale), 4 * (greatest - least)))
        grain = max(grain, spacing)
        if signed and not c:
            origin, spacing, grain, unit, least, greatest = 0.0, 1.0, 0.5, 2.0**10, 0, 2**16 - 1
        elif not span or (len(column.values) and spacing < span):
            fine = max(float(radius[c]) / _EXACT, _FINEST * scale)
            fine = min(fine, spacing) if span or precision is not None else fine
            origin, spacing = 0.0, math.ldexp(0.5, math.frexp(fine)[1])  # so whole numbers lie on the grid
            unit, grain = 4 * spacing, grain if placing and span else 4 * spacing
        elif spacing >= span:  # one cell holds them all
            origin = column.low + span / 2
        grid = Grid.over(origin, spacing, least, greatest)
        results.append(Resolution(grid, unit, grain, column, _OUTSIDE_A_GUESS if guessed else _OUTSIDE))
    return results
