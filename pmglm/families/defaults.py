"""What a family tells the default priors about the scale of its response."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.links import IDENTITY, Link
from pmglm.priors import Prior

ODDS_REACH = 10.0
"""The `reach` of a probability's predictor. Effects there can be huge, and the larger they are, the less a row
says of them, so the prior has to leave more room than it does for a mean."""


@dataclass(frozen=True)
class Default:
    """The scale of one parameter.

    With a formula, the intercept at the predictors' means is centred on `centre`, less the offset, and the
    priors' widths are in `unit`s. Without one, the parameter has `prior`, on its own scale.
    """

    centre: float  # a typical eta
    unit: float = 1.0  # a substantial change in eta
    prior: Prior | None = None
    reach: float = 2.5  # in units, the largest effects that an ample table must be free to show
    doubt: float = 0.0  # the sd of `centre` itself, if it rests on another parameter; it widens an intercept's prior


@dataclass(frozen=True, eq=False)
class Sample:
    """The response, weighted so that grouped and ungrouped rows give the same figures."""

    y: Floats  # per trial, where there are trials
    weights: Floats  # frequency weights times trials
    offset: Floats | float = 0.0
    known: Mapping[str, float] = field(default_factory=dict)  # typical values of what sets the noise, if it is given
    exact: float = 1.0  # the share of the rows that are not censored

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
        return replace(self, weights=weights) if weights.any() else self

    def spread(self, link: Link) -> float:
        """The sd of y, less any offset that is on y's own scale. Censored rows pile up, and add little to it."""
        return (self.sd(self.y - self.offset if link == IDENTITY else self.y) or self.sd(self.y)) / self.exact**0.5

    def location(self, link: Link, mean: float, noise: float = 0.0) -> Default:
        """The default for a mean near `mean`. Rows may agree by chance, so any known `noise` is their least sd."""
        return Default(float(link.forward(mean)), link.unit(mean, max(self.spread(link), noise) or abs(mean)))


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
