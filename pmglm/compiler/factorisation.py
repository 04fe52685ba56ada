"""Compiled loops for one linear system that is factorised thousands of times, with the same pattern of entries.

The matrix is symmetric, with a large sparse part, a dense border of a few columns, and a last column for the right-hand
side. Its entries are fixed numbers plus multiples of a few `weights`, which are all that changes:

    | A   E |   | L   0 | | D  0 | | L' D^-1 S |
    | E'  C | = | .   1 | | 0  K | | 0   1     |,    S = L^-1 E,    K = C - S' D^-1 S = R R'.

A is factorised row by row, as in Davis's "Direct Methods for Sparse Linear Systems", section 4.7. The libraries that do
that are called from Python, and spend longer on each call than this takes.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.extending import register_jitable

from pmglm.arrays import Floats, Ints
from pmglm.compiler.loops import FAST, add_multiple, dot, log_product
from pmglm.compiler.native import BARE, native
from pmglm.compiler.pointers import shifted
from pmglm.compiler.records import Codes, read

_RUN = 512  # rows of the border that are multiplied together while they are in the cache


class System(NamedTuple):
    """The fixed numbers, and then one thread's own memory. "Entries" are those below the diagonal of L, by row."""

    size: int  # of A
    leaves: int  # its first rows, which have no entries
    border: int  # columns of E, with the right-hand side
    starts: Ints  # row i has the entries from starts[i] up to starts[i + 1]
    columns: Codes  # by entry
    entries: Floats  # A there, less its weight
    entry_weights: Codes  # which weight is added to it
    diagonal: Floats
    diagonal_weights: Codes
    column_starts: Ints  # the same entries by column: where each column starts,
    rows: Codes  # the row of each,
    places: Codes  # and where each entry, by row, stands among them
    edge: Floats  # E, border x size
    corner: Floats  # C, less what follows
    corner_prior: Floats  # is multiplied by weight 1
    corner_weights: Codes  # which weight is added to each of its diagonal

    weights: Floats
    lower: Floats  # L by row
    lower_by_column: Floats
    inverse: Floats  # of D
    solved: Floats  # S, border x size; on the leaves it is E
    root: Floats  # R, whose last element is left squared
    work: Floats  # size zeros
    scaled: Floats  # a run of D^-1 S
    results: Floats  # the log determinant without the right-hand side, and the last pivot


@register_jitable(**FAST)
def _pivots(system: System) -> None:
    for i in range(system.size):
        system.inverse[i] = system.diagonal[i] + system.weights[system.diagonal_weights[i]]
    for i in range(system.leaves):
        system.inverse[i] = 1 / system.inverse[i]


@register_jitable(**BARE)
def _sparse_part(system: System) -> None:
    """Row i of L D solves a triangular system in the rows above it."""
    work, lower, by_column = system.work, system.lower, system.lower_by_column
    for i in range(system.leaves, system.size):
        pivot = system.inverse[i]
        for e in range(system.starts[i], system.starts[i + 1]):
            j, place = system.columns[e], system.places[e]
            y = work[j] + system.entries[e] + system.weights[system.entry_weights[e]]
            work[j] = 0.0
            for k in range(system.column_starts[j], place):
                work[system.rows[k]] -= by_column[k] * y
            lower[e] = by_column[place] = y * system.inverse[j]
            pivot -= lower[e] * y
        system.inverse[i] = 1 / pivot


@register_jitable(**FAST)
def _solve_edge(system: System) -> None:
    for column in range(system.border):
        edge, solved = shifted(system.edge, column * system.size), shifted(system.solved, column * system.size)
        for i in range(system.leaves, system.size):
            total = edge[i]
            for e in range(system.starts[i], system.starts[i + 1]):
                total -= system.lower[e] * solved[system.columns[e]]
            solved[i] = total


@register_jitable(**FAST)
def _complement(system: System) -> None:
    """K's lower triangle, into `root`."""
    size, border, root, scaled = system.size, system.border, system.root, system.scaled
    for a in range(border):
        for b in range(a + 1):
            root[a * border + b] = (
                system.corner[a * border + b] + system.weights[1] * system.corner_prior[a * border + b]
            )
        root[a * border + a] += system.weights[system.corner_weights[a]]
    for start in range(0, size, _RUN):
        count, inverse = min(_RUN, size - start), shifted(system.inverse, start)
        for a in range(border):
            solved = shifted(system.solved, a * size + start)
            for i in range(count):
                scaled[i] = solved[i] * inverse[i]
            for b in range(a + 1):
                root[a * border + b] -= dot(scaled, shifted(system.solved, b * size + start), count)


def _factorise(address: int) -> None:
    system = read(System, address, 0)
    _pivots(system)
    _sparse_part(system)
    _solve_edge(system)
    _complement(system)
    border, root, log_determinant = system.border, system.root, -log_product(system.inverse, system.size)
    for a in range(border):
        row = shifted(root, a * border)
        for b in range(a):
            row[b] = (row[b] - dot(row, shifted(root, b * border), b)) / root[b * border + b]
        row[a] -= dot(row, row, a)
        if a < border - 1:
            log_determinant += math.log(row[a])
            row[a] = math.sqrt(row[a])
    system.results[0], system.results[1] = log_determinant, root[border * border - 1]


def _draw(address: int, x: Any) -> None:
    system = read(System, address, 0)
    size, last, root, sd = system.size, system.border - 1, system.root, math.sqrt(system.weights[1])
    dense = shifted(x, size)
    for a in range(last):
        dense[a] = root[last * system.border + a] + sd * dense[a]
    for a in range(last - 1, -1, -1):
        dense[a] /= root[a * system.border + a]
        add_multiple(dense, -dense[a], shifted(root, a * system.border), a)
    for i in range(size):
        x[i] = system.solved[last * size + i] + sd * x[i] / math.sqrt(system.inverse[i])
    for a in range(last):
        add_multiple(x, -dense[a], shifted(system.solved, a * size), size)
    for i in range(size):
        x[i] *= system.inverse[i]
    for i in range(size - 1, system.leaves - 1, -1):
        here = x[i]
        for e in range(system.starts[i], system.starts[i + 1]):
            x[system.columns[e]] -= system.lower[e] * here


class Product(NamedTuple):
    """`out = start - matrix @ x`, for a matrix in compressed sparse rows."""

    size: int
    starts: Ints
    columns: Codes
    entries: Floats
    start: Floats
    x: Floats
    out: Floats


@register_jitable(**FAST)
def _subtract(product: Product) -> None:
    for i in range(product.size):
        total = product.start[i]
        for e in range(product.starts[i], product.starts[i + 1]):
            total -= product.entries[e] * product.x[product.columns[e]]
        product.out[i] = total


def _multiply(address: int) -> None:
    _subtract(read(Product, address, 0))


@functools.cache
def factorise() -> Callable[[int], None]:
    """`factorise(system)` fills a packed `System`'s own memory, from its weights."""
    code = native("factorise", types.void(types.int64), lambda: _factorise)
    return ctypes.CFUNCTYPE(None, ctypes.c_int64)(code.address)


@functools.cache
def draw() -> Callable[[int, int], None]:
    """`draw(system, x)` turns standard normals into a draw from Normal(Q^-1 h, weights[1] Q^-1).

    Q is the factorised matrix without its last row and column, and h is that column.
    """
    code = native("draw", types.void(types.int64, types.CPointer(types.float64)), lambda: _draw)
    return ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(code.address)


@functools.cache
def multiply() -> Callable[[int], None]:
    """`multiply(product)` works out a packed `Product`. Unlike SciPy's, it lets other threads run."""
    code = native("multiply", types.void(types.int64), lambda: _multiply)
    return ctypes.CFUNCTYPE(None, ctypes.c_int64)(code.address)
