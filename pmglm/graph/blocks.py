"""Blocks with a learned scale: their hyperparameters, and the coefficients that those govern."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Floats, Real
from pmglm.families.laws import FreeLaw, Parents, add_free
from pmglm.geometry.centring import centre_and_scale, partly_centred
from pmglm.geometry.ranges import Range, inside
from pmglm.graph.scalars import add_scalar, add_users_scalar, constant, dim_of, given_value, is_users
from pmglm.links import intersect
from pmglm.numerics.triangles import Triangle
from pmglm.priors import Fixed
from pmglm.terms import Block, Hyper, LevelBlock, Variable
from pmglm.terms.blocks import Centring
from pmglm.terms.computed import Computed

_STEP = 0.5

type Near = Mapping[str, Floats]
"""See `Guess.near`."""

type Constants = Callable[[str], Real]
"""Gives a constant parameter of the family by its name, and adds it to the model if need be."""


class _OnTensors:
    """The engine for computed hyperparameters."""

    def each(self, function: Callable[..., Real], inputs: Sequence[Real]) -> Real:
        return function(*inputs)

    def linear(self, matrix: Floats, inputs: Sequence[Real]) -> Real:
        product = constant(matrix) @ pt.concatenate([pt.atleast_1d(x) for x in inputs])
        return product[0] if len(matrix) == 1 else product


@dataclass(frozen=True, eq=False)
class _NormalLevels(FreeLaw):
    """Normal(mu, sigma) on each level."""

    information: Real
    peak: Real  # of each level's likelihood, roughly

    title = "Normal"

    def draw(self, parents: Parents) -> Real:
        return pm.Normal.dist(parents["mu"], parents["sigma"], size=self.information.shape)

    def log_density(self, value: Real, parents: Parents) -> Real:
        return pm.logp(pm.Normal.dist(parents["mu"], parents["sigma"]), value)

    def origin(self, parents: Parents) -> Real:
        return pt.zeros_like(self.information)

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        centre, scale = self._centre_and_scale(parents)
        return centre + scale * v, pt.log(scale)

    def to_free(self, value: Real, parents: Parents) -> Real:
        centre, scale = self._centre_and_scale(parents)
        return (value - centre) / scale

    def non_centring(self, v: Real, parents: Parents) -> Real:
        return parents.get("non_centring", 0.0)

    def _centre_and_scale(self, parents: Parents) -> tuple[Real, Real]:
        return centre_and_scale(parents["mu"], parents["sigma"], self.information, self.peak)


def _add_hyper(hyper: Hyper, variable: Variable, near: Near, **parents: Real) -> Real:
    domain = hyper.domain
    assert not isinstance(hyper.prior, Computed)
    if isinstance(hyper.prior, Fixed):
        value = parents.get("shift", 0.0) + parents.get("stretch", 1.0) * given_value(hyper.prior)
        return pm.Deterministic(variable.name, value)
    if is_users(hyper.prior):
        return add_users_scalar(variable, hyper.prior, domain)
    bounds = intersect(hyper.prior.support, domain)
    start = hyper.start if variable.dim or hyper.moves_in else float(near.get(hyper.variable.name, hyper.start))
    centre = Range.of(bounds).to_line(inside(start, bounds, hyper.start))
    shape = len(variable.labels) if variable.dim else ()
    return add_scalar(variable, hyper.prior, domain, np.full(shape, centre), _STEP, **parents)


def _add_hypers(
    block: Block, data: Mapping[str, Real], near: Near, constants: Constants
) -> tuple[list[Real], list[Real]]:
    """Add the hyperparameters and the derived variables, and return both.

    Where a hyperparameter has a stand-in, as a partial correlation has its correlation, that is the free variable.
    So the free variables are those that a fit reports.
    """
    values: list[Real] = []

    def leaf(key: Any) -> Real:
        return constants(key) if isinstance(key, str) else values[block.hypers.index(key)]

    for k, hyper in enumerate(block.hypers):
        if isinstance(hyper.prior, Computed):
            value, variable = hyper.prior.value(leaf, _OnTensors()), hyper.variable
            values.append(pm.Deterministic(variable.name, value, dims=dim_of(variable)) if hyper.reported else value)
            continue
        if hyper.stand_in is None:
            unit = {"unit": hyper.moves_in.value(leaf, _OnTensors())} if hyper.moves_in else {}
            values.append(_add_hyper(hyper, hyper.variable, near, **unit))
            continue
        later, place = [other.start for other in block.hypers[k + 1 :]], block.derived.index(hyper.stand_in)
        low, high = (pt.as_tensor(block.derive([*values, x, *later], data)[place], dtype="float64") for x in (0.0, 1.0))
        values.append((_add_hyper(hyper, hyper.stand_in, near, shift=low, stretch=high - low) - low) / (high - low))
    free, model = [hyper.stand_in for hyper in block.hypers], pm.modelcontext(None)
    pairs = zip(block.derived, block.derive(values, data), strict=True)
    return values, [model[v.name] if v in free else pm.Deterministic(v.name, value) for v, value in pairs]


def add_factor(block: LevelBlock, near: Near, constants: Constants) -> Triangle:
    """Add the hyperparameters, and return the block's factor."""
    data = {name: constant(column) for name, column in block.data.items()}
    return block.factor_given(*_add_hypers(block, data, near, constants), data)


def add_block(block: Block, information: Triangle, near: Near, constants: Constants) -> list[Real]:
    """Add a block that has variables of its own, and return them. `information` is the guess for each level."""
    if isinstance(block, LevelBlock) and block.independent:
        known = [[each * (block.centring is not Centring.NONE) for each in row] for row in information]
        return _add_effects(block, add_factor(block, near, constants), known, near)
    hypers, _ = _add_hypers(block, block.data, near, constants)
    z = [pm.Normal(f"{v.name}_z", shape=size) for v, size in zip(block.variables, block.normals, strict=False)]
    pairs = zip(block.variables, block.coefficients(hypers, z), strict=True)
    return [pm.Deterministic(variable.name, value, dims=dim_of(variable)) for variable, value in pairs]


def _add_effects(block: Block, factor: Triangle, information: Triangle, near: Near) -> list[Real]:
    """Add the block's variables, each given those before it.

    The last one carries the whole block's `non_centring`, log(det L / det R) in the terms of `geometry.centring`.
    With it, the density at its highest over the effects is Laplace's approximation with them integrated out.
    """
    zeros = [0.0] * block.width
    *_, log_jacobian = partly_centred(factor, [[constant(each) for each in row] for row in information], zeros, zeros)
    effects: list[Real] = []
    normals: list[Real] = []
    for variable, row, (*_, known) in zip(block.variables, factor, information, strict=True):
        mu = sum((entry * u for entry, u in zip(row, normals, strict=False)), pt.as_tensor(np.float64(0)))
        parents = {"mu": mu, "sigma": row[-1]}
        if variable is block.variables[-1]:
            parents["non_centring"] = log_jacobian + sum(pt.log(each[-1]) for each in factor)
        law = _NormalLevels(constant(known), constant(near.get(variable.name, 0 * known)))
        effects.append(add_free(variable.name, law, parents, dim_of(variable)))
        normals.append((effects[-1] - mu) / row[-1])
    return effects
