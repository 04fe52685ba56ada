"""Responses of which, on some rows, only a range is known."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.layouts import Response
from pmglm.design.responses.censoring import EXACT, INTERVAL, LEFT, RIGHT, Censoring
from pmglm.families.at import At
from pmglm.families.base import Dispersion
from pmglm.families.defaults import Sample
from pmglm.families.latents import Latent, TrueValue
from pmglm.families.wrapper import Wrapper
from pmglm.links import log_between
from pmglm.numerics import ops


def by_censoring(at: At, exact: Real, left: Real, right: Real, interval: Real) -> Real:
    """On each row, the argument that its censoring calls for."""
    how = at.data["censoring"]
    censored = ops.where(ops.equal(how, LEFT), left, ops.where(ops.equal(how, RIGHT), right, interval))
    return ops.where(ops.equal(how, EXACT), exact, censored)


class Censored(Wrapper):
    """The base family, where a censored row counts as the probability of its range.

    A response written as `censored(y, status)` or `Surv(time, event)` asks for it. The mean, the variance
    and simulations are those of the true value, which censoring does not change.
    """

    prefix = "censored_"
    answers = Censoring
    wraps = ("gaussian", "lognormal", "weibull", "exponential")

    @property
    def statement(self) -> str:  # type: ignore[override]
        return f"{self.base.statement}, censored on some rows"

    @property
    def advice(self) -> Mapping[str, str]:  # type: ignore[override]
        """The base's, where it names a family that can be censored too."""
        named = {
            fault: [name for name in text.split(" or ") if name in self.wraps]
            for fault, text in self.base.advice.items()
        }
        return {fault: " or ".join(names) for fault, names in named.items() if names}

    @property
    def dispersion(self) -> Dispersion | None:  # type: ignore[override]
        return self.base.dispersion

    @property
    def log_concave(self) -> bool:
        """The probability of a range of a log-concave noise is log-concave in its location."""
        return self.base.log_concave

    def log_density(self, at: At) -> Real:
        # Rows of other kinds get a stand-in interval, since a branch that is not taken must still be finite.
        end = ops.where(ops.equal(at.data["censoring"], INTERVAL), at.data["upper"], at.y + abs(at.y) + 1)
        lower, upper = self.base.log_tails(at), self.base.log_tails(at.given(y=end))
        return by_censoring(at, self.base.log_density(at), lower[0], lower[1], log_between(lower, upper))

    def mean(self, at: At) -> Real:
        return self.base.mean(at)

    def variance(self, at: At) -> Real:
        return self.base.variance(at)

    def cdf(self, at: At) -> Real:
        return self.base.cdf(at)

    def cdf_range(self, at: At) -> tuple[Real, Real]:
        lower, upper = self.cdf(at), self.cdf(at.given(y=at.data["upper"]))
        return by_censoring(at, lower, 0.0, lower, lower), by_censoring(at, lower, lower, 1.0, upper)

    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        return self.base.simulate(at, rng)

    @property
    def latents(self) -> tuple[Latent, ...]:
        return (TrueValue(self.base),)

    def tensor_draw(self, at: At) -> Any:
        return self.base.tensor_draw(at)

    def restated(self, response: Response) -> Response:
        """An interval from the bottom of the support, such as (0, t], says only that the value is at most t."""
        if response.values is None:
            return response
        how, upper = response.columns["censoring"], response.columns["upper"]
        from_bottom = (how == INTERVAL) & (response.values == self.support.low)
        columns = {**response.columns, "censoring": np.where(from_bottom, LEFT, how)}
        return replace(response, values=np.where(from_bottom, upper, response.values), columns=columns)

    def sample(self, data: Mapping[str, Floats], weights: Floats) -> Sample:
        bounded = np.isin(data["censoring"], (EXACT, INTERVAL))
        return replace(super().sample(data, weights), exact=max(float(weights @ bounded), 1.0) / weights.sum())

    def escapes(self, data: Mapping[str, Floats]) -> Mapping[str, Floats]:
        how = data["censoring"]
        return {} if self.constraints else {"mu": 1.0 * (how == RIGHT) - (how == LEFT)}
