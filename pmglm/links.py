"""Links between a parameter and its linear predictor, eta. Probabilities work in log space, unclipped."""

import functools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from scipy import special, stats

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError
from pmglm.numerics import ops
from pmglm.numerics.tabulated import Tabulated

type Interval = tuple[float, float]

REAL: Interval = (-math.inf, math.inf)
POSITIVE: Interval = (0.0, math.inf)
PROBABILITY: Interval = (0.0, 1.0)
ONE_TO_TWO: Interval = (1.0, 2.0)


def intersect(a: Interval, b: Interval) -> Interval:
    """The part that two intervals share; its ends are reversed or equal if there is none."""
    return max(a[0], b[0]), min(a[1], b[1])


@dataclass(frozen=True)
class Link(ABC):
    """A one-to-one map from a parameter's value to eta."""

    name: ClassVar[str]
    values: ClassVar[Interval]  # the values that it can give
    symmetric: ClassVar[bool] = False  # inverse(-eta) = 1 - inverse(eta)
    width: ClassVar[float] = 1.0  # the change in eta that does about what 1 does on the logit or log scale

    @abstractmethod
    def forward(self, value: Real) -> Real:
        """eta, from the value."""

    @abstractmethod
    def inverse(self, eta: Real) -> Real:
        """The value, from eta."""

    def log(self, eta: Real) -> Real:
        """The log of the value."""
        return ops.log(self.inverse(eta))

    def log1m(self, eta: Real) -> Real:
        """The log of 1 minus the value."""
        return self.log(-eta) if self.symmetric else ops.log1p(-self.inverse(eta))

    def log_slope(self, eta: Real) -> Real:
        """The log of the value's derivative by eta. Only the links of `FREE_LINK` have it."""
        raise NotImplementedError

    def unit(self, mean: float, sd: float) -> float:
        """A substantial change in eta, for a response with this mean and sd."""
        return self.width

    def bounds(self, domain: Interval) -> Interval:
        """The eta at which the value stays inside the domain."""
        with np.errstate(divide="ignore"):
            low, high = sorted(self.forward(np.array(intersect(domain, self.values))).tolist())
        return low, high


class Identity(Link):
    name, values = "identity", REAL

    def forward(self, value: Real) -> Real:
        return value

    def inverse(self, eta: Real) -> Real:
        return eta

    def log_slope(self, eta: Real) -> Real:
        return 0.0

    def unit(self, mean: float, sd: float) -> float:
        return sd


class Log(Link):
    name, values = "log", POSITIVE

    def forward(self, value: Real) -> Real:
        return np.log(value)

    def inverse(self, eta: Real) -> Real:
        return ops.exp(eta)

    def log(self, eta: Real) -> Real:
        return eta

    def log1m(self, eta: Real) -> Real:
        return ops.log1mexp(eta)

    def log_slope(self, eta: Real) -> Real:
        return eta


class Sqrt(Link):
    name, values = "sqrt", POSITIVE

    def forward(self, value: Real) -> Real:
        return np.sqrt(value)

    def inverse(self, eta: Real) -> Real:
        return eta * eta

    def unit(self, mean: float, sd: float) -> float:
        return sd / (2 * math.sqrt(mean))


class Inverse(Link):
    name, values = "inverse", POSITIVE

    def forward(self, value: Real) -> Real:
        return 1 / value

    def inverse(self, eta: Real) -> Real:
        return 1 / eta

    def unit(self, mean: float, sd: float) -> float:
        return max(sd, mean) / mean**2


class Logit(Link):
    name, values, symmetric = "logit", PROBABILITY, True

    def forward(self, value: Real) -> Real:
        return special.logit(value)

    def inverse(self, eta: Real) -> Real:
        return ops.sigmoid(eta)

    def log(self, eta: Real) -> Real:
        return -ops.softplus(-eta)

    def log_slope(self, eta: Real) -> Real:
        return self.log(eta) + self.log1m(eta)


class ShiftedLogit(Link):
    """The logit of the value less 1."""

    name, values = "shifted logit", ONE_TO_TWO

    def forward(self, value: Real) -> Real:
        return special.logit(value - 1)

    def inverse(self, eta: Real) -> Real:
        return 1 + ops.sigmoid(eta)

    def log_slope(self, eta: Real) -> Real:
        return Logit().log_slope(eta)


class Probit(Link):
    name, values, symmetric, width = "probit", PROBABILITY, True, 1 / 1.6

    def forward(self, value: Real) -> Real:
        return special.ndtri(value)

    def inverse(self, eta: Real) -> Real:
        return ops.ndtr(eta)

    def log(self, eta: Real) -> Real:
        return ops.log_ndtr(eta)


class Cloglog(Link):
    name, values = "cloglog", PROBABILITY

    def forward(self, value: Real) -> Real:
        return np.log(-np.log1p(-value))

    def inverse(self, eta: Real) -> Real:
        return -ops.expm1(-ops.exp(eta))

    def log(self, eta: Real) -> Real:
        # Beyond these points the result is eta, or 0, to the last digit, and exp(eta) would soon overflow.
        inner = ops.where(eta < -40, -40.0, ops.where(eta > 7, 7.0, eta))
        return ops.where(eta < -40, eta, ops.log1mexp(-ops.exp(inner)))

    def log1m(self, eta: Real) -> Real:
        return -ops.exp(eta)


class Loglog(Link):
    """The mirror image of cloglog: exp(-exp(-eta))."""

    name, values = "loglog", PROBABILITY

    def forward(self, value: Real) -> Real:
        return -np.log(-np.log(value))

    def inverse(self, eta: Real) -> Real:
        return ops.exp(self.log(eta))

    def log(self, eta: Real) -> Real:
        return Cloglog().log1m(-eta)

    def log1m(self, eta: Real) -> Real:
        return Cloglog().log(-eta)


class Cauchit(Link):
    name, values, symmetric = "cauchit", PROBABILITY, True

    def forward(self, value: Real) -> Real:
        with np.errstate(divide="ignore"):
            tail = 1 / np.tan(np.pi * np.minimum(value, 1 - value))
        return np.where(value < 0.5, -tail, tail)

    def inverse(self, eta: Real) -> Real:
        far = abs(eta) > 1  # there, arctan(1 / eta) keeps the digits that 1/2 + arctan(eta) / pi would lose
        angle = ops.arctan(ops.where(far, -1 / ops.where(far, eta, 1.0), eta))
        return ops.where(far, ops.where(eta > 0, 1.0, 0.0), 0.5) + angle / math.pi


@dataclass(frozen=True)
class CdfLink(Link):
    """The link whose inverse is the CDF of any distribution on the whole line."""

    title: str = field(compare=False)
    distribution: Tabulated = field(repr=False)

    values = PROBABILITY

    @classmethod
    def of(cls, name: str, log_density: Callable[[Floats], Floats], centre: float, scale: float) -> Self:
        return cls(name, Tabulated.of(name, log_density, centre, scale))

    def __str__(self) -> str:
        return self.title

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.title

    @property
    def width(self) -> float:  # type: ignore[override]
        """The interquartile range, over the logistic distribution's."""
        return float(self.forward(0.75) - self.forward(0.25)) / (2 * math.log(3))

    def forward(self, value: Real) -> Real:
        return self.distribution.quantile(special.logit(value))

    def inverse(self, eta: Real) -> Real:
        return LOGIT.inverse(self.distribution.log_odds(eta))

    def log(self, eta: Real) -> Real:
        return LOGIT.log(self.distribution.log_odds(eta))

    def log1m(self, eta: Real) -> Real:
        return LOGIT.log1m(self.distribution.log_odds(eta))


IDENTITY, LOG, LOGIT = Identity(), Log(), Logit()
LINKS: dict[str, Link] = {
    link.name: link for link in (IDENTITY, LOG, Sqrt(), Inverse(), LOGIT, Probit(), Cloglog(), Loglog(), Cauchit())
}
CDF_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit", "robit")
PROBABILITY_LINKS = (*CDF_LINKS, "log", "identity")
POSITIVE_LINKS = ("log", "identity", "sqrt", "inverse")
FREE_LINK: dict[Interval, Link] = {REAL: IDENTITY, POSITIVE: LOG, PROBABILITY: LOGIT, ONE_TO_TWO: ShiftedLogit()}
"""For each domain, the link that maps it onto the whole line."""


def link_of(link: str | Link) -> Link:
    """The link of this name. "robit(4)" is Student's t with 4 degrees of freedom, and "robit" has 7."""
    if isinstance(link, Link):
        return link
    if link in LINKS:
        return LINKS[link]
    found = re.fullmatch(r"robit(?:\(\s*(?:(?:df|nu)\s*=\s*)?(\d+\.?\d*|\.\d+)\s*\))?", link)
    if not (found and 1 <= (degrees := float(found[1] or 7)) <= 1e5):
        raise PmglmError(
            f"There is no link {link!r}. Write 'robit', or give it from 1 to 100000 degrees of freedom, "
            "as in 'robit(4)'."
        )
    return _robit(degrees)


@functools.cache
def _robit(degrees: float) -> CdfLink:
    return CdfLink.of(f"robit({degrees:.15g})", stats.t(degrees).logpdf, 0.0, 1.0)


def log_between(lower: tuple[Real, Real], upper: tuple[Real, Real]) -> Real:
    """log[F(upper) - F(lower)], from each end's (log F, log(1 - F)), in whichever tail keeps its digits."""
    left = upper[0] < lower[1]
    large, small = ops.where(left, upper[0], lower[1]), ops.where(left, lower[0], upper[1])
    # So far out, the two ends round to one number, and the second term is lost in the first anyway.
    return large + ops.log1mexp(ops.where(large < -1e15, -1.0, small - large))
