"""Student's t: the normal distribution, made robust to outliers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Real
from pmglm.families import variates
from pmglm.families.at import At
from pmglm.families.base import REALS, Dispersion, MeanFamily, Parameter
from pmglm.families.defaults import Default, Sample
from pmglm.families.gaussian import Gaussian, location_and_scale, standardised
from pmglm.families.latents import Latent, StudentWeight
from pmglm.links import POSITIVE
from pmglm.priors import Prior
from pmglm.priors.common import student_t


class StudentT(MeanFamily):
    """y ~ StudentT(nu, mu, sigma), centred on mu, with variance sigma^2 nu / (nu - 2) when nu > 2."""

    name = "student_t"
    links = Gaussian.links
    support = REALS
    statement = "StudentT(nu, mu, sigma)"
    dispersion = Dispersion("sigma", -2)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *Gaussian(self.link).parameters, Parameter.other("nu", POSITIVE)

    def log_density(self, at: At) -> Real:
        return student_t(standardised(at), at["nu"].value, 0.0, 1.0) - at["sigma"].log

    def variance(self, at: At) -> Real:
        nu = at["nu"].value
        return np.where(nu > 2, at["sigma"].value ** 2 * nu / (nu - 2), np.inf)

    def cdf(self, at: At) -> Real:
        return special.stdtr(at["nu"].value, standardised(at))

    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        weight = variates.positive(StudentWeight().draw(at.unobserved(), rng))
        return at["mu"].value + at["sigma"].value * rng.standard_normal(at.shape) / np.sqrt(weight)

    @property
    def latents(self) -> tuple[Latent, ...]:
        return (StudentWeight(),)

    def distribution(self, at: At) -> Any:
        import pymc as pm

        return pm.StudentT.dist(at["nu"].value, mu=at["mu"].value, sigma=at["sigma"].value)

    def defaults(self, sample: Sample) -> Mapping[str, Default]:
        nu = Default(math.log(10), 0.4, Prior("Gamma", alpha=2, beta=0.1))
        return {**location_and_scale(self.parameters[0], sample), "nu": nu}

    @property
    def limits(self) -> Mapping[str, str]:
        return {"nu": "gaussian"}
