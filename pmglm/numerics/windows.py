"""Which terms to add, of a series whose terms are a Poisson distribution's probabilities to some power.

About a peak at c, the log of term n is near -k D(n, c), where k is the power and D(n, c) = n log(n / c) - n + c. So the
terms make a bell with the variance c / k. Where that is wide and clear of 0, every h-th term times h has the same sum,
but for a share exp(-2 pi^2 c / (k h^2)), by Poisson's summation formula. The work is then the same however large c is.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pmglm.arrays import Real
from pmglm.numerics import ops
from pmglm.numerics.expression import Table

FALL = 36.0
"""Terms are left out once their logs are this far below the peak's."""

_STRIDES_IN_SD = 1.4  # which makes that share 2e-17

_WHOLE = np.arange(1.0, ops.STIRLING_FROM + 1)
_ERRORS = Table(np.r_[0.0, special.gammaln(_WHOLE) - (_WHOLE - 0.5) * np.log(_WHOLE) + _WHOLE - ops.LOG_ROOT_2PI])


class Window(NamedTuple):
    """The terms `first`, `first + stride` and so on, up to `last`."""

    first: Real
    stride: Real
    last: Real

    @property
    def count(self) -> Real:
        return (self.last - self.first) / self.stride + 1


def window(peak: Real, power: Real, least: float) -> Window:
    """For a series that starts at the term `least`, and whose peak is at 1 or above. It has no derivative."""
    peak, fall = ops.held(peak), FALL / ops.held(power)
    reach = ops.sqrt(2 * fall * peak)
    above = reach + 2 / 3 * fall  # by Bernstein's inequality, and then nearer by a step of Newton's method on D
    above = (above + fall) / ops.log1p(above / peak) - peak
    first = ops.rint(peak - reach - 2)
    stride = ops.maximum(ops.rint(ops.sqrt(peak * fall / FALL) / _STRIDES_IN_SD - 0.5), 1.0)
    last = peak + ops.where(peak < 1e6 * fall, above, 1.01 * reach) + 1
    return Window(ops.maximum(first, least), ops.where(first > least, stride, 1.0), last)


def stirling_error_of_whole(n: Real) -> Real:
    """`ops.stirling_error`, more cheaply, for an n that is a whole number if it is small."""
    small = ops.lookup(_ERRORS, ops.held(ops.minimum(n, ops.STIRLING_FROM)) + 0.5)
    return ops.where(n < ops.STIRLING_FROM, small, ops.stirling_remainder(n))
