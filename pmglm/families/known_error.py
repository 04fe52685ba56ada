"""Estimates whose standard errors are known, as in a meta-analysis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.layouts import Response
from pmglm.design.responses.standard_errors import StandardErrors
from pmglm.families.at import At, Linked
from pmglm.families.base import Family, Parameter
from pmglm.families.defaults import Default, Sample
from pmglm.families.latents import Latent, TrueEffect
from pmglm.families.respread import Respread, RowWeight
from pmglm.links import LOG, link_of
from pmglm.numerics import ops

_REACH = 10.0  # in units. The mean of three studies is uncertain by about one, with long tails.
_LOG_SIGMA_UNIT = 0.4


@dataclass(frozen=True)
class KnownError(Respread):
    """The base family with the scale s, the row's standard error; or with sqrt(s^2 + sigma^2), if it has a `sigma`."""

    sigma: bool = field(default=False, kw_only=True)

    answers = StandardErrors
    wraps = ("gaussian", "student_t")
    lower_limits = ("sigma",)

    @property
    def prefix(self) -> str:  # type: ignore[override]
        return "se_sigma_" if self.sigma else "se_"

    @property
    def statement(self) -> str:  # type: ignore[override]
        return self.base.statement.replace("sigma", "sqrt(se^2 + sigma^2)" if self.sigma else "se")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.base.parameters if self.sigma or parameter.name != "sigma")

    @property
    def least_squares(self) -> bool:  # type: ignore[override]
        return self.base.least_squares and not self.sigma

    @property
    def advice(self) -> Mapping[str, str]:  # type: ignore[override]
        wider = (
            {} if self.sigma else {"over-dispersed": "se(y, s, sigma=True)", "no sigma": "Write se(y, s, sigma=True)."}
        )
        return {**self.base.advice, **wider, "under-dispersed": "the standard errors again: they may be too large"}

    @property
    def limits(self) -> Mapping[str, str]:
        return {**super().limits, **({"sigma": f"se_{self.base.name}"} if self.sigma else {})}

    @property
    def latents(self) -> tuple[Latent, ...]:
        weights = [RowWeight(self) for _ in self.base.latents]
        return TrueEffect(self.sigma, *weights), *weights

    def bind(self, response: Response) -> Family:
        return replace(self, sigma=any(isinstance(one, StandardErrors) and one.sigma for one in response.declared))

    def inner(self, at: At) -> At:
        error = at.data["se"]
        log_scale = 0.5 * ops.log(error * error + ops.exp(2 * at["sigma"].log)) if self.sigma else ops.log(error)
        return at.having(sigma=Linked(log_scale, LOG))

    def precisions(self, data: Mapping[str, Floats]) -> Real:
        return data["se"] ** -2.0

    def defaults(self, sample: Sample) -> Mapping[str, Default]:
        """The unit is the root of the estimates' variance plus their mean standard error squared.

        A few estimates can agree by chance far more closely than they were measured, so their spread alone will not do.
        With a formula, log sigma has the mean, and about the sd, that its exponential prior gives it. The likelihood
        is flat once sigma is well below the standard errors, so a wider prior would put the posterior there.
        """
        spread = sample.spread(link_of(self.link)) * math.sqrt(sample.size / max(sample.size - 1, 1))
        unit = math.hypot(spread, sample.known["se"])
        found = self.base.defaults(replace(sample, known={"sigma": unit}))
        sigma = Default(math.log(unit) - np.euler_gamma, _LOG_SIGMA_UNIT, found["sigma"].prior)
        return {**found, "mu": replace(found["mu"], reach=_REACH), "sigma": sigma}

    def events(self, name: str, data: Mapping[str, Floats], weights: Floats) -> float:
        """An estimate stands for a whole study, so even a few need no prior to steady the mean."""
        return math.inf if name == "mu" else super().events(name, data, weights)
