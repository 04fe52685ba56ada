"""The true values of uncertain predictors, and their measurements. `geometry/deviations.py` has the coordinates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Floats, Real
from pmglm.families.laws import FreeLaw, Parents, add_free
from pmglm.geometry.deviations import (
    Deviations,
    change,
    free_and_precisions,
    given_response,
    model_factors,
    slopes_of,
)
from pmglm.geometry.row_shapes import Shape, shape_of
from pmglm.graph.guesses import Guess
from pmglm.graph.scalars import constant, dim_of
from pmglm.spec import Part, Spec
from pmglm.terms import safe


@dataclass(frozen=True, eq=False)
class _Standardised(FreeLaw):
    """Normal(mu, sigma), sampled as centre + scale * v."""

    title = "Normal"
    unprinted = ("centre", "scale")

    def draw(self, parents: Parents) -> Real:
        return pm.Normal.dist(parents["mu"], parents["sigma"])

    def log_density(self, value: Real, parents: Parents) -> Real:
        return pm.logp(self.draw(parents), value)

    def origin(self, parents: Parents) -> Real:
        return pt.zeros_like(parents["mu"])

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        return parents["centre"] + parents["scale"] * v, pt.log(parents["scale"])

    def to_free(self, value: Real, parents: Parents) -> Real:
        return (value - parents["centre"]) / parents["scale"]

    def non_centring(self, v: Real, parents: Parents) -> Real:
        return pt.log(parents["scale"])


def add_true_values(
    spec: Spec, etas: Mapping[str, Real], coefficient: Callable[[Part, int], Real], guesses: Mapping[str, Guess]
) -> dict[str, Real]:
    """From every part's predictor with the readings in it, to those of the family's parts with the true values."""
    values, errors = spec.readings.values.T, spec.readings.errors.T
    normal = _roughly(spec, etas, coefficient, {name: guess.eta for name, guess in guesses.items()})
    deviations: list[Real] = []
    for each, value, error in zip(spec.uncertain, values, errors, strict=True):
        mu = etas[each.name] + change(slopes_of(spec, each.mean, coefficient), deviations)
        sigma, true, rows = pm.modelcontext(None)[each.sd.variable.name], constant(value), each.rows
        if len(rows):
            centre, scale = normal.next(deviations)
            parents = {"mu": mu[rows], "sigma": sigma, "centre": (true + centre)[rows], "scale": scale[rows]}
            true = true[rows].set(add_free(each.variable.name, _Standardised(), parents, dim_of(each.variable)))
        seen = np.flatnonzero(np.isfinite(error))
        around, sd = (true[seen], error[seen]) if error[seen].any() else (mu[seen], sigma)
        pm.Normal(safe(f"{each.name}_measured"), around, sd, observed=value[seen])
        deviations.append(true - constant(value))
    return {
        part.name: etas[part.name] + change(slopes, deviations) if slopes else etas[part.name]
        for part in spec.parts
        for slopes in [slopes_of(spec, part, coefficient)]
    }


def _roughly(
    spec: Spec, etas: Mapping[str, Real], coefficient: Callable[[Part, int], Real], near: Mapping[str, Floats]
) -> Deviations:
    """The deviations' distribution given the parameters, from the likelihood's shape `near` some predictors."""
    rows = []
    for part in (part for part in spec.parts if spec.uncertain_columns(part)):
        found = shape_of(spec, part, near)
        shape = Shape(*map(constant, found))
        if part.parameter.main and (dispersion := spec.family.dispersion):
            shape = shape.sharpened(
                dispersion.power * (etas[dispersion.parameter] - constant(near[dispersion.parameter]))
            )
        rows.append((slopes_of(spec, part, coefficient), etas[part.name], shape, bool(found.rate.any())))
    models = model_factors(spec, [constant(column) for column in spec.readings.values.T], etas, coefficient)
    free, precisions = ([constant(x) for x in each] for each in free_and_precisions(spec.readings.errors.T))
    return given_response(models, rows, free, precisions)
