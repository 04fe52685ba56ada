"""Both tails of the beta and the gamma distribution, as logarithms, in `ops`.

They are also the tails of the Poisson, the negative binomial and Student's t. A kernel has no loop that stops when
it has converged, so the continued fraction has a fixed depth. That falls short only near the centre when both
shapes are large, and there the saddlepoint approximation takes over. The relative error is then under 1e-5.
Elsewhere it is under 1e-6, and near rounding if either shape is below 50.
"""

import math
from dataclasses import dataclass

from pmglm.arrays import Real
from pmglm.families.at import At, Linked
from pmglm.families.kernels import quickly
from pmglm.families.variates import polynomial
from pmglm.numerics import ops

type Tails = tuple[Real, Real]
"""The log probabilities at or below a value, and above it."""

_DEPTH = 28
_LARGE_SHAPE = 250
_CENTRE = 2.5  # in sds
_ENDLESS = 1e30  # Beta(a, b) times b is Gamma(a), to rounding, once b is this large


def beta_tails(a: Real, b: Real, log_odds: Real) -> Tails:
    """Of Beta(a, b), at the x that has these log odds."""
    if any(map(ops.is_tensor, (a, b, log_odds))):  # PyTensor would take minutes over the fraction's graph
        import pytensor.tensor as pt

        return pt.log(pt.betainc(a, b, pt.sigmoid(log_odds))), pt.log(pt.betainc(b, a, pt.sigmoid(-log_odds)))
    below, above = quickly(_Beta(), "tails", At({"a": Linked(a), "b": Linked(b), "x": Linked(log_odds)}, {}))
    return below, above


def gamma_tails(a: Real, log_x: Real) -> Tails:
    """Of the gamma distribution with shape a and rate 1."""
    if ops.is_tensor(a) or ops.is_tensor(log_x):
        import pytensor.tensor as pt

        return pt.log(pt.gammainc(a, pt.exp(log_x))), pt.log(pt.gammaincc(a, pt.exp(log_x)))
    return beta_tails(a, _ENDLESS, log_x - math.log(_ENDLESS))


@dataclass(frozen=True)
class _Beta:
    def tails(self, at: At) -> Tails:
        a, b, log_odds = (at[name].eta for name in "abx")
        x, y = ops.sigmoid(log_odds), ops.sigmoid(-log_odds)
        gap = b * x - a * y  # (a + b) times the distance from the mean
        lower = gap < 2 * (y - x)
        pairs = (a, b), (b, a), (x, y), (y, x)
        few, many = ops.where(a < b, a, b), ops.where(a < b, b, a)
        log_beta = ops.gammaln(few) - few * ops.log(many) - ops.log_rising_ratio(many, few)
        front = -a * ops.softplus(-log_odds) - b * ops.softplus(log_odds) - log_beta
        tail = front - ops.log(_fraction(*(ops.where(lower, *pair) for pair in pairs)))
        sd = ops.sqrt(few * (many / (a + b)))
        central = (few > _LARGE_SHAPE) & (abs(gap) < _CENTRE * sd)
        tail = ops.where(central, _saddlepoint(a, b, gap / sd, sd, ops.where(lower, 1.0, -1.0)), tail)
        rest = ops.log1mexp(tail)
        return ops.where(lower, tail, rest), ops.where(lower, rest, tail)


def _fraction(a: Real, b: Real, x: Real, y: Real) -> Real:
    """x^a y^b / [B(a, b) I_x(a, b)], for y = 1 - x and x below about the mean (DiDonato and Morris 1992).

    It is the even part of the usual fraction, written in a y - b x so that nothing cancels when a or b is huge.
    """
    lead, rest = a * y - b * x + 1, 0.0
    for m in range(_DEPTH, 0, -1):
        before, after = 1 / (a + (2 * m - 1)), 1 / (a + (2 * m + 1))
        share = m * (b - m) * x * before
        denominator = m + share + (a + m) * after * (lead + m * (1 + y))
        rest = (a + (m - 1)) * before * ((a + b + (m - 1)) * x) * share / (denominator + rest)
    return a * lead / (a + 1) + rest


def _saddlepoint(a: Real, b: Real, u: Real, sd: Real, side: Real) -> Real:
    """The log of the lower tail (side 1) or the upper, u sds from the mean (Lugannani and Rice 1980).

    F = Phi(w) + phi(w) (1 / w - 1 / u), where w^2 / 2 = a r(u sd / a) + b r(-u sd / b) and r(d) = d - log(1 + d).
    With r(d) = d^2 / 2 - d^3 (1/3 - d/4 + ...), w^2 = u^2 (1 - skew u), and nothing divides by u.
    """
    series = [1 / k for k in range(3, 17)]
    up, down = sd / a, sd / b
    skew = 2 * sd * (up * up * polynomial(-u * up, series) - down * down * polynomial(u * down, series))
    ratio = ops.sqrt(1 - skew * u)
    w = u * ratio
    return ops.log(ops.ndtr(side * w) + side * ops.exp(-0.5 * w * w - ops.LOG_ROOT_2PI) * skew / (ratio * (1 + ratio)))
