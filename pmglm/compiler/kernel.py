"""Kernels: elementwise functions compiled for tiles of rows, and their use on whole arrays."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from pmglm.arrays import Floats, Real
from pmglm.compiler.elementary import expand
from pmglm.compiler.native import Native, native
from pmglm.compiler.pointers import DOUBLES, INTEGERS, call, doubles_at, shifted
from pmglm.compiler.vector import TILE, tile_loop
from pmglm.numerics import ops
from pmglm.numerics.expression import Expr, depending_on, in_order, interpret, lift, symbol

SIGNATURE = types.void(types.int64, DOUBLES)
"""`kernel(count, tile)`. The tile holds the variables, then the data columns, then the outputs."""

_COSTLY = {"exp", "log", "log1p", "gammaln", "sqrt", "divide"}


@dataclass(frozen=True)
class Kernel:
    """A compiled function of some variables and some fixed data."""

    code: Native
    outputs: int
    columns: Callable[[Mapping[str, Real]], list[Real]]  # from the data by name to the tile's data columns

    def __call__(self, variables: Sequence[Real], data: Mapping[str, Real]) -> list[Floats]:
        """The outputs for arrays of at most two dimensions that broadcast together. Releases the GIL."""
        inputs = [np.asarray(value, dtype=np.float64) for value in (*variables, *self.columns(data))]
        shape = np.broadcast_shapes(*(np.shape(value) for value in (*variables, *data.values())))
        results = [np.empty(shape) for _ in range(self.outputs)]
        grid = (1, 1, *shape)[-2:]
        order = -1 if grid[1] < min(16, grid[0]) else 1  # tiles run along the last axis, unless that is short
        table = [self.code.address, len(inputs), self.outputs, *grid[::order]]
        for array in (*inputs, *results):
            steps = [stride // 8 * (size > 1) for stride, size in zip(array.strides, array.shape, strict=True)]
            table += [array.ctypes.data, *[0, 0, *steps][-2:][::order]]
        tile, packed = np.zeros((len(inputs) + self.outputs, TILE)), np.array(table, dtype=np.int64)
        _sweeper()(packed.ctypes.data, tile.ctypes.data)
        return results


def _sweep(table: Any, tile: Any) -> None:
    inputs, outputs, width = table[1], table[2], table[4]
    for row in range(table[3]):
        for start in range(0, width, TILE):
            count = min(TILE, width - start)
            for k in range(inputs + outputs):
                if k == inputs:
                    call(table[0], (count, tile))
                step = table[7 + 3 * k]
                array = shifted(doubles_at(table[5 + 3 * k]), row * table[6 + 3 * k] + start * step)
                run = shifted(tile, k * TILE)
                if k >= inputs and step == 1:  # the usual stride has its own loops, which vectorise
                    for i in range(count):
                        array[i] = run[i]
                elif k >= inputs:
                    for i in range(count):
                        array[i * step] = run[i]
                elif step == 1:
                    for i in range(count):
                        run[i] = array[i]
                elif step:
                    for i in range(count):
                        run[i] = array[i * step]
                elif start == 0:
                    for i in range(count):
                        run[i] = array[0]


@functools.cache
def _sweeper() -> Callable[[int, int], None]:
    code = native("sweep", types.void(INTEGERS, DOUBLES), lambda: _sweep)
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(code.address)


def _data_columns(variables: Sequence[Expr], outputs: Sequence[Expr]) -> list[Expr]:
    """The data that the outputs read, with costly functions of data alone, such as log y!, worked out ahead."""
    nodes = in_order(outputs)
    varying = depending_on(variables, nodes)

    def ahead(node: Expr) -> bool:
        return node not in varying and (node.op == "symbol" or node.op in _COSTLY)

    return [node for node in in_order(outputs, ahead) if ahead(node)]


def _evaluate(columns: Sequence[Expr], data: Mapping[str, Real]) -> list[Real]:
    def step(node: Expr, args: list[Real]) -> Real:
        if node.op == "symbol":
            return data[node.payload]
        return ops.on_arrays(node.op)(*args) if args else node.payload

    with np.errstate(all="ignore"):
        return interpret(columns, {}, step)


def compile_kernel(variables: Sequence[Expr], outputs: Sequence[Real]) -> Kernel:
    """The kernel for traced outputs. Any symbol that is not among the variables is data."""
    results = [lift(output) for output in outputs]
    columns = _data_columns(variables, results)
    inputs = [*variables, *columns]
    steps: list[str] = []

    def describe(node: Expr, args: list[str]) -> str:
        steps.append(f"{node.op}({node.payload!r}, {args})")
        return f"step {len(steps)}"

    def make() -> Callable[[int, Any], None]:
        names = {node: symbol(f"input {k}") for k, node in enumerate(inputs)}
        loop = tile_loop(list(names.values()), expand(results, names))
        return lambda count, tile: loop(count, tile)

    ends = interpret(results, {node: f"input {k}" for k, node in enumerate(inputs)}, describe)
    code = native(repr((len(inputs), steps, ends)), SIGNATURE, make)
    return Kernel(code, len(results), functools.partial(_evaluate, columns))
