"""A PyMC random variable that draws by PyMC's generators and has the family's own density.

PyMC's densities for mixtures, truncations and the like round a probability before they take its log, so
that far out they are -inf, NaN or even +inf.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.design import responses
from pmglm.families.at import At
from pmglm.families.laws import Law, Parents, predictors, rebuilt, variable


@dataclass(frozen=True, eq=False)
class _Own(Law):
    title: str
    draw_at: Callable[[At], Real]
    log_density_at: Callable[[At], Real]
    ends: tuple[float, float]
    at: At

    def _at(self, parents: Parents) -> At:
        return At(rebuilt(self.at, parents).parameters, {k: parents[k] for k in self.at.data if k != "y"})

    def draw(self, parents: Parents) -> Real:
        return self.draw_at(self._at(parents))

    def log_density(self, value: Real, parents: Parents) -> Real:
        y, (low, high) = value.astype(float), self.ends
        inside = (low <= y) & (y <= high)
        for ceiling in responses.ceilings(parents):
            inside &= y <= ceiling
        return pt.where(inside, self.log_density_at(self._at(parents).given(y=y)), -math.inf)


def own_density(
    title: str, draw: Callable[[At], Real], log_density: Callable[[At], Real], ends: tuple[float, float], at: At
) -> Real:
    """The unnamed variable, which has no mass outside the `ends`, or above a row's own ceiling."""
    parents = predictors(at) | {name: column for name, column in at.data.items() if name != "y"}
    return variable(
        _Own(title, draw, log_density, ends, at), {name: pt.as_tensor(parent) for name, parent in parents.items()}
    )


@dataclass(frozen=True, eq=False)
class _OwnCounts(Law):
    family: Any
    at: At

    @property
    def title(self) -> str:  # type: ignore[override]
        return type(self.family).__name__

    def _at(self, parents: Parents) -> At:
        return At(rebuilt(self.at, parents).parameters, {"total": parents["total"]})

    def draw(self, parents: Parents) -> Real:
        return self.family.tensor_draw(self._at(parents))

    def log_density(self, value: Real, parents: Parents) -> Real:
        possible = pt.eq(value.sum(axis=-1), parents["total"]) & (value >= 0).all(axis=-1)
        at = self._at(parents).given(**self.family.as_data(value.astype(float)))
        return pt.where(possible, self.family.log_density(at), -math.inf)


def own_vector_density(family: Any, at: At) -> Real:
    """The same for counts of several categories, which have no mass unless they add up to the row's total."""
    parents = predictors(at) | {"total": at.data["total"]}
    return variable(_OwnCounts(family, at), {name: pt.as_tensor(x) for name, x in parents.items()}, ndim_supp=1)
