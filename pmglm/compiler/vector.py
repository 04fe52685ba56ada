"""A loop over a tile of rows, several at a time, as a Numba intrinsic.

Numba is given vector instructions outright. That compiles many times faster than the same arithmetic
as Python source, and does not depend on the optimiser choosing to vectorise it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pmglm.numerics.expression import Expr, Terms, interpret

TILE = 128
"""Rows in a tile. Each input and each output of a kernel is a run of this many doubles."""
_LANES = 16

_REALS = ir.VectorType(ir.DoubleType(), _LANES)
_BITS = ir.VectorType(ir.IntType(64), _LANES)
_PLACES = ir.VectorType(ir.IntType(32), _LANES)
_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}
_INTRINSICS = {"absolute": "fabs", "sqrt": "sqrt", "rint": "rint"}


def _real(value: float) -> ir.Constant:
    return ir.Constant(_REALS, [value] * _LANES)


def _bits(value: int) -> ir.Constant:
    return ir.Constant(_BITS, [value] * _LANES)


def _series(builder: ir.IRBuilder, terms: Terms, count: ir.Value, *operands: ir.Value) -> list[ir.Value]:
    """A loop that adds terms while any lane lacks some."""
    before, (test, body, after) = builder.block, (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    number, sums = builder.phi(ir.DoubleType()), [builder.phi(_REALS) for _ in terms.terms]
    first = builder.insert_element(_real(0), number, ir.IntType(32)(0))
    index = builder.shuffle_vector(first, first, ir.Constant(_PLACES, [0] * _LANES))
    lacking, lanes = builder.fcmp_ordered("<", index, count), ir.IntType(_LANES)
    builder.cbranch(builder.icmp_unsigned("!=", builder.bitcast(lacking, lanes), lanes(0)), body, after)
    builder.position_at_end(body)
    known = dict(zip(terms.symbols, (index, *operands), strict=True))
    found = interpret(terms.terms, known, lambda node, values: _instruction(builder, node, values))
    number.add_incoming(number.type(0), before)
    number.add_incoming(builder.fadd(number, number.type(1)), builder.block)
    for total, term in zip(sums, found, strict=True):
        total.add_incoming(_real(0), before)
        total.add_incoming(builder.fadd(total, builder.select(lacking, term, _real(0))), builder.block)
    builder.branch(test)
    builder.position_at_end(after)
    return sums


def _instruction(builder: ir.IRBuilder, node: Expr, args: list[Any]) -> Any:
    match node.op:
        case "series":
            return _series(builder, node.payload, *args)
        case "entry":
            return args[0][node.payload]
        case "constant":
            return _real(node.payload)
        case op if op in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[op])(*args, flags=["contract"])
        case op if op in _COMPARISONS:
            return builder.fcmp_ordered(_COMPARISONS[op], *args)
        case op if op in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[op]}.v{_LANES}f64"
            declared = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_REALS, [_REALS]), name)
            return builder.call(declared, args)
        case "table":
            content = cgutils.make_bytearray(node.payload.values.tobytes())
            table = cgutils.global_constant(builder.module, repr(node.payload), content)
            table.align = 8
            return table.bitcast(ir.DoubleType().as_pointer())
        case "lookup":
            table, place = args
            place = builder.fptosi(builder.select(builder.fcmp_ordered(">", place, _real(0)), place, _real(0)), _PLACES)
            found = _real(0)
            for lane in map(ir.IntType(32), range(_LANES)):
                entry = builder.load(builder.gep(table, [builder.extract_element(place, lane)]))
                found = builder.insert_element(found, entry, lane)
            return found
        case "negative":
            return builder.fneg(*args)
        case "logical_and":
            return builder.and_(*args)
        case "logical_or":
            return builder.or_(*args)
        case "where":
            truth = builder.fcmp_unordered("!=", args[0], _real(0)) if args[0].type == _REALS else args[0]
            return builder.select(truth, *args[1:])
        case "exp2":  # of a whole number: adding 2^52 moves it to the low bits, whence it is shifted up
            low = builder.bitcast(builder.fadd(args[0], _real(2.0**52 + 1023)), _BITS)
            return builder.bitcast(builder.shl(low, _bits(52)), _REALS)
        case "exponent":  # the same in reverse
            low = builder.or_(builder.lshr(builder.bitcast(args[0], _BITS), _bits(52)), _bits(1075 << 52))
            return builder.fsub(builder.bitcast(low, _REALS), _real(2.0**52 + 1023))
        case "mantissa":
            fraction = builder.and_(builder.bitcast(args[0], _BITS), _bits((1 << 52) - 1))
            return builder.bitcast(builder.or_(fraction, _bits(1023 << 52)), _REALS)
    raise NotImplementedError(f"No instruction for {node.op} {node.payload or ''}")


def tile_loop(inputs: Sequence[Expr], outputs: Sequence[Expr]) -> Callable[[int, Any], None]:
    """A function `(count, tile)` that fills in the outputs, which follow the inputs, for `count` rows."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> Any:
        count, tile = args
        with cgutils.for_range_slice(builder, count.type(0), count, count.type(_LANES)) as (row, _):

            def run(number: int) -> ir.Value:
                start = builder.gep(tile, [builder.add(row, row.type(number * TILE))])
                return builder.bitcast(start, _REALS.as_pointer())

            known = {node: builder.load(run(k), align=8) for k, node in enumerate(inputs)}
            results = interpret(outputs, known, lambda node, values: _instruction(builder, node, values))
            for k, result in enumerate(results):
                builder.store(result, run(len(inputs) + k), align=8)
        return context.get_dummy_value()

    return intrinsic(lambda typing, count, tile: (types.void(count, tile), generate))
