"""Where an ordinal model's scale is 1. Every other coefficient is in units of the scale at that place."""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats
from pmglm.formula.distribution import Distribution
from pmglm.formula.scope import Scope

_FAR = 5.0  # sds, from a column's mean to 0


@dataclass(frozen=True)
class Scale:
    """It is 1 where its columns are 0, as in R's `clm`, unless that would change the fit. It is then 1 at their means.

    The origin of a numeric column changes the fit if it is out of reach of the rows, as the year 0 is, or if
    it sets the units of the prior of a group's sd or of another term's size.
    """

    name: str
    of_plain_terms: bool  # the formula that it scales has no term with a prior of its own

    def from_origin(self, x: Floats, scope: Scope) -> Floats:
        """Its columns, measured from where it is 1."""
        own = (Distribution(column, scope.weights, moments_only=True) for column in x.T)
        seen = [scope.distribution(f"moments of column {j} of {self.name}", each) for j, each in enumerate(own)]
        origin = scope.learn(f"origin of {self.name}", lambda: self._origin(x, scope.weights, seen))
        if not any(origin):
            return x
        scope.references[self.name] = "1 at its predictors' means"
        return x - origin

    def _origin(self, x: Floats, weights: Floats | None, seen: list[Distribution]) -> Floats:
        x, weights = (x, np.ones(len(x))) if weights is None else (x[weights > 0], weights[weights > 0])
        numeric = [column for column in x.T if not np.isin(column, (-1, 0, 1)).all()]
        far = any(_is_far(column, weights) for column in numeric)
        moved = x.any(axis=1).all() and far if self.of_plain_terms else bool(numeric)
        return np.array([np.average(each.x, weights=each.weights) for each in seen]) * moved


def _is_far(column: Floats, weights: Floats) -> bool:
    """Its zeros do not count, since a slope within one level is 0 at the others."""
    counted = weights * (column != 0)
    mean = np.average(column, weights=counted)
    return bool(abs(mean) > _FAR * np.sqrt(np.average((column - mean) ** 2, weights=counted)))
