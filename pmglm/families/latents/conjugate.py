"""Latent variables whose distribution given the response is of the same kind as their prior."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from pmglm.arrays import Bools, Floats, Real
from pmglm.families import variates
from pmglm.families.at import At, Linked
from pmglm.families.latents.base import Latent, Moments
from pmglm.links import LOG
from pmglm.numerics import ops


class GammaLatent(Latent):
    """A gamma multiplier, whose prior has mean 1."""

    tilting: ClassVar[Mapping[str, float]]  # the powers of c that the parameters gain if its prior's shape gains c

    @abstractmethod
    def shape_and_rate(self, at: At) -> tuple[Real, Real]: ...

    def formulas(self, at: At) -> Moments:
        shape, rate = self.shape_and_rate(at)
        return shape / rate, shape / rate / rate

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        shape, rate = self.shape_and_rate(at)
        found = variates.gamma(shape, at.shape, rng)
        found /= rate
        return found

    def quantile(self, at: At, p: float) -> Floats:
        shape, rate = self.shape_and_rate(at)
        which, shapes = pd.factorize(np.ravel(shape), use_na_sentinel=False)  # inversion is slow, and they repeat
        return np.broadcast_to(special.gammaincinv(shapes, p)[which].reshape(np.shape(shape)) / rate, at.shape)


class GammaMixing(GammaLatent):
    """e ~ Gamma(m, m) and y ~ Poisson(mu e), so that e | y ~ Gamma(m + y, m + mu)."""

    tilting: ClassVar[Mapping[str, float]] = {"mu": 1.0, "m": 1.0}
    name, title = "e", "rate multiplier"

    def shape_and_rate(self, at: At) -> tuple[Real, Real]:
        m = at["m"].value
        return (m + at.y, m + at["mu"].value) if at.observed else (m, m)

    def unless(self, informed: Bools, at: At, rng: np.random.Generator) -> At:
        """An argument under which e keeps its own distribution on the zeros that are not `informed`."""
        return at.having(mu=Linked(informed * at["mu"].value))


class LinearMixing(GammaMixing):
    """e ~ Gamma(m mu, m mu) and y ~ Poisson(mu e), so that e | y ~ Gamma(m mu + y, m mu + mu)."""

    tilting: ClassVar[Mapping[str, float]] = {"mu": 1.0}

    def shape_and_rate(self, at: At) -> tuple[Real, Real]:
        return super().shape_and_rate(with_size(at))


def with_size(at: At) -> At:
    """The argument of the negative binomial whose variance, mu + mu^2 / (m mu), is mu + mu / m."""
    return at.having(m=Linked(at["m"].log + at["mu"].log, LOG))


class StudentWeight(GammaLatent):
    """w ~ Gamma(nu / 2, nu / 2) and y ~ Normal(mu, sigma / sqrt(w)). A small weight marks an outlier."""

    tilting: ClassVar[Mapping[str, float]] = {"nu": 1.0, "sigma": -0.5}
    name, title = "w", "weight"

    def scale(self, at: At) -> Real:
        """The sd of y at a weight of 1."""
        return at["sigma"].value

    def shape_and_rate(self, at: At) -> tuple[Real, Real]:
        half = at["nu"].value / 2
        if not at.observed:
            return half, half
        return half + 0.5, half + ((at.y - at["mu"].value) / self.scale(at)) ** 2 / 2


def beta_shapes(at: At) -> tuple[Real, Real]:
    """The beta distribution's own parameters, mu phi and (1 - mu) phi."""
    return ops.exp(at["mu"].log + at["phi"].log), ops.exp(at["mu"].log1m + at["phi"].log)


class RowProbability(Latent):
    """p ~ Beta(a, b) and y ~ Binomial(n, p), so that p | y ~ Beta(a + y, b + n - y)."""

    name, title = "p", "row's own probability"

    def _shapes(self, at: At) -> tuple[Real, Real]:
        a, b = beta_shapes(at)
        return (a + at.y, b + (at.data["trials"] - at.y)) if at.observed else (a, b)

    def formulas(self, at: At) -> Moments:
        a, b = self._shapes(at)
        return a / (a + b), a / (a + b) * b / (a + b) / (a + b + 1)

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        return variates.beta(*self._shapes(at), at.shape, rng)

    def quantile(self, at: At, p: float) -> Floats:
        return np.broadcast_to(special.betaincinv(*self._shapes(at), p), at.shape)
