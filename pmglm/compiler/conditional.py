"""The stage that standardises coefficients jointly, given their scales: `geometry/centring.py` with a dense matrix.

With a fixed matrix H, and the inputs t, q and z,

    RR' = 1 + diag(t) H diag(t),    w = R^-1 q,    u = R^-T (w + z),

and the log density gains -u'u / 2 - log det R. Backwards, with bars for adjoints,

    z_bar = R^-1 u_bar,    q_bar = R^-T z_bar,    R_bar = -u z_bar' - q_bar w' - diag(1 / R),

and R_bar goes through the steps of Cholesky's factorisation in reverse.
"""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

from pmglm.arrays import Floats
from pmglm.compiler.loops import FAST, add_multiple, dot
from pmglm.compiler.pointers import shifted


class Conditional(NamedTuple):
    """The cells from `out` on are u, w and the rows of R. Only u may be read: the others' adjoints are scratch."""

    out: int
    size: int
    first: int  # t, q and z are consecutive from here
    matrix: Floats  # H


@register_jitable(**FAST)
def _solve(root: Any, x: Any, size: int) -> None:
    """x = R^-1 x, in the first `size` rows of a triangle that is packed by rows."""
    for i in range(size):
        row = shifted(root, i * (i + 1) // 2)
        x[i] = (x[i] - dot(row, x, i)) * (1 / row[i])


@register_jitable(**FAST)
def _solve_transposed(root: Any, x: Any, size: int) -> None:
    for i in range(size - 1, -1, -1):
        row = shifted(root, i * (i + 1) // 2)
        x[i] /= row[i]
        add_multiple(x, -x[i], row, i)


@register_jitable(**FAST)
def condition_forwards(stage: Conditional, values: Any) -> None:
    size, t, u = stage.size, shifted(values, stage.first), shifted(values, stage.out)
    w, root = shifted(u, size), shifted(u, 2 * size)
    for i in range(size):
        row = shifted(root, i * (i + 1) // 2)
        for j in range(i + 1):
            row[j] = t[i] * stage.matrix[i * size + j] * t[j]
        _solve(root, row, i)
        row[i] = math.sqrt(1 + row[i] - dot(row, row, i))
        w[i] = t[size + i]
    _solve(root, w, size)
    for i in range(size):
        u[i] = w[i] + t[2 * size + i]
    _solve_transposed(root, u, size)


@register_jitable(**FAST)
def condition_backwards(stage: Conditional, values: Any, adjoints: Any) -> float:
    """Returns the stage's term of the log density."""
    size, t, u = stage.size, shifted(values, stage.first), shifted(values, stage.out)
    w, root, t_bar = shifted(u, size), shifted(u, 2 * size), shifted(adjoints, stage.first)
    z_bar = shifted(adjoints, stage.out)
    q_bar, root_bar, total = shifted(z_bar, size), shifted(z_bar, 2 * size), -dot(u, u, size) / 2
    add_multiple(z_bar, -1.0, u, size)
    _solve(root, z_bar, size)
    add_multiple(q_bar, 1.0, z_bar, size)
    _solve_transposed(root, q_bar, size)
    add_multiple(shifted(t_bar, size), 1.0, q_bar, size)
    add_multiple(shifted(t_bar, 2 * size), 1.0, z_bar, size)
    for i in range(size - 1, -1, -1):
        row, bar = shifted(root, i * (i + 1) // 2), shifted(root_bar, i * (i + 1) // 2)
        total -= math.log(row[i])
        add_multiple(bar, -u[i], z_bar, i + 1)
        add_multiple(bar, -q_bar[i], w, i + 1)
        entry_bar = (bar[i] - 1 / row[i]) / row[i]
        t_bar[i] += entry_bar * stage.matrix[i * size + i] * t[i]
        add_multiple(bar, -entry_bar, row, i)
        for j in range(i - 1, -1, -1):
            above = shifted(root, j * (j + 1) // 2)
            entry_bar = bar[j] * (1 / above[j])
            t_bar[i] += entry_bar * stage.matrix[i * size + j] * t[j]
            t_bar[j] += entry_bar * stage.matrix[i * size + j] * t[i]
            add_multiple(bar, -entry_bar, above, j)
            add_multiple(shifted(root_bar, j * (j + 1) // 2), -entry_bar, row, j + 1)
    return total
