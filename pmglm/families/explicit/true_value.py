"""u, for censored responses."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.families.censored import by_censoring
from pmglm.families.explicit.restricted import End, Restricted, Shifted, Tails
from pmglm.families.latents import TrueValue
from pmglm.families.latents.within import HiddenValue
from pmglm.families.laws import Law, Parents, variable
from pmglm.numerics import ops
from pmglm.priors.common import normal


def _recorded_range(at: At) -> tuple[Real, Real]:
    """The least and the greatest true value that each record allows."""
    y = at.y
    return by_censoring(at, y, -math.inf, y, y), by_censoring(at, y, y, math.inf, at.data["upper"])


@dataclass(frozen=True, eq=False)
class Uncensored(Restricted):
    """The base family's response. Where that is positive, it is its log that is shifted and restricted.

    An exact record leaves u no freedom. There u is y whatever v is, and v gets a standard normal density in place of
    a Jacobian, so that it stays beside the other coordinates and changes nothing.
    """

    latent: TrueValue

    @property
    def title(self) -> str:  # type: ignore[override]
        return type(self.latent.base).__name__

    @property
    def _logged(self) -> bool:
        return self.latent.logged

    def _line(self, u: Real) -> Real:
        return pt.log(u) if self._logged else u

    def _value(self, line: Real) -> Real:
        return pt.exp(line) if self._logged else line

    def _log_slope(self, line: Real) -> Real:
        return line if self._logged else 0.0

    def _pinned(self, parents: Parents) -> Real:
        return parents["seen"] & ops.equal(*_recorded_range(self.informed(parents)))

    def distribution(self, at: At) -> Shifted:
        return Shifted(*self.latent.base.location_scale(at))

    def ends(self, at: At) -> tuple[End, End]:
        low, high = _recorded_range(at)
        floored, capped = ((low < high) & ~pt.isinf(end) for end in (low, high))
        return End(self._line(at.y), floored), End(self._line(pt.where(capped, high, at.y)), capped)

    def draw(self, parents: Parents) -> Real:
        return self._value(super().draw(parents))

    def log_density(self, value: Real, parents: Parents) -> Real:
        line = self._line(value)
        return super().log_density(line, parents) - self._log_slope(line)

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        line, log_jacobian = super().from_free(v, parents)
        u = self._value(line)
        return (
            pt.where(parents["seen"], pt.clip(u, *_recorded_range(self.informed(parents))), u),
            pt.where(self._pinned(parents), normal(v, 0.0, 1.0), log_jacobian + self._log_slope(line)),
        )

    def to_free(self, value: Real, parents: Parents) -> Real:
        return pt.where(self._pinned(parents), 0.0, super().to_free(self._line(value), parents))


class _Own(NamedTuple):
    """A family that may be truncated, with the methods of a `Shifted`."""

    latent: HiddenValue
    at: At

    def log_density(self, value: Real) -> Real:
        return self.latent.base.log_density(self.at.given(y=value))

    def tails(self, value: Real) -> Tails:
        return self.latent.base.log_tails(self.at.given(y=value))

    def quantile(self, log_tail: Real, side: Real) -> Real:
        above, base = pt.where(side > 0, log_tail, pt.log1mexp(log_tail)), self.latent.base
        if base != self.latent.family:
            above = base.within(self.at).unrestricted(above)
        return self.latent.family.upper_quantile(self.at.given(log_tail=above))


class Hidden(Uncensored):
    """The same under a family that is no shifted noise. It is restricted on its own scale."""

    latent: HiddenValue

    @property
    def _logged(self) -> bool:
        return False

    def distribution(self, at: At) -> Any:
        return _Own(self.latent, at)


@dataclass(frozen=True, eq=False)
class _Record(Law):
    """A record is certain if u is in its range, and otherwise impossible. What it simulates is the true value."""

    at: At

    title = "Censored"

    def draw(self, parents: Parents) -> Real:
        return parents["u"].copy()

    def log_density(self, value: Real, parents: Parents) -> Real:
        low, high = _recorded_range(self.at.given(y=value))
        return pt.where((low <= parents["u"]) & (parents["u"] <= high), 0.0, -math.inf)


def response(at: At, u: Real) -> Real:
    """Each observation's distribution given u."""
    return variable(_Record(at), {"u": u})
