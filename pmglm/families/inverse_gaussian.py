"""The inverse Gaussian, or Wald, distribution."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.families.at import At
from pmglm.families.base import POSITIVES, MeanFamily, Parameter
from pmglm.families.defaults import Default, Sample, precision
from pmglm.links import LINKS, POSITIVE, POSITIVE_LINKS
from pmglm.numerics import ops


class InverseGaussian(MeanFamily):
    """y ~ InverseGaussian(mu, lam), with mean mu and variance mu^3 / lam."""

    name = "inverse_gaussian"
    links = POSITIVE_LINKS
    support = POSITIVES
    statement = "InverseGaussian(mu, lam)"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter.mean(POSITIVE, self.link, "mean ratio"), Parameter.other("lam", POSITIVE)

    def log_density(self, at: At) -> Real:
        misfit = (at.y / at["mu"].value - 1) ** 2 * (1 / at.y)
        return 0.5 * (at["lam"].log - at["lam"].value * misfit) - 1.5 * ops.log(at.y) - ops.LOG_ROOT_2PI

    def variance(self, at: At) -> Real:
        return at["mu"].value ** 3 / at["lam"].value

    def cdf(self, at: At) -> Real:
        mu, lam = at["mu"].value, at["lam"].value
        root = np.sqrt(lam / at.y)
        return ops.ndtr(root * (at.y / mu - 1)) + np.exp(2 * lam / mu + ops.log_ndtr(-root * (at.y / mu + 1)))

    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        return rng.wald(at["mu"].value, at["lam"].value, at.shape)

    def distribution(self, at: At) -> Any:
        import pymc as pm

        return pm.Wald.dist(mu=at["mu"].value, lam=at["lam"].value)

    def defaults(self, sample: Sample) -> Mapping[str, Default]:
        mean = sample.mean(sample.y)
        return {"mu": sample.location(LINKS[self.link], mean), "lam": precision(mean)}

    def dispersion(self, at: At) -> Real:
        return 1 / at["lam"].value
