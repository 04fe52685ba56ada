"""A distribution on the whole line, worked out once from its log density, so that `ops` can express it.

The table's steps are even in t = asinh((x - centre) / scale). A tail's log probability is then nearly a straight line
in t if it follows a power of x, and is smooth in any case. Each tail is summed from its own far end, in log space.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError
from pmglm.numerics import ops
from pmglm.numerics.splines import Spline

_STEP = 1 / 64
_REACH = 40  # in t: 1e17 scales
_DEPTH = 2000  # the table ends sooner where the log density has fallen by this much
_LEAST_DEPTH = 100  # a density that vanishes before it has fallen by this much has a bounded range
_SUBNORMAL = 40  # a density that underflows has lost digits over this much of its fall before that
_NODES = 64  # of the quadrature in each step
_MOST_ERROR = 1e-3


def _asinh(x: Real) -> Real:
    sign = ops.where(x < 0, -1.0, 1.0)
    return sign * ops.log(sign * x + ops.sqrt(x * x + 1))


@dataclass(frozen=True)
class Tabulated:
    """Beyond the table, each tail goes on as the power of x that it has at the table's end."""

    centre: float
    scale: float
    odds: Spline  # log(F / (1 - F)), by t
    inverse: Spline  # t, by the asinh of that
    log_moments: tuple[tuple[Spline, Spline], ...]  # of the excess in the lower and upper tail; none if infinite
    mean: float  # NaN, as the variance is, unless both are finite
    variance: float
    log_concave: bool

    def _t(self, x: Real) -> Real:
        return _asinh((x - self.centre) * (1 / self.scale))

    def log_odds(self, x: Real) -> Real:
        """The logit of the CDF."""
        return self.odds(self._t(x))

    def log_density(self, x: Real) -> Real:
        """The log of that CDF's own derivative, F (1 - F) d(log odds) / dx."""
        odds, stretch = self.log_odds(x), ops.sqrt((x - self.centre) ** 2 + self.scale**2)
        return ops.log(self.odds.slope(self._t(x)) / stretch) - ops.softplus(odds) - ops.softplus(-odds)

    def quantile(self, log_odds: Real) -> Real:
        """The inverse of `log_odds`."""
        low, high = np.sinh([self.inverse.low, self.inverse.high]).tolist()
        within = ops.where(log_odds < low, low, ops.where(log_odds > high, high, log_odds))
        t = self.inverse(_asinh(within)) + (log_odds - within) / ops.where(log_odds < low, *self.odds.end_slopes)
        return self.centre + self.scale / 2 * (ops.exp(t) - ops.exp(-t))

    def excess(self, edge: Real, side: Real) -> tuple[Real, Real]:
        """The mean and variance of the distance from the edge, above it (side 1) or below it (side -1)."""
        if not self.log_moments:
            return np.nan * edge, np.nan * edge
        t, pairs = self._t(edge), zip(*self.log_moments, strict=True)
        mean, variance = (ops.exp(ops.where(side > 0, upper(t), lower(t))) for lower, upper in pairs)
        return mean, variance

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, name: str, log_density: Callable[[Floats], Floats], centre: float, scale: float) -> Self:
        """The table of a distribution with about this median and half this interquartile range."""
        t = _grid(name, lambda t: log_density(centre + scale * np.sinh(t)))
        z = np.sinh(t)  # distances are taken from the centre, which keeps their digits
        upper = _upper_tail(lambda z: log_density(centre + z), scale * z)
        lower = _upper_tail(lambda z: log_density(centre - z), -scale * z[::-1])[:, ::-1]
        rough = PmglmError(
            f"The link's distribution, {name}, is too rough to tabulate. Its density must be continuous and positive "
            "everywhere, with no spike or deep valley, and must integrate to 1."
        )
        log_odds = lower[0] - upper[0]
        if not (abs(np.logaddexp(lower[0], upper[0])).max() < _MOST_ERROR and np.diff(log_odds).min() > 0):
            raise rough
        odds, moments = Spline.through(t, log_odds), np.log([lower[1:], upper[1:]])
        finite = bool(np.isfinite(moments).all())
        # The whole is the mixture of the two tails from the centre.
        (_, down, low), (log_share, up, high) = (tail[:, np.argmin(abs(t))].tolist() for tail in (lower, upper))
        share = np.exp(log_share) if finite else np.nan
        slopes = np.diff(log_density(centre + scale * z)) / np.diff(z)
        table = cls(
            centre,
            scale,
            odds,
            _inverted(odds, t, log_odds),
            tuple((Spline.through(t, a), Spline.through(t, b)) for a, b in moments) if finite else (),
            float(centre + share * up - (1 - share) * down),
            float(share * high + (1 - share) * (low + share * (up + down) ** 2)),
            bool(np.all(np.diff(slopes) < 1e-7)),
        )
        between = centre + scale * np.sinh(t[1:] - _STEP / 2)
        error = table._t(table.quantile(table.log_odds(between))) - table._t(between)
        if not (abs(error).max() < _MOST_ERROR and odds.slope(np.arange(t[0], t[-1], _STEP / 4)).min() > 0):
            raise rough
        return table


def _grid(name: str, log_density: Callable[[Floats], Floats]) -> Floats:
    """The steps of t, out to where the density is negligible or can no longer be computed."""
    t, ends = np.arange(0, _REACH, _STEP), []
    for side in (-1, 1):
        fall = log_density(t[:1]) - log_density(side * t)
        kept = int(np.cumprod(abs(fall) < _DEPTH).sum())
        if kept < len(t) and not (kept and fall[kept - 1] > _LEAST_DEPTH):
            raise PmglmError(
                f"The link's distribution, {name}, must have a positive density on the whole line, or some rows "
                "would be impossible. For a linear probability use link='identity'."
            )
        if kept < len(t) and not np.isfinite(fall[kept]):
            kept = int(np.cumprod(fall < fall[kept - 1] - _SUBNORMAL).sum())
        ends.append(kept)
    return np.arange(1 - ends[0], ends[1], dtype=float) * _STEP


def _upper_tail(log_density: Callable[[Floats], Floats], x: Floats) -> Floats:
    """Three rows: the log probability above each x, and there the mean and the variance of the distance from x.

    The tail from one x is a mixture of its own step and the tail from the next. The last is taken as Pareto's.
    """
    nodes, weights = special.roots_sh_legendre(_NODES)
    widths = np.diff(x)
    terms = log_density(x[:-1, None] + widths[:, None] * nodes) + np.log(widths[:, None] * weights)
    masses = special.logsumexp(terms, axis=1)
    shares = np.exp(terms - masses[:, None])
    means = widths * (shares @ nodes)
    variances = np.sum(shares * (widths[:, None] * nodes - means[:, None]) ** 2, axis=1)
    before, last = log_density(x[-2:])
    power = (before - last) / np.log(x[-1] / x[-2]) - 1
    log_tails = np.logaddexp.accumulate(np.append(masses, last + np.log(x[-1] / power))[::-1])[::-1]
    mean = x[-1] / (power - 1)
    found = [(mean, mean**2 * power / (power - 2) if power > 2 + 1e-6 else np.inf)]
    steps = np.column_stack([np.exp(masses - log_tails[:-1]), np.exp(np.diff(log_tails)), widths, means, variances])
    for own, rest, width, own_mean, own_variance in steps[::-1].tolist():
        mean, variance = found[-1]
        gap = width + mean - own_mean
        found.append((own_mean + rest * gap, own * own_variance + rest * (variance + own * gap * gap)))
    return np.vstack([log_tails, np.transpose(found[::-1])])


def _inverted(odds: Spline, t: Floats, log_odds: Floats) -> Spline:
    """By Newton's method, from the straight lines between the table's points."""
    steps = np.linspace(np.arcsinh(log_odds[0]), np.arcsinh(log_odds[-1]), 4096)
    found = np.interp(np.sinh(steps), log_odds, t)
    for _ in range(5):
        found -= (odds(found) - np.sinh(steps)) / odds.slope(found)
    return Spline.through(steps, found)
