"""A PyMC random variable that draws by PyMC's generators and has the family's own density.

PyMC's densities for mixtures, truncations and the like round a probability before they take its log, so
that far out they are -inf, NaN or even +inf.
"""

import math
from dataclasses import dataclass

import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.families.explicit.laws import Law, Parents, predictors, rebuilt, variable


@dataclass(frozen=True, eq=False)
class _Own(Law):
    family: Family
    at: At

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.family.name.title().replace("_", "")

    def _at(self, parents: Parents) -> At:
        return At(rebuilt(self.at, parents).parameters, {k: parents[k] for k in self.at.data if k != "y"})

    def draw(self, parents: Parents) -> Real:
        return self.family.tensor_draw(self._at(parents))

    def log_density(self, value: Real, parents: Parents) -> Real:
        y, support = value.astype(float), self.family.support
        inside = (support.low <= y) & (y <= parents.get("trials", support.high))
        return pt.where(inside, self.family.log_density(self._at(parents).given(y=y)), -math.inf)


def own_density(family: Family, at: At) -> Real:
    """The unnamed variable."""
    parents = predictors(at) | {name: column for name, column in at.data.items() if name != "y"}
    return variable(_Own(family, at), {name: pt.as_tensor(parent) for name, parent in parents.items()})
