"""The CDF of a family that has only a density."""

import numpy as np

from pmglm.arrays import Floats
from pmglm.families.at import At
from pmglm.families.base import Family

_STEP = 1 / 8


@np.errstate(all="ignore")
def integrated_cdf(family: Family, at: At) -> Floats:
    """The masses summed up to y, or the density integrated over the tail that lies away from the mean.

    The integral is by the double-exponential rule, and is good to about six decimals for a smooth density.
    """
    total = np.zeros(at.shape)
    if family.support.discrete:
        for k in range(int(np.max(at.y, initial=0)) + 1):
            total += np.where(k <= at.y, np.exp(family.log_density(at.given(y=float(k)))), 0.0)
        return np.minimum(total, 1.0)
    below = at.y < np.nan_to_num(family.mean(at), nan=np.inf)
    room = np.where(below, at.y - family.support.low, family.support.high - at.y)
    unit = np.minimum(np.nan_to_num(np.sqrt(family.variance(at)), nan=1.0, posinf=1.0), room)
    for t in np.arange(-3.25, 3.3, _STEP):
        distance = unit * np.exp(np.pi / 2 * np.sinh(t))
        squeeze = 1 / (1 + distance / room)  # maps the half line onto the room that the support leaves
        density = np.exp(family.log_density(at.given(y=at.y + np.where(below, -1, 1) * distance * squeeze)))
        total += np.nan_to_num(density, posinf=0.0) * distance * squeeze**2 * (np.pi / 2 * np.cosh(t) * _STEP)
    return np.clip(np.where(below, total, 1 - total), 0.0, 1.0)
