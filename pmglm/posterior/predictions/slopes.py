"""The derivative of E[y] by one column, on each row and under each draw.

By the chain rule it is the sum, over the family's parameters, of dE[y]/d eta times d eta/dx. Where groups are
averaged over, a group slope makes d eta/dx vary among them too, jointly normal with the etas. The sum is linear in
it, so only its loadings on the etas' own normals count.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Real
from pmglm.compiler.derivatives import gradient
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.families.kernels import evaluate
from pmglm.numerics.expression import lift
from pmglm.posterior.population import among_groups, factorised, integrate, shifted
from pmglm.posterior.scenario import Scenario, Slab, with_groups


@dataclass(frozen=True)
class _ChainRule:
    """What is traced and compiled. The derivatives of the predictors come as data columns."""

    family: Family
    parameter: str | None  # in place of E[y]
    steps: tuple[float, ...] = field(compare=False)  # in each eta, for differences

    def slopes(self, at: At) -> list[Real]:
        names = [name for name in at.parameters if f"slope {name}" in at.data]
        rates = [at.data[f"slope {name}"] for name in names]
        if not (self.parameter or self.family.traced_mean):
            return [sum(self._by_differences(at, name) * rate for name, rate in zip(names, rates, strict=True))]
        if self.parameter:
            means = [at[self.parameter].value]
        else:
            means = self.family.probabilities(at) if self.family.categories else [self.family.mean(at)]
        partials = (gradient(lift(mean), [at[name].eta for name in names]) for mean in means)
        return [sum(partial * rate for partial, rate in zip(row, rates, strict=True)) for row in partials]

    def _by_differences(self, at: At, name: str) -> Floats:
        """dE[y]/d eta on arrays, for a mean that cannot be traced."""
        step = self.steps[list(at.parameters).index(name)]
        up, down = (self.family.mean(shifted(at, {name: np.array(by)})) for by in (step, -step))
        return (up - down) / (2 * step) + np.zeros(at.shape)

    def on_arrays(self, at: At) -> list[Floats]:
        return evaluate(self, "slopes", at) if self.parameter or self.family.traced_mean else self.slopes(at)


@dataclass(frozen=True, eq=False)
class Slopes:
    """A scenario, beside the same with its matrices replaced by their derivatives."""

    scenario: Scenario
    derivatives: Scenario
    parameter: str | None

    def __call__(self, slab: Slab) -> list[Floats]:
        """The derivative of E[y], of each category's probability or of the parameter, as rows x draws."""
        posterior, positions, data, etas, slopes = slab.posterior, slab.positions, {}, {}, {}
        for part in posterior.spec.parts:
            if (key := part.formula) is None:
                continue
            x, dx = (each.predictors[key].take(positions) for each in (self.scenario, self.derivatives))
            data[f"slope {part.name}"] = posterior.eta(part, dx)
            if (part.name, part.name) in slab.covariance:
                etas[part.name] = part, x
                if any(rows.x.any() for rows in dx.lookups):
                    slopes[f"slope {part.name}"] = part, dx
        spreads = slab.spreads
        if slopes:
            together = factorised(among_groups(posterior, etas | slopes))
            spreads = {first: column for first, column in together.items() if first in etas}
        steps = tuple(1e-4 * part.default.unit for part in posterior.spec.parts)
        rule = _ChainRule(posterior.spec.family, self.parameter, steps)
        return integrate(rule.on_arrays, slab.at.given(**data), spreads)

    @classmethod
    def of(cls, scenario: Scenario, frame: pd.DataFrame, name: str, parameter: str | None = None) -> "Slopes":
        """For the scenario that was made from this table."""
        spec = scenario.posterior.spec
        predictors = spec.design.schema.slopes(with_groups(spec, frame, scenario.groups), scenario.rows, name)
        return cls(scenario, replace(scenario, rows=replace(scenario.rows, predictors=predictors)), parameter)
