"""The mathematics of Tweedie's distribution, as a Poisson number of gamma claims.

With 1 < p < 2, there are n ~ Poisson(rate) claims, each Gamma(alpha, scale), where

    rate = mu^(2 - p) / (phi (2 - p)),   alpha = (2 - p) / (p - 1),   scale = phi (p - 1) mu^(p - 1).

Write m for the rate at mu = y, d for the unit deviance, s for the error of Stirling's formula, and D as in
`numerics.windows`. Then the joint density of n and y > 0 is

    exp(-d(y, mu) / (2 phi)) sqrt(alpha) / (2 pi y) exp(-(1 + alpha) D(n, m) - s(n) - s(n alpha)).

The last factor is the term of the series. It does not involve mu, and no large numbers cancel in it.
"""

from dataclasses import dataclass
from functools import cached_property

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.numerics import ops
from pmglm.numerics.windows import Window, stirling_error_of_whole, window

_MOST_TERMS = 256  # more than any window has, short of overflow


def shares(at: At) -> tuple[Real, Real]:
    """p - 1 and 2 - p, each exact where it is small."""
    return ops.sigmoid(at["power"].eta), ops.sigmoid(-at["power"].eta)


def claim_shape(at: At) -> Real:
    """alpha."""
    return ops.exp(-at["power"].eta)


def log_rate(at: At, log_mean: Real) -> Real:
    """The log of the expected number of claims, were this the log of the mean."""
    return shares(at)[1] * log_mean - at["phi"].log + ops.softplus(at["power"].eta)


def half_deviance(at: At) -> Real:
    """d(y, mu) / (2 phi), in a form that keeps its digits as p goes to 1 or 2. At y = 0 it is the rate."""
    (above, below), log_mu = shares(at), at["mu"].log
    r = ops.log(ops.where(at.y > 0, at.y, 1.0)) - ops.where(at.y > 0, log_mu, 0.0)
    bracket = -ops.exp(r) * ops.expm1(-above * r) * (1 / above) - ops.expm1(below * r) * (1 / below)
    return ops.exp(below * log_mu - at["phi"].log) * ops.where(at.y > 0, bracket, 1 / below)


def log_term(n: Real, log_m: Real, alpha: Real) -> Real:
    """The log of the series' term n."""
    m, log_near = ops.exp(log_m), ops.maximum(log_m, 0.0)
    near = ops.where(log_m < 0, 1.0, m)
    divergence = n * (ops.log1p((n - near) / near) + (log_near - log_m)) - (n - m)
    return -(1 + alpha) * divergence - stirling_error_of_whole(n) - ops.stirling_error(n * alpha)


def _terms(j: Real, first: Real, stride: Real, mode: Real, top: Real, log_m: Real, alpha: Real) -> list[Real]:
    n = first + stride * j
    term = stride * ops.exp(log_term(n, log_m, alpha) - top)
    return [term, term * (n - mode), term * (n - mode) ** 2]


@dataclass(frozen=True, eq=False)
class Series:
    """The series at some y > 0. Its terms are in proportion to Pr(n | y)."""

    log_m: Real
    alpha: Real
    wanted: Real  # where it is to be summed

    @classmethod
    def at(cls, at: At) -> "Series":
        return cls(log_rate(at, ops.log(ops.where(at.y > 0, at.y, 1.0))), claim_shape(at), at.y > 0)

    @cached_property
    def peak(self) -> tuple[Real, Real]:
        """The n of the greatest term, and that term's log.

        The terms' ratio is near m^(1 + alpha) / ((n + 1/2) (n + 1/2 - 1 / (2 alpha))^alpha), so n is next to m.
        """
        log_m, alpha = ops.held(self.log_m), ops.held(self.alpha)
        low = ops.maximum(ops.rint(ops.exp(log_m) - 0.5), 1.0)
        lower, upper = log_term(low, log_m, alpha), log_term(low + 1, log_m, alpha)
        return ops.where(upper > lower, low + 1, low), ops.maximum(lower, upper)

    @cached_property
    def window(self) -> Window:
        return window(ops.exp(ops.maximum(self.log_m, 0.0)), 1 + self.alpha, 1.0)

    @cached_property
    def _sums(self) -> list[Real]:
        count = ops.where(self.wanted, ops.minimum(self.window.count, _MOST_TERMS), 0.0)
        found = ops.series(_terms, count, *self.window[:2], *self.peak, self.log_m, self.alpha)
        return [ops.where(self.wanted, found[0], 1.0), *found[1:]]

    @property
    def log_sum(self) -> Real:
        return self.peak[1] + ops.log(self._sums[0])

    @property
    def moments(self) -> tuple[Real, Real]:
        """The mean and the variance of n given y."""
        total, first, second = self._sums
        return self.peak[0] + first / total, second / total - (first / total) ** 2


def log_normaliser(at: At) -> Real:
    """What the log density has besides minus `half_deviance`."""
    log_y = ops.log(ops.where(at.y > 0, at.y, 1.0))
    return ops.where(at.y > 0, Series.at(at).log_sum - at["power"].eta / 2 - 2 * ops.LOG_ROOT_2PI - log_y, 0.0)
