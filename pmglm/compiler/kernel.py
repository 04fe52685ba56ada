"""Kernels: elementwise functions compiled for tiles of rows, and their use on whole arrays."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import types

from pmglm.arrays import Floats, Real
from pmglm.compiler.elementary import expand
from pmglm.compiler.native import Native, native
from pmglm.compiler.pointers import DOUBLES, call, doubles_at, shifted
from pmglm.compiler.records import Packed, read
from pmglm.compiler.vector import TILE, tile_loop
from pmglm.numerics import ops
from pmglm.numerics.expression import Expr, depending_on, described, in_order, interpret, lift, symbol

SIGNATURE = types.void(types.int64, DOUBLES)
"""`kernel(count, tile)`. The tile holds the variables, then the data columns, then the outputs."""

_COSTLY = {"exp", "log", "log1p", "gammaln", "sqrt", "divide"}


@dataclass(frozen=True)
class Kernel:
    """A compiled function of some variables and some fixed data."""

    code: Native
    outputs: int
    columns: Callable[[Mapping[str, Real]], list[Real]]  # from the data by name to the tile's data columns
    first_alone: Callable[[], Native] | None = None  # code for the same tile that gives only the first output

    @property
    def without_gradient(self) -> int:
        """The address of the quickest code that gives the first output."""
        return (self.first_alone() if self.first_alone else self.code).address

    def __call__(self, variables: Sequence[Real], data: Mapping[str, Real]) -> list[Floats]:
        """The outputs for arrays of at most two dimensions that broadcast together. Releases the GIL."""
        inputs = [np.asarray(value, dtype=np.float64) for value in (*variables, *self.columns(data))]
        shape = np.broadcast_shapes(*(np.shape(value) for value in (*variables, *data.values())))
        results = [np.empty(shape) for _ in range(self.outputs)]
        grid = (1, 1, *shape)[-2:]
        order = -1 if grid[1] < min(16, grid[0]) else 1  # tiles run along the last axis, unless that is short
        arrays = []
        for array in (*inputs, *results):
            steps = [stride // 8 * (size > 1) for stride, size in zip(array.strides, array.shape, strict=True)]
            arrays.append(_Strided(array.ctypes.data, *[0, 0, *steps][-2:][::order]))
        height, width = grid[::order]
        packed = Packed(_Sweep(self.code.address, len(inputs), self.outputs, height, width, arrays))
        tile = np.zeros((len(arrays), TILE))
        _sweeper()(packed.address, tile.ctypes.data)
        return results


class _Strided(NamedTuple):
    """An array whose element [row, i] is `row * row_step + i * step` doubles on. A step of 0 broadcasts."""

    address: int
    row_step: int
    step: int


class _Sweep(NamedTuple):
    """A kernel's run over a grid of `height` x `width` elements, a tile of one row at a time."""

    kernel: int  # its address
    inputs: int
    outputs: int
    height: int
    width: int
    arrays: Sequence[_Strided]  # the inputs, then the outputs


def _sweep(address: int, tile: Any) -> None:
    sweep = read(_Sweep, address, 0)
    inputs = sweep.inputs
    for row in range(sweep.height):
        for start in range(0, sweep.width, TILE):
            count = min(TILE, sweep.width - start)
            for k in range(inputs + sweep.outputs):  # copy the inputs in, call the kernel, copy the outputs out
                if k == inputs:
                    call(sweep.kernel, (count, tile))
                strided = read(_Strided, sweep.arrays, k)
                step = strided.step
                array = shifted(doubles_at(strided.address), row * strided.row_step + start * step)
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
    code = native("sweep", types.void(types.int64, DOUBLES), lambda: _sweep)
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
    first_alone = functools.cache(lambda: _code(inputs, results[:1]))
    return Kernel(_code(inputs, results), len(results), functools.partial(_evaluate, columns), first_alone)


def _code(inputs: Sequence[Expr], results: Sequence[Expr]) -> Native:
    def make() -> Callable[[int, Any], None]:
        names = {node: symbol(f"input {k}") for k, node in enumerate(inputs)}
        loop = tile_loop(list(names.values()), expand(results, names))
        return lambda count, tile: loop(count, tile)

    return native(described(inputs, results), SIGNATURE, make)
