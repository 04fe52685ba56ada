"""Variables under one prior each: constant parameters, cutpoints and the hyperparameters of blocks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.families.laws import FreeLaw, Parents, add_free
from pmglm.geometry.ranges import Range
from pmglm.graph.ordered import Tail
from pmglm.links import Interval, intersect
from pmglm.numerics import ops
from pmglm.priors import Fixed, Prior, from_pymc
from pmglm.terms import Variable

_CANDIDATES = 1000  # a prior that is cut short is simulated as the first of these that falls inside


def constant(values: object) -> Real:
    """A copy of these numbers as a tensor. PyTensor alone would narrow a Python float to float32 where it can."""
    return pt.as_tensor(np.array(values))


def prior_density(name: str, x: Real, arguments: Mapping[str, Real]) -> Real:
    """The log density of PyMC's distribution of this name."""
    return pm.logp(from_pymc.find(name).dist(**arguments), x)


@dataclass(frozen=True, eq=False)
class _Scalar(FreeLaw):
    """`shift + stretch * x`, where x follows the prior, within `bounds` and with the value above `floor`.

    Those three are optional parents, beside the prior's arguments. So is `drift`, which moves the start of
    an x that has no bounds, and `unit`, in multiples of which such an x, or one that is bounded by 0, is moved.
    A cut prior is not normalised again, as on the default route.
    """

    prior: Prior
    bounds: Range
    cut: bool
    centre: Real  # on the line, and in the variable's shape
    step: Real
    tail: Tail | None = None  # of an ordered cutpoint, whose draws must leave room for those above it

    unprinted = ("unit",)

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.prior.name

    def _arguments(self, parents: Parents) -> dict[str, Real]:
        return {key: parents[key] for key in self.prior.values}

    def _x(self, value: Real, parents: Parents) -> Real:
        return (value - parents.get("shift", 0.0)) / parents.get("stretch", 1.0)

    def _value(self, x: Real, parents: Parents) -> Real:
        return parents.get("shift", 0.0) + parents.get("stretch", 1.0) * x

    def _range(self, parents: Parents) -> Range:
        if "floor" not in parents:
            return self.bounds
        floor, low = self._x(parents["floor"], parents), self.bounds.low
        return Range(floor if low is None else pt.maximum(floor, low), self.bounds.high)

    def draw(self, parents: Parents) -> Real:
        if self.tail:
            return self._value(
                self.tail.draw(self._x(parents["floor"], parents) if "floor" in parents else None), parents
            )
        kind, arguments = from_pymc.find(self.prior.name), self._arguments(parents)
        if not self.cut:
            return self._value(kind.dist(**arguments, size=tuple(self.centre.shape)), parents)
        candidates = kind.dist(**arguments, size=_CANDIDATES)
        fits = self._range(parents).holds(candidates)
        first = self._value(candidates[fits.argmax()], parents)
        return pt.where(fits.any(), first, self.from_free(self.origin(parents), parents)[0])

    def log_density(self, value: Real, parents: Parents) -> Real:
        x = self._x(value, parents)
        found = prior_density(self.prior.name, x, self._arguments(parents))
        found = pt.where(self._range(parents).holds(x), found, -math.inf) if self.cut else found
        return found - ops.log(parents.get("stretch", 1.0))

    def origin(self, parents: Parents) -> Real:
        return pt.zeros_like(self.centre)

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        x, jacobian = self._range(parents).from_line(self.centre + parents.get("drift", 0.0) + self.step * v)
        unit = parents.get("unit", 1.0)
        return self._value(x * unit, parents), jacobian + ops.log(self.step * unit * parents.get("stretch", 1.0))

    def to_free(self, value: Real, parents: Parents) -> Real:
        t = self._range(parents).to_line(self._x(value, parents) / parents.get("unit", 1.0))
        return (t - self.centre - parents.get("drift", 0.0)) / self.step


def dim_of(variable: Variable) -> str | None:
    """Its dimension in the current model, which is given the coordinates."""
    if variable.dim is None:
        return None
    model = pm.modelcontext(None)
    model.add_coord(model.name_for(variable.dim), variable.coords)
    return model.name_for(variable.dim)


def add_scalar(
    variable: Variable,
    prior: Prior,
    domain: Interval,
    centre: Real,
    step: float,
    tail: Tail | None = None,
    **parents: Real,
) -> Real:
    """Add a variable under its prior, cut to the domain. On its `Range`'s line it is `centre + step v`."""
    bounds = intersect(prior.support, domain)
    cut = bounds != prior.support or "floor" in parents
    law = _Scalar(prior, Range.of(bounds, constant), cut, constant(centre), constant(step), tail)
    arguments = {key: x if ops.is_tensor(x) else constant(float(x)) for key, x in prior.values.items()}
    return add_free(variable.name, law, {**arguments, **parents}, dim_of(variable))


def given_value(prior: Any) -> Real | None:
    """The parameter itself, where the user gave a number or a variable in place of its prior."""
    if isinstance(prior, Fixed):
        return constant(prior.value)
    return prior.astype(float) if ops.is_tensor(prior) else None


def is_users(prior: Any) -> bool:
    """Whether a prior is a fixed value, or is or rests on a variable of the user's own model."""
    return isinstance(prior, Fixed) or ops.is_tensor(prior) or (prior is not None and prior.symbolic)


def add_users_scalar(variable: Variable, prior: Any, domain: Interval) -> Real:
    """Add a parameter that is the user's own variable, or whose prior has one as an argument."""
    if (value := given_value(prior)) is not None:
        return pm.Deterministic(variable.name, value)
    if intersect(prior.support, domain) == prior.support:
        return from_pymc.find(prior.name)(variable.name, **prior.values)
    ends = Range.of(domain)  # the mass that is left varies with the arguments, so it must be divided out
    return pm.Truncated(variable.name, prior.distribution(), ends.low, ends.high)
