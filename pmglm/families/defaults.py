"""What a family tells the default priors about the scale of its response."""

import math
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats
from pmglm.links import IDENTITY, Link
from pmglm.priors import Prior


@dataclass(frozen=True)
class Default:
    """The scale of one parameter.

    With a formula, the intercept at the predictors' means is Normal(centre - offset, 2.5 unit), and a
    slope is Normal(0, 2.5 unit / sd(x)). Without one, the parameter has `prior`, on its own scale.
    """

    centre: float  # a typical eta
    unit: float = 1.0  # a substantial change in eta
    prior: Prior | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """The response, weighted so that grouped and ungrouped rows give the same figures."""

    y: Floats  # per trial, where there are trials
    weights: Floats  # frequency weights times trials
    offset: Floats | float = 0.0

    @property
    def size(self) -> float:
        return float(self.weights.sum())

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values) / self.size

    def sd(self, values: Floats) -> float:
        return math.sqrt(self.mean((values - self.mean(values)) ** 2))

    def where(self, keep: np.ndarray) -> "Sample":
        """The rows to keep, or all rows if none of those has any weight."""
        weights = self.weights * keep
        return Sample(self.y, weights, self.offset) if weights.any() else self

    def spread(self, link: Link) -> float:
        """The sd of y, less any offset that is on y's own scale."""
        return self.sd(self.y - self.offset if link == IDENTITY else self.y) or self.sd(self.y)

    def location(self, link: Link, mean: float, sd: float | None = None) -> Default:
        """The default for a mean near `mean`."""
        return Default(float(link.forward(mean)), link.unit(mean, sd or self.spread(link) or abs(mean)))


def scale(size: float) -> Default:
    """The default for a log-linked scale of about this size or less."""
    return Default(math.log(size), prior=Prior("Exponential", lam=1 / size))


def precision(size: float = 1.0) -> Default:
    """The default for a log-linked precision k, such that the relative sd, sqrt(size / k), is HalfNormal(2).

    That has its mode at no extra variation, so the data alone must ask for any.
    """
    return Default(math.log(2 * size), prior=Prior("InverseGamma", alpha=0.5, beta=size / 8))


def share() -> Default:
    """The default for the logit-linked probability of a mixture's part, which data often say little about."""
    return Default(0.0, 0.6, Prior("Beta", alpha=1, beta=1))
