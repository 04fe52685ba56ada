"""Latent variables whose coordinates for NUTS are fitted to the response, and follow it when it changes.

A latent is a parent of the response, yet its transform must know the response's value, which PyMC keeps outside the
graph. So the latent has two further parents, which only its transform reads: "y", a copy of that value, and "seen",
which is false if the response is not observed. Its own distribution depends on neither.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.fgraph import ModelObservedRV
from pymc.model.transform import conditioning
from pytensor.graph import FunctionGraph

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.families.explicit.units import Units
from pmglm.families.laws import FreeLaw, LawRV, Parents, add_free, rebuilt


@dataclass(frozen=True, eq=False)
class Site:
    """Where a regression's latent variables go in the current model."""

    by_row: At
    units: Units
    response: str  # the observed variable's name in the model, with any prefix
    dim: str  # the units' dimension, likewise

    @functools.cached_property
    def at(self) -> At:
        """The family's argument on each unit."""
        return self.by_row.map(self.units.spread)


@dataclass(frozen=True, eq=False)
class Guided(FreeLaw):
    """The law of a latent variable, with a value on each unit."""

    site: Site

    unprinted = ("y", "seen")

    def own(self, parents: Parents) -> At:
        """The family's argument, without the response."""
        return rebuilt(self.site.at, parents).unobserved()

    def informed(self, parents: Parents) -> At:
        """The same with each unit's response, which means something only if `parents["seen"]`."""
        return rebuilt(self.site.at, parents).given(y=self.site.units.outcomes(parents["y"]))

    def origin(self, parents: Parents) -> Real:
        return pt.zeros(self.site.units.size)

    def non_centring(self, v: Real, parents: Parents) -> Real:
        """All of the Jacobian. As v is standard normal, an optimiser then finds the mode with the latent integrated
        out; the joint mode has every u on a threshold, and slopes of 0."""
        return self.from_free(v, parents)[1]

    def add(self, name: str, parents: Parents) -> Real:
        """Add the variable to the current model."""
        guides = {"y": self.site.by_row.y, "seen": pt.constant(np.True_)}
        return add_free(name, self, {**parents, **guides}, self.site.dim)


def _renew_guides(fgraph: FunctionGraph) -> None:
    """Give every guided variable of a changed graph the response as it then is. Nothing else is touched."""
    for node in fgraph.toposort():
        if isinstance(node.op, LawRV) and isinstance(node.op.law, Guided):
            observed = {n.op.name: n.inputs[1] for n in fgraph.apply_nodes if isinstance(n.op, ModelObservedRV)}
            y = observed.get(node.op.law.site.response)
            guides = {"seen": pt.constant(np.bool(y is not None))} | ({} if y is None else {"y": y.astype(float)})
            for name, value in guides.items():
                position = node.op.names.index(name)
                value = node.inputs[position].type.filter_variable(value)
                fgraph.change_node_input(node, position, value, import_missing=True)


def _with_guides_renewed(
    to_model: Callable[..., pm.Model], fgraph: FunctionGraph, *rest: Any, **options: Any
) -> pm.Model:
    _renew_guides(fgraph)
    return to_model(fgraph, *rest, **options)


# `pm.do` and `pm.observe` end by calling this name, and offer no other place from which to see the new response.
# Whatever stands under the name is still called, so another package's wrapper keeps working.
conditioning.model_from_fgraph = functools.partial(_with_guides_renewed, conditioning.model_from_fgraph)
