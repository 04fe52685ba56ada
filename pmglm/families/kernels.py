"""A family's log density, compiled with its derivatives."""

import functools
import math

from pmglm.arrays import Floats
from pmglm.families.at import At, Linked
from pmglm.families.base import Family
from pmglm.numerics import ops
from pmglm.numerics.derivatives import gradient
from pmglm.numerics.expression import Expr, symbol
from pmglm.numerics.kernel import Kernel, compile_kernel


@functools.cache
def likelihood_kernel(family: Family, data: tuple[str, ...]) -> Kernel:
    """The kernel from each parameter's eta to a row's log-likelihood and its derivative by each eta.

    Besides the family's own columns, named in `data`, it reads "weight", which multiplies the result,
    and "barrier", the weight of a log barrier at the family's walls. Beyond a wall the result is -inf.
    """
    etas, at = _traced(family, data)
    total = symbol("weight") * family.log_density(at)
    if slacks := [wall.slack(at) for wall in family.walls]:
        total = total + symbol("barrier") * sum(map(ops.log, slacks))
        for slack in slacks:
            total = ops.where(slack > 0, total, -math.inf)
    return compile_kernel(etas, [total, *gradient(total, etas)])


def compiled(family: Family, method: str, at: At) -> Floats:
    """`family.log_density(at)` or another method that is written in `ops`, several times faster than NumPy."""
    kernel = _method_kernel(family, method, tuple(at.data))
    return kernel([at[parameter.name].eta for parameter in family.parameters], at.data)[0]


@functools.cache
def _method_kernel(family: Family, method: str, data: tuple[str, ...]) -> Kernel:
    etas, at = _traced(family, data)
    return compile_kernel(etas, [getattr(family, method)(at)])


def _traced(family: Family, data: tuple[str, ...]) -> tuple[list[Expr], At]:
    etas = [symbol(f"eta {k}") for k in range(len(family.parameters))]
    linked = {p.name: Linked(eta, p.link) for p, eta in zip(family.parameters, etas, strict=True)}
    return etas, At(linked, {name: symbol(name) for name in data})
