"""A family's log density, compiled with its derivatives."""

import functools
import math
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from pmglm.arrays import Floats, Real
from pmglm.compiler.derivatives import gradient
from pmglm.compiler.kernel import Kernel, compile_kernel
from pmglm.families.at import At, Linked
from pmglm.links import Link
from pmglm.numerics import ops
from pmglm.numerics.expression import Expr, symbol

if TYPE_CHECKING:
    from pmglm.families.base import Family


def likelihood_kernel(family: "Family", data: tuple[str, ...]) -> Kernel:
    """The kernel from each parameter's eta to a row's log-likelihood and its derivative by each eta.

    Besides the family's own columns, named in `data`, it reads "weight", which multiplies the result,
    and "barrier", the weight of a barrier, -1 / distance, at its walls. Beyond a wall the result is -inf.
    A row of weight 0 gives 0 wherever it lies.
    """
    return family.likelihood_kernel(data)


def compiled(family: "Family", method: str, at: At) -> Floats:
    """`family.log_density(at)` or another method that is written in `ops`, many times faster than NumPy."""
    return family.compiled(method, at)


def weighted(family: "Family", at: At, weight: Real, barrier: Real) -> Real:
    """What `likelihood_kernel` computes."""
    total = weight * family.log_density(at)
    if slacks := [wall.slack(at) for wall in family.walls]:
        total = total - barrier * sum(1 / slack for slack in slacks)
        for slack in slacks:
            total = ops.where(slack > 0, total, -math.inf)
    return ops.where(weight > 0, total, 0.0)


@functools.cache
def traced_likelihood(family: "Family", data: tuple[str, ...]) -> Kernel:
    """`likelihood_kernel` for a family whose density is written in `ops`."""
    etas, at = _traced([(p.name, p.link) for p in family.parameters], data)
    total = weighted(family, at, symbol("weight"), symbol("barrier"))
    return compile_kernel(etas, [total, *gradient(total, etas)])


def evaluate(owner: Hashable, method: str, at: At) -> list[Floats]:
    """The one or more results of a method that is written in `ops`, compiled once for equal owners."""
    links = tuple((name, parameter.link) for name, parameter in at.parameters.items())
    kernel = _method_kernel(owner, method, links, tuple(at.data))
    return kernel([parameter.eta for parameter in at.parameters.values()], at.data)


@functools.cache
def _method_kernel(owner: Hashable, method: str, links: tuple[tuple[str, Link], ...], data: tuple[str, ...]) -> Kernel:
    etas, at = _traced(links, data)
    found = getattr(owner, method)(at)
    return compile_kernel(etas, found if isinstance(found, tuple | list) else [found])


def _traced(links: Iterable[tuple[str, Link]], data: tuple[str, ...]) -> tuple[list[Expr], At]:
    linked = {name: Linked(symbol(f"eta {k}"), link) for k, (name, link) in enumerate(links)}
    return [parameter.eta for parameter in linked.values()], At(linked, {name: symbol(name) for name in data})
