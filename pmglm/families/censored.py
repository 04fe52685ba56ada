"""Responses of which, on some rows, only a range is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.compiler.kernel import Kernel
from pmglm.design.layouts import Response
from pmglm.design.responses.censoring import EXACT, INTERVAL, LEFT, RIGHT, Censoring
from pmglm.families.at import At
from pmglm.families.base import Dispersion, Family
from pmglm.families.bounded import TIMES, Truncated
from pmglm.families.defaults import Sample
from pmglm.families.latents import Latent, TrueValue
from pmglm.families.latents.within import HiddenValue
from pmglm.families.support import POSITIVES, Support
from pmglm.families.wrapper import Wrapper
from pmglm.links import log_between
from pmglm.numerics import ops

HAZARD_RATIO = "hazard ratio"


def by_censoring(at: At, exact: Real, left: Real, right: Real, interval: Real) -> Real:
    """On each row, the argument that its censoring calls for."""
    how = at.data["censoring"]
    censored = ops.where(ops.equal(how, LEFT), left, ops.where(ops.equal(how, RIGHT), right, interval))
    return ops.where(ops.equal(how, EXACT), exact, censored)


@dataclass(frozen=True)
class Censored(Wrapper):
    """The base family, where a censored row counts as the probability of its range.

    A response written as `censored(y, status)` or `Surv(time, event)` asks for it. The mean, the variance
    and simulations are those of the true value, which censoring does not change.
    """

    on_the_right: bool = field(default=False, kw_only=True)  # no fitted row is censored in any other way

    prefix = "censored_"
    answers = Censoring
    wraps = TIMES

    def suits(self, base: Family) -> bool:
        return super().suits(base.base if isinstance(base, Truncated) else base)

    @property
    def support(self) -> Support:  # type: ignore[override]
        hint = "For an event in the first unit of time, write censored(y, status) with y = 1 and the status 'left'."
        zeros = self.base.support.words == POSITIVES.words
        return (
            replace(self.base.support, hint=f"{hint} Drop rows that are censored at 0.") if zeros else super().support
        )

    @property
    def note(self) -> str:
        return self.base.note

    @property
    def traced_mean(self) -> bool:
        return self.base.traced_mean

    @property
    def hazards_vary_by(self) -> str | None:  # type: ignore[override]
        return self.base.hazards_vary_by

    @property
    def statement(self) -> str:  # type: ignore[override]
        return f"{self.base.statement}, censored on some rows"

    @property
    def advice(self) -> Mapping[str, str]:  # type: ignore[override]
        """The base's, where it names a family that can be censored too."""
        return self.advice_among(self.wraps)

    @property
    def dispersion(self) -> Dispersion | None:  # type: ignore[override]
        return self.base.dispersion

    @property
    def log_concave(self) -> bool:
        """The probability of a range of a log-concave noise is log-concave in its location.

        Less the log probability of the bounds, it is known to stay so only where hazards are proportional."""
        return self.base.log_concave and (not isinstance(self.base, Truncated) or self.hazards_vary_by is not None)

    def log_density(self, at: At) -> Real:
        # Rows of other kinds get a stand-in interval, since a branch that is not taken must still be finite.
        end = ops.where(ops.equal(at.data["censoring"], INTERVAL), at.data["upper"], at.y + abs(at.y) + 1)
        lower, upper = self.base.log_tails(at), self.base.log_tails(at.given(y=end))
        return by_censoring(at, self.base.log_density(at), lower[0], lower[1], log_between(lower, upper))

    def likelihood_kernel(self, data: tuple[str, ...]) -> Kernel:
        if self.on_the_right:
            return _RightCensored(base=self.base).likelihood_kernel(data)
        return super().likelihood_kernel(data)

    def ordering(self, at: At) -> Real | None:
        return self.base.ordering(at)

    def mean(self, at: At) -> Real:
        return self.base.mean(at)

    def variance(self, at: At) -> Real:
        return self.base.variance(at)

    def cdf(self, at: At) -> Real:
        return self.base.cdf(at)

    def cdf_range(self, at: At) -> tuple[Real, Real]:
        (lower, top), upper = self.base.cdf_range(at), self.cdf(at.given(y=at.data["upper"]))
        return by_censoring(at, lower, 0.0, lower, lower), by_censoring(at, top, top, 1.0, upper)

    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        return self.base.simulate(at, rng)

    @property
    def latents(self) -> tuple[Latent, ...]:
        if hasattr(self.base, "location_scale"):
            return (TrueValue(self.base),)
        return (HiddenValue(self.base, self.base.base if isinstance(self.base, Truncated) else self.base),)

    def tensor_draw(self, at: At) -> Any:
        return self.base.tensor_draw(at)

    def bind(self, response: Response) -> Family:
        return replace(self, base=self.base.bind(response))

    def fitted_to(self, response: Response, weights: Floats) -> tuple[Family, dict[str, Floats]]:
        """Once it is adapted, the base may read a tied time as an interval."""
        family = replace(self, base=self.base.adapted(self.observe(response), weights))
        data = family.observe(response)
        return replace(family, on_the_right=bool(np.isin(data["censoring"], (EXACT, RIGHT)).all())), data

    def encode(self, response: Response, values: Floats) -> Floats:
        return (
            self.base.encode(response, values)
            if self.support == self.base.support
            else super().encode(response, values)
        )

    def events(self, name: str, data: Mapping[str, Floats], weights: Floats) -> float:
        return min(super().events(name, data, weights), self.base.events(name, data, weights))

    def restated(self, response: Response) -> Response:
        """An interval from the bottom of the support, such as (0, t], says only that the value is at most t."""
        response = self.base.restated(response)
        if response.values is None:
            return response
        how, upper = response.columns["censoring"], response.columns["upper"]
        from_bottom = (how == INTERVAL) & (response.values == self.support.low)
        columns = {**response.columns, "censoring": np.where(from_bottom, LEFT, how)}
        return replace(response, values=np.where(from_bottom, upper, response.values), columns=columns)

    def sample(self, data: Mapping[str, Floats], weights: Floats) -> Sample:
        bounded = np.isin(data["censoring"], (EXACT, INTERVAL))
        sample = super().sample(data, weights)
        return replace(sample, exact=sample.exact * max(float(weights @ bounded), 1.0) / weights.sum())

    def escapes(self, data: Mapping[str, Floats]) -> Mapping[str, Floats]:
        how, longer = data["censoring"], -1.0 if self.parameters[0].ratio == HAZARD_RATIO else 1.0
        return {} if self.constraints else {"mu": longer * (how == RIGHT) - longer * (how == LEFT)}


class AllEvents(Censored):
    """For a response with no censoring of its own, whose times the base reads as intervals."""

    def observe(self, response: Response) -> dict[str, Floats]:
        if response.values is not None:
            exact = {"upper": response.values, "censoring": np.full(len(response.values), float(EXACT))}
            response = replace(response, columns=exact | dict(response.columns))
        return super().observe(response)


class _RightCensored(Censored):
    """The same density on rows that are exact or right-censored, for a fraction of the work."""

    def log_density(self, at: At) -> Real:
        exact = ops.equal(at.data["censoring"], EXACT)
        return ops.where(exact, self.base.log_density(at), self.base.log_tails(at)[1])
