"""Counts that cannot be 0."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.families import variates
from pmglm.families.at import At
from pmglm.families.base import COUNTS, Support
from pmglm.families.gamma_poisson import GammaPoisson
from pmglm.families.latents import Latent, Selected
from pmglm.families.poisson import Poisson
from pmglm.families.wrapper import Wrapper
from pmglm.numerics import ops


class ZeroTruncated(Wrapper):
    """The base family given y > 0. `mu` is the mean before truncation; E[y] is mu / Pr(y > 0)."""

    prefix = "zero_truncated_"
    wraps = ("poisson", "negative_binomial")

    @property
    def support(self) -> Support:  # type: ignore[override]
        return replace(
            COUNTS, words="whole numbers from 1 up", low=1, hint="With zeros, use a hurdle family."
        )

    @property
    def statement(self) -> str:  # type: ignore[override]
        return f"{self.base.statement}, given that it is above 0"

    def _kept(self, at: At) -> Real:
        return -ops.expm1(self.base.log_zero(at))

    def log_density(self, at: At) -> Real:
        return self.base.log_density(at) - ops.log(self._kept(at))

    def mean(self, at: At) -> Real:
        return self.base.mean(at) / self._kept(at)

    def variance(self, at: At) -> Real:
        """Where nearly every y is 1, it is the probability of a 2."""
        _, a, b = self.base.recurrence(at)
        found = self.mean(at) * (
            self.base.variance(at) / self.base.mean(at) + self.base.mean(at) - self.mean(at)
        )
        return ops.where(a + b < 1e-7, (a + b) / 2, found)

    def cdf(self, at: At) -> Real:
        return np.where(at.y > 0, 1 - self.base.survival(at) / self._kept(at), 0.0)

    def recurrence(self, at: At) -> tuple[Real, Real, Real]:
        """See `variates.counts`."""
        log_zero, a, b = self.base.recurrence(at)
        return log_zero + ops.log(a / self._kept(at)), a, b

    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        return variates.counts(self, at, rng, self._simulate_large)

    def _simulate_large(self, at: At, rng: np.random.Generator) -> Floats:
        """Zeros are drawn again while that pays; where they are nearly certain, the CDF is inverted."""
        y = self.base.simulate_large(at, rng)
        pending, rest = np.flatnonzero(y == 0), at.select(y == 0)
        for _ in range(6):
            y.flat[pending] = again = self.base.simulate_large(rest, rng)
            pending, rest = pending[again == 0], rest.select(again == 0)
        y.flat[pending] = self._invert(rest, rng.random(len(pending)))
        return y

    def _invert(self, at: At, u: Floats) -> Floats:
        low, high = np.zeros(len(u)), np.full(len(u), np.inf)
        while (unsettled := (high - low > 1) & (low < 2.0**50)).any():
            trial = np.where(np.isinf(high), 2 * low + 1, np.floor((low + high) / 2))[unsettled]
            short = self.cdf(at.select(unsettled).given(y=trial)) < u[unsettled]
            low[unsettled] = np.where(short, trial, low[unsettled])
            high[unsettled] = np.where(short, high[unsettled], trial)
        return low + 1

    @property
    def latents(self) -> tuple[Latent, ...]:
        return (Selected(self),) if self.base.latents else ()

    def distribution(self, at: At) -> Any:
        import pymc as pm

        return pm.Truncated.dist(self.base.distribution(at), lower=1)

    def escapes(self, data: Mapping[str, Floats]) -> Mapping[str, Floats]:
        return self.base.escapes({**data, "y": data["y"] - 1})


class ZeroTruncatedPoisson(ZeroTruncated):
    """The Poisson, given y > 0."""

    base_type = Poisson


class ZeroTruncatedNegativeBinomial(ZeroTruncated):
    """The negative binomial, given y > 0."""

    base_type = GammaPoisson
