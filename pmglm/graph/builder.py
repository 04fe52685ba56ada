"""The one builder of PyMC graphs. The marginal and the explicit graph differ only in the likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError, listing
from pmglm.families import Family
from pmglm.families.at import At
from pmglm.families.base import CATEGORY
from pmglm.families.explicit.forms import add_latents
from pmglm.families.laws import Law, Parents, predictors, rebuilt, variable
from pmglm.geometry.start import limits
from pmglm.graph.guesses import guesses
from pmglm.graph.parts import Parts
from pmglm.graph.scalars import constant
from pmglm.graph.true_values import add_true_values
from pmglm.links import REAL
from pmglm.spec import Part, Spec
from pmglm.terms import ROW


@dataclass(frozen=True, eq=False)
class Regression:
    """The tensors of one regression in a PyMC model.

    Attributes
    ----------
    predictors
        Each parameter's linear predictor, by name; `eta` is the main one.
    parameters
        Each parameter on its own scale: a value for each row, or a scalar if it has no formula.
    variables
        The model's variables, by the names that they have in a fit: `"beta"`, `"sigma"`, `"sd(1|g)"`.
    columns
        The columns of the table that are tensors, by name.
    latents
        The latent variables by name, under `latent="explicit"`; `latent` is the first.
    mean
        E[y] on each row.
    observed
        The response.
    dim
        The name of the rows' dimension.
    """

    predictors: Mapping[str, Real]
    parameters: Mapping[str, Real]
    variables: Mapping[str, Real]
    latents: Mapping[str, Real]
    observed: Real
    dim: str
    columns: Mapping[str, Real]
    _family: Family
    _at: At

    @property
    def eta(self) -> Real:
        return next(iter(self.predictors.values()))

    @property
    def mean(self) -> Real:
        return self._family.mean(self._at)

    @property
    def latent(self) -> Real:
        if not self.latents:
            name = self._family.require_latent().name
            raise PmglmError(f"{name} is integrated out of this regression. Pass latent='explicit' to have it.")
        return next(iter(self.latents.values()))

    def __repr__(self) -> str:
        names = [x.name for x in (*self.variables.values(), *self.latents.values(), self.observed)]
        return f"Regression({listing(names, most=20)})"


@dataclass(frozen=True, eq=False)
class _Weighted(Law):
    """A row's log density counts once for each unit of its weight. It simulates one response a row."""

    family: Family
    at: At
    weights: Real

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"Weighted{type(self.family).__name__}"

    def draw(self, parents: Parents) -> Real:
        return self.family.distribution(rebuilt(self.at, parents))

    def log_density(self, value: Real, parents: Parents) -> Real:
        return pt.where(self.weights > 0, self.weights * pm.logp(self.draw(parents), value), 0.0)


def add_regression(
    spec: Spec,
    explicit: bool,
    near: Mapping[str, Floats] | None = None,
    columns: Mapping[str, Real] | None = None,
) -> Regression:
    """Add the specification's variables to the current model, under its prefix if it has one.

    Every free coordinate is 0 at the starting point, which is at the values `near` if they are given.
    `columns` holds the tensor of each column that is one.
    """
    model, parts = pm.modelcontext(None), Parts(spec, guesses(spec, near), columns or {})
    dim = model.name_for(ROW)
    model.add_coord(dim, range(len(spec.rows)))
    etas = {part.name: parts.add(part) for part in spec.every_part}
    if spec.uncertain:
        etas = add_true_values(spec, etas, parts.coefficient, parts.guesses)
    data = {name: constant(column) for name, column in spec.data.items()}
    at = spec.at(etas, data)
    if spec.family.constraints and not parts.ordered:
        slacks = pt.stack(
            [pt.all((constraint.slack(at) > 0) | constant(spec.weights == 0)) for constraint in spec.family.constraints]
        )
        pm.Potential(f"{spec.observed}_constraints", pt.where(slacks.all(), 0.0, -math.inf))
    if any(map(spec.relative, spec.parts)):
        pm.Potential(f"{spec.observed}_units", parts.rescaling())
    within = spec.at({part.name: _within_constraints(part, etas[part.name]) for part in spec.parts}, data)
    latents: dict[str, Real] = {}
    if explicit:
        latents, response = add_latents(spec.family, within, spec.latent_units, spec.observed)
    elif np.any(spec.weights != 1):
        law = _Weighted(spec.family, within, constant(spec.weights))
        response = variable(law, predictors(within), ndim_supp=int(bool(spec.family.cells)))
    else:
        response = spec.family.distribution(within)
    y, dims = constant(spec.family.as_response(spec.data).astype(response.dtype)), [dim]
    if spec.family.cells:
        dims.append(model.name_for(CATEGORY))
        model.add_coord(dims[-1], spec.family.cells)
    return Regression(
        etas,
        {name: parameter.value for name, parameter in at.parameters.items()},
        {v.name: model[v.name] for v in spec.variables},
        latents,
        model.register_rv(response, spec.observed, observed=y, dims=tuple(dims)),
        dim,
        parts.tensors,
        spec.family,
        at,
    )


def _within_constraints(part: Part, eta: Real) -> Real:
    """Beyond a constraint the density is 0 anyway, but PyMC's prior draws go there and must give a response."""
    low, high = limits(part)
    return eta if part.constant or (low, high) == REAL else pt.clip(eta, low + 1e-100, high - 1e-16)


def to_pymc(spec: Spec, explicit: bool, near: Mapping[str, Floats] | None = None) -> pm.Model:
    """A model of its own, even inside another's `with` block."""
    with pm.Model(model=None) as model:
        add_regression(spec, explicit, near=near)
    return model
