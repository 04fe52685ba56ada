"""Blocks with a learned scale: their hyperparameters, and the coefficients that those govern."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Floats, Real
from pmglm.families.laws import FreeLaw, Parents, add_free
from pmglm.graph.coefficients import partly_centred
from pmglm.graph.guesses import inside
from pmglm.graph.scalars import Numbers, Range, add_scalar, add_users_scalar, dim_of, is_users
from pmglm.links import LOGIT, intersect
from pmglm.spec import Anchored, Block, Grouped, Hyper, Variable
from pmglm.spec.blocks import Triangle

_STEP = 0.5


@dataclass(frozen=True, eq=False)
class _Effects(FreeLaw):
    """Normal(mu, sigma) on each level."""

    information: Real

    title = "Normal"

    def draw(self, parents: Parents) -> Real:
        return pm.Normal.dist(parents["mu"], parents["sigma"], size=self.information.shape)

    def log_density(self, value: Real, parents: Parents) -> Real:
        return pm.logp(pm.Normal.dist(parents["mu"], parents["sigma"]), value)

    def origin(self, parents: Parents) -> Real:
        return pt.zeros_like(self.information)

    def _frame(self, parents: Parents) -> tuple[Real, Real]:
        scale = partly_centred(parents["sigma"], self.information)
        return parents["mu"] * (scale / parents["sigma"]) ** 2, scale

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        centre, scale = self._frame(parents)
        return centre + scale * v, pt.log(scale)

    def to_free(self, value: Real, parents: Parents) -> Real:
        centre, scale = self._frame(parents)
        return (value - centre) / scale


def _add_hyper(hyper: Hyper, variable: Variable, numbers: Numbers, **parents: Real) -> Real:
    domain = hyper.link.values
    if is_users(hyper.prior):
        return add_users_scalar(variable, hyper.prior, domain)
    bounds = intersect(hyper.prior.support, domain)
    centre = Range.of(bounds).to_line(inside(hyper.start, bounds, hyper.start))
    shape = len(variable.labels) if variable.dim else ()
    return add_scalar(variable, hyper.prior, domain, np.full(shape, centre), _STEP, numbers, **parents)


def add_hypers(block: Block, numbers: Numbers) -> Triangle:
    """Add the hyperparameters, and return the block's factor.

    A correlation stands in for its partial correlation, of which it is an affine function once the earlier
    ones are known. So the free variables are those that a fit reports.
    """
    data = {name: numbers(column) for name, column in block.data.items()}
    direct = [hyper for hyper in block.hypers if hyper.link != LOGIT]
    values = [_add_hyper(hyper, hyper.variable, numbers) for hyper in direct]
    partials = block.hypers[len(direct) :]
    for k, (hyper, variable) in enumerate(zip(partials, block.derived, strict=False)):
        later = [0.5] * (len(partials) - k - 1)
        low, high = (pt.as_tensor(Grouped.derive([*values, x, *later], data)[k], dtype="float64") for x in (0.0, 1.0))
        correlation = _add_hyper(hyper, variable, numbers, shift=low, stretch=high - low)
        values.append((correlation - low) / (high - low))
    if not isinstance(block, Anchored):
        return block.factor(values, data)
    reported = list(zip(block.derived, block.derive(values, data), strict=True))[len(partials) :]
    return block.factor_of([pm.Deterministic(variable.name, value) for variable, value in reported])


def add_effects(block: Block, factor: Triangle, information: list[Floats], numbers: Numbers) -> list[Real]:
    """Add the block's variables, each given those before it. `information` is the guess for each."""
    effects: list[Real] = []
    normals: list[Real] = []
    for variable, row, known in zip(block.variables, factor, information, strict=True):
        mu = sum((entry * u for entry, u in zip(row, normals, strict=False)), pt.as_tensor(np.float64(0)))
        parents = {"mu": mu, "sigma": row[-1]}
        effects.append(add_free(variable.name, _Effects(numbers(known)), parents, dim_of(variable)))
        normals.append((effects[-1] - mu) / row[-1])
    return effects
