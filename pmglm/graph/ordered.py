"""Exact prior draws of ordered cutpoints, each given the one below it.

Their joint prior is the product of their own densities f_k, on c_0 < c_1 < ... Integrating out those above c_k gives

    p(c_k | c_{k-1}) = f_k(c_k) S_{k+1}(c_k) / S_k(c_{k-1}),    S_k(x) = the integral of f_k S_{k+1} from x up,

with S = 1 after the last. So c_k solves S_k(c_k) = U S_k(c_{k-1}) for a uniform U. Each S_k is tabulated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.interpolate import interp

from pmglm.arrays import Floats, Real
from pmglm.priors import Prior
from pmglm.priors.prior import centre_and_spread

_STEPS = np.sinh(np.linspace(-12, 12, 3001))  # in spreads: fine at the centre, and far enough for a Cauchy


@dataclass(frozen=True, eq=False)
class Tail:
    """-log S_k, which rises, on a grid."""

    grid: Floats
    depth: Floats

    def draw(self, floor: Real | None) -> Real:
        """c_k, given the cutpoint below it if there is one."""
        start = self.depth[0] if floor is None else interp(floor, self.grid, self.depth)
        drawn = interp(start + pm.Exponential.dist(1.0), self.depth, self.grid)
        return drawn if floor is None else pt.maximum(drawn, floor)


def tails(priors: Sequence[Prior]) -> list[Tail]:
    """One for each cutpoint, from their proper priors in order."""
    distinct = list(dict.fromkeys(priors))
    points = [
        centre + spread * _STEPS for centre, spread in map(centre_and_spread, distinct[:: 1 + len(distinct) // 4])
    ]
    grid = np.unique(np.concatenate([*points, *(prior.support for prior in distinct)]))
    grid = grid[np.isfinite(grid)]
    middles, log_widths = (grid[1:] + grid[:-1]) / 2, np.log(np.diff(grid))
    masses = {prior: _log_density(prior, middles) + log_widths for prior in distinct}
    found, above = [], np.zeros(len(grid))  # log S
    for prior in reversed(priors):
        cells = masses[prior] + np.logaddexp(above[1:], above[:-1]) - np.log(2)
        above = np.append(np.logaddexp.accumulate(cells[::-1])[::-1], -np.inf)
        rising = np.isfinite(above) & np.append(above[1:] < above[:-1], False)
        found.append(Tail(grid[rising], -above[rising]))
    return found[::-1]


def _log_density(prior: Prior, x: Floats) -> Floats:
    inside, found = (prior.support[0] < x) & (x < prior.support[1]), np.full(len(x), -np.inf)
    found[inside] = prior.log_density(x[inside])
    return found
