"""A finished program, as a function that Python or nutpie can call."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from pmglm.arrays import Floats
from pmglm.compiler import machine
from pmglm.compiler.records import Packed

_WORD = ctypes.c_int64
_SHARD = ctypes.CFUNCTYPE(None, *[_WORD] * 4)


class Density:
    """A log density of `size` coordinates. It never changes, and any number of threads may call it at once.

    `address` is what the machine's C functions take. It is good for as long as this object lives.
    """

    def __init__(self, size: int, listing: machine.Listing, shards: int, threads: int = 1, callers: int = 1) -> None:
        self.size, self.reported = size, listing.reported
        self._listing, self._shards = listing, shards
        hands = min(shards, -(-threads // callers))
        self._spread = _spreader(hands, callers) if hands > 1 else None
        self._caller = ThreadPoolExecutor(1) if hands > 1 else None
        spread = _WORD.from_buffer(self._spread).value if self._spread else 0  # `ctypes.cast` would keep it alive
        self._packed = Packed(listing._replace(spread=spread))
        self.address = self._packed.address
        self._run = ctypes.CFUNCTYPE(*[_WORD] * 6)(listing.run)

    def on_threads(self, count: int, callers: int = 1) -> "Density":
        """The same density, to the last digit, with its rows spread over `count` threads.

        That is if the threads outnumber those that will call it at once, and there are enough rows. The rows are
        shared and not copied, and the threads end when the new density is dropped.
        """
        return Density(self.size, self._listing, self._shards, count, callers)

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The log density, which is -inf wherever it or its gradient is not finite, and the gradient."""
        buffer = np.empty(2 * self.size + 1)  # the point, the gradient, the log density
        buffer[: self.size] = point
        # Off the main thread, Ctrl-C cannot land inside `spread`, whose exceptions the machine would not see.
        if self._caller:
            self._caller.submit(self._fill, buffer).result()
        else:
            self._fill(buffer)
        return float(buffer[-1]), buffer[self.size : -1]

    def _fill(self, buffer: Floats) -> None:
        start = buffer.ctypes.data
        self._run(self.size, start, start + 8 * self.size, start + 16 * self.size, self.address)

    def value_and_report(self, point: Floats, out: Floats) -> float:
        """The log density, with the reported cells written to `out`."""
        buffer = np.empty(2 * self.size + 1)
        buffer[: self.size] = point
        start = buffer.ctypes.data
        self._run(self.size, start, out.ctypes.data, 0, self.address)
        self._run(self.size, start, start + 8 * self.size, start + 16 * self.size, self.address)
        return float(buffer[-1])

    def report(self, point: Floats) -> Floats:
        """The reported cells at a point."""
        point, out = np.ascontiguousarray(np.broadcast_to(point, self.size), np.float64), np.empty(self.reported)
        self._run(self.size, point.ctypes.data, out.ctypes.data, 0, self.address)
        return out


def _spreader(hands: int, callers: int) -> Any:
    """The C function `spread` of `shards.sum_rows`. Each caller is one of its own `hands`, and borrows the others."""
    helpers = ThreadPoolExecutor((hands - 1) * callers)

    def spread(address: int, rows: int, coefficients: int, memory: int, count: int, stride: int) -> None:
        shard = _SHARD(address)

        def share(hand: int) -> None:
            for number in range(hand, count, hands):
                shard(rows, coefficients, memory + number * stride, number)

        others = [helpers.submit(share, hand) for hand in range(1, hands)]
        share(0)
        for other in others:
            other.result()

    return ctypes.CFUNCTYPE(None, *[_WORD] * 6)(spread)
