"""PyMC random variables that bring their own density, starting point and coordinates for NUTS.

The starting point is a support point and not an `initval`, because PyMC cannot copy a model that has one.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pymc as pm
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.logprob.transform_value import TransformedValue
from pymc.logprob.transforms import Transform
from pymc.pytensorf import collect_default_updates
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import graph_inputs

from pmglm.arrays import Real
from pmglm.families.at import At, Linked

type Parents = Mapping[str, Real]
"""By name, all that a law reads that may depend on other random variables."""


class Law(ABC):
    """A distribution, given its parents."""

    title: str  # what PyMC prints and draws
    unprinted: ClassVar[tuple[str, ...]] = ()  # parents that are no parameters of the distribution

    @abstractmethod
    def draw(self, parents: Parents) -> Real:
        """A tensor that simulates it."""

    @abstractmethod
    def log_density(self, value: Real, parents: Parents) -> Real: ...


class FreeLaw(Law):
    """The law of a variable that NUTS samples, through a free v that is roughly standard normal."""

    @abstractmethod
    def origin(self, parents: Parents) -> Real:
        """v = 0, in the variable's shape. Sampling starts there."""

    @abstractmethod
    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        """The value, and the log Jacobian as one term for each element."""

    @abstractmethod
    def to_free(self, value: Real, parents: Parents) -> Real: ...

    def non_centring(self, v: Real, parents: Parents) -> Real:
        """The part of the log Jacobian that comes of standardising by other parameters, such as a learned scale.

        Optimisers drop a transform's Jacobian, and without this part the density grows without limit as the scale
        goes to 0. So wherever the transform is in use, this part counts as density, as it does in a model that is
        written in z by hand. The sum, which is all that a sampler sees, is the same.
        """
        return 0.0


class LawRV(SymbolicRandomVariable):
    """Its inputs are the parents, then the shared variables that the law reads."""

    default_output = 0
    law: Law
    names: tuple[str, ...]

    def dist_params(self, node: Any) -> list[Real]:
        return [x for name, x in zip(self.names, node.inputs, strict=False) if name not in self.law.unprinted]


@_logprob.register(LawRV)
def _law_logprob(op: LawRV, values: list[Real], *inputs: Real, **_: Any) -> Real:
    parents = dict(zip(op.names, inputs, strict=False))
    density = op.law.log_density(values[0], parents)
    if isinstance(op.law, FreeLaw) and (v := _free_value(values[0])) is not None:
        return density + op.law.non_centring(v, parents)
    return density


def _free_value(value: Real) -> Real | None:
    """v, if the value comes through `_Free`. PyMC ends a value's name with that of any other transform."""
    if not (value.owner and isinstance(value.owner.op, TransformedValue)):
        return None
    v = value.owner.inputs[1]
    name = v.name or ""
    return v if name.endswith(f"_{_Free.name}__") or not name.endswith("__") else None


@_support_point.register(LawRV)
def _law_support_point(op: LawRV, rv: Real, *inputs: Real) -> Real:
    if not isinstance(op.law, FreeLaw):
        raise NotImplementedError
    parents = dict(zip(op.names, inputs, strict=False))
    return op.law.from_free(op.law.origin(parents), parents)[0]


@dataclass(frozen=True, eq=False)
class _Free(Transform):
    law: FreeLaw
    names: tuple[str, ...]

    name = "free"

    def _parents(self, inputs: tuple[Real, ...]) -> Parents:
        return dict(zip(self.names, inputs, strict=False))

    def forward(self, value: Real, *inputs: Real) -> Real:
        return self.law.to_free(value, self._parents(inputs))

    def backward(self, value: Real, *inputs: Real) -> Real:
        return self.law.from_free(value, self._parents(inputs))[0]

    def log_jac_det(self, value: Real, *inputs: Real) -> Real:
        parents = self._parents(inputs)
        return self.law.from_free(value, parents)[1] - self.law.non_centring(value, parents)


@functools.cache
def _titled(title: str) -> type[LawRV]:
    return type(f"{title}RV", (LawRV,), {"_print_name": (title, f"\\operatorname{{{title}}}")})


def variable(law: Law, parents: Parents, ndim_supp: int = 0) -> Real:
    """The unnamed random variable. One value of it has `ndim_supp` dimensions."""
    inputs = {name: parent.type() for name, parent in parents.items()}
    drawn = law.draw(inputs)
    # PyMC lets a transform read no shared variable that is not already in the graph.
    moved = law.from_free(drawn.type(), inputs) if isinstance(law, FreeLaw) else ()
    shared = [leaf for leaf in graph_inputs([drawn, *moved]) if isinstance(leaf, SharedVariable)]
    updates = collect_default_updates(inputs=list(inputs.values()), outputs=[drawn])
    op = _titled(law.title)([*inputs.values(), *shared], [drawn, *updates.values()], ndim_supp=ndim_supp)
    op.law, op.names = law, tuple(parents)
    return op(*parents.values(), *shared)


def add_free(name: str, law: FreeLaw, parents: Parents, dim: str | None = None) -> Real:
    """Add a variable to the current model."""
    transform, dims = _Free(law, tuple(parents)), None if dim is None else (dim,)
    return pm.modelcontext(None).register_rv(variable(law, parents), name, dims=dims, default_transform=transform)


def predictors(at: At, *names: str) -> dict[str, Real]:
    """These parameters' predictors, or all of them, as parents."""
    return {name: at[name].eta for name in names or at.parameters}


def rebuilt(at: At, parents: Parents) -> At:
    """The family's argument with the predictors that are among these parents, and no others."""
    return At({k: Linked(parents[k], p.link) for k, p in at.parameters.items() if k in parents}, at.data)
