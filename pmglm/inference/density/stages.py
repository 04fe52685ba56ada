"""The elementwise stages of the log posterior: priors, and the changes of variable that free parameters."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Ints, Real
from pmglm.compiler.program import Map, Program, traced
from pmglm.compiler.tensors import tensor_kernel
from pmglm.geometry.ranges import Range, inside
from pmglm.links import IDENTITY, REAL, Interval, Link, intersect
from pmglm.numerics import ops
from pmglm.priors import Fixed, Prior, from_pymc
from pmglm.priors.common import COMMON
from pmglm.terms.computed import Computed


@dataclass(frozen=True)
class Freed:
    """A bounded parameter as a function of a free one: x -> eta, inside `bounds` -> value, through `link`."""

    link: Link = IDENTITY  # one of FREE_LINK
    bounds: Interval = REAL

    @classmethod
    def under(cls, link: Link, prior: Prior, bounds: Interval = REAL) -> "Freed":
        """Within the prior's support, and these bounds."""
        return cls(link, link.bounds(intersect(prior.support, intersect(link.values, bounds))))

    def add_to(self, program: Program, x: Ints, jacobian: bool = True) -> Ints:
        """Add the stage from these cells of x, and return a row of cells for eta and one for the value."""
        stage = traced(_free, (self.link, *map(math.isfinite, self.bounds)), 1, ("low", "high", "jacobian"))
        return program.map(stage, [x], {"low": self.bounds[0], "high": self.bounds[1], "jacobian": float(jacobian)})

    def start(self, eta: float, step: float) -> float:
        """The x for this eta or, if that is out of bounds, for one about `step` inside them."""
        return float(Range.of(self.bounds).to_line(inside(eta, self.bounds, step)))


def _free(option: tuple[Link, bool, bool], inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    (link, has_low, has_high), (x,) = option, inputs
    eta, jacobian = Range(data["low"] if has_low else None, data["high"] if has_high else None).from_line(x)
    return [eta, link.inverse(eta)], data["jacobian"] * (jacobian + link.log_slope(eta))


def in_units(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """A value over a unit, which is given by its log; and the log Jacobian."""
    value, log_unit = inputs
    return [value * ops.exp(-log_unit)], -log_unit


def _common(name: str, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [], COMMON[name].log_density(inputs[0], **data)


@functools.cache
def _from_pymc(name: str, arguments: tuple[str, ...]) -> Map:
    def graph(inputs: Sequence[Real], data: Mapping[str, Real]) -> Real:
        import pymc as pm

        return pm.logp(from_pymc.find(name).dist(**data), inputs[0])

    return Map(tensor_kernel(f"prior {name}", graph, 1, arguments), 0)


def prior_stage(prior: Prior) -> Map:
    """The stage whose term is the log density of any prior with this name and these arguments."""
    arguments = tuple(sorted(prior.values))
    return traced(_common, prior.name, 1, arguments) if prior.common else _from_pymc(prior.name, arguments)


def stacked(priors: Sequence[Prior]) -> dict[str, Real]:
    """The arguments of priors that share a stage, as its data columns."""
    return {key: np.array([prior.values[key] for prior in priors]) for key in priors[0].values}


def add_priors(program: Program, priors: Sequence[tuple[Prior | Fixed | Computed, Ints]]) -> None:
    """Add each prior's log density at its cells, in one stage for each kind of prior."""
    kinds: dict[Map, list[tuple[Prior, int]]] = defaultdict(list)
    for prior, cells in priors:
        if isinstance(prior, Prior) and prior.proper and len(cells):
            kinds[prior_stage(prior)] += [(prior, cell) for cell in cells]
    for stage, pairs in kinds.items():
        program.map(stage, [np.array([cell for _, cell in pairs])], stacked([prior for prior, _ in pairs]))
