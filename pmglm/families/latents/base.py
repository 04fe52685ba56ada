"""What every latent variable declares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.families.at import At
from pmglm.families.kernels import evaluate

type Moments = tuple[Real, Real]
"""A mean and a variance."""


@dataclass(frozen=True)
class Latent(ABC):
    """An unobserved value on each row, given the parameters.

    Every method is conditional on the response where `at` has "y", and otherwise speaks of the latent's own
    distribution. A family's latents, each drawn from a generator in the same state, are one joint draw.
    """

    name: ClassVar[str]
    title: ClassVar[str]  # what it is, for an axis

    @abstractmethod
    def formulas(self, at: At) -> Moments:
        """The mean and the variance, written in `pmglm.numerics.ops`."""

    @abstractmethod
    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        """One draw for each element of `at.shape`."""

    def quantile(self, at: At, p: float) -> Floats:
        """As an array of `at.shape`, which is NaN where there is no closed form. Tall tables are quicker with one."""
        return np.full(at.shape, np.nan)

    def moments(self, at: At) -> Moments:
        """The mean and the variance, as arrays of `at.shape`."""
        mean, variance = evaluate(self, "formulas", at)
        return mean, variance

    def mean(self, at: At) -> Floats:
        return self.moments(at)[0]

    def variance(self, at: At) -> Floats:
        return self.moments(at)[1]

    @property
    def has_mean(self) -> bool:
        return True

    def sides(self, at: At) -> Mapping[str, tuple["Latent", At]]:
        """By name, the separate distributions on a row that stands for several trials."""
        return {}


def by_inversion(from_uniform: Callable[[Floats], Floats], p: Real) -> Floats:
    """The quantile of a function of a uniform number, which may rise on some rows and fall on others."""
    one, other = from_uniform(np.asarray(p)), from_uniform(np.asarray(1 - p))
    return np.where(p < 0.5, np.minimum(one, other), np.maximum(one, other))


def mixed(share: Real, first: Moments, second: Moments) -> Moments:
    """The moments of a mixture that takes the first part with this probability."""
    gap = first[0] - second[0]
    mean = share * first[0] + (1 - share) * second[0]
    return mean, share * first[1] + (1 - share) * (second[1] + share * gap * gap)
