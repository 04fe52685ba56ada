"""Kernels from the methods of a family or a latent variable that are written in `ops`."""

import functools
from collections.abc import Hashable, Iterable

from pmglm.arrays import Floats, Real
from pmglm.compiler.derivatives import gradient
from pmglm.compiler.kernel import Kernel, compile_kernel
from pmglm.families.at import At, Linked
from pmglm.links import Link
from pmglm.numerics import ops
from pmglm.numerics.expression import Expr, apply, symbol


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


@functools.cache
def differentiated(owner: Hashable, method: str, links: tuple[tuple[str, Link], ...], data: tuple[str, ...]) -> Kernel:
    """The kernel from each parameter's eta to the method's result, and then its derivative by each eta."""
    etas, at = _traced(links, data)
    total = getattr(owner, method)(at)
    return compile_kernel(etas, [total, *gradient(total, etas)])


def _traced(links: Iterable[tuple[str, Link]], data: tuple[str, ...]) -> tuple[list[Expr], At]:
    linked = {name: Linked(symbol(f"eta {k}"), link) for k, (name, link) in enumerate(links)}
    return [parameter.eta for parameter in linked.values()], At(linked, {name: symbol(name) for name in data})


def quickly(owner: Hashable, method: str, at: At) -> list[Real]:
    """As `evaluate` on arrays. On tensors and traced expressions, the method's own results."""
    inputs = [*(parameter.eta for parameter in at.parameters.values()), *at.data.values()]
    if not any(isinstance(value, Expr) or ops.is_tensor(value) for value in inputs):
        return evaluate(owner, method, at)
    found = getattr(owner, method)(at)
    return list(found) if isinstance(found, tuple | list) else [found]


def as_input(number: float, like: Real) -> Real:
    """A number that differs from table to table, such as a knot. If `like` is being traced, it is a division.

    A kernel has divisions of constants worked out ahead and handed to it, so one compilation serves every table.
    """
    return apply("divide", number, 1.0) if isinstance(like, Expr) else number
