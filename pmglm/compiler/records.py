"""Records with named fields, written by Python and read by compiled code.

A record is a `NamedTuple`, and its class is the only description of its layout. Each field takes one 64-bit
word, in order. What the word holds follows from the field's annotation:

    int                   the number, which may be an address
    Floats, Ints, Codes   the address of a contiguous array, which compiled code gets as a pointer
    Sequence[...]         the address of further records, one after another, for `read`
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from pmglm.arrays import Floats, Ints
from pmglm.internals import changed

type Codes = NDArray[np.uint32]

_ELEMENTS: dict[Any, np.dtype] = {Floats: np.dtype(np.float64), Ints: np.dtype(np.int64), Codes: np.dtype(np.uint32)}


@functools.cache
def _elements(kind: type) -> list[np.dtype | None]:
    """For each field of a kind of record, the type of its elements if it is an array."""
    return [_ELEMENTS.get(annotation) for annotation in kind.__annotations__.values()]


class Packed:
    """Records in memory, at `address`. All that they point to lives as long as this object."""

    def __init__(self, *records: tuple[Any, ...]) -> None:
        self._arrays: list[np.ndarray] = []
        self.address = self._records(records)

    def _records(self, records: Sequence[tuple[Any, ...]]) -> int:
        words = []
        for record in records:
            for value, element in zip(record, _elements(type(record)), strict=True):
                if element is not None:
                    words.append(self._array(value, element))
                else:
                    words.append(self._records(value) if type(value) in (list, tuple) else value)
        return self._array(words, _ELEMENTS[Ints])

    def _array(self, values: Any, element: np.dtype) -> int:
        self._arrays.append(np.ascontiguousarray(values, element))
        return self._arrays[-1].ctypes.data


@intrinsic
def read(typing: Any, kind: Any, address: Any, position: Any) -> Any:
    """In compiled code, `read(kind, address, k)` is record k of those of this class that were packed there."""
    fields = [types.int64 if e is None else types.CPointer(from_dtype(e)) for e in _elements(kind.instance_class)]
    record = types.BaseTuple.from_types(fields, kind.instance_class)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        layout = context.get_value_type(record)
        if context.get_abi_sizeof(layout) != 8 * len(fields):
            raise changed("numba", "the fields of a named tuple are not one word each")
        first = builder.inttoptr(args[1], layout.as_pointer())
        return builder.load(builder.gep(first, [args[2]]))

    return record(kind, types.int64, types.int64), generate
