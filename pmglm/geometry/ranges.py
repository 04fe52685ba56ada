"""Maps from the line onto an interval, by which a bounded parameter is sampled as a free one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from pmglm.arrays import Real
from pmglm.links import Interval
from pmglm.numerics import ops


@dataclass(frozen=True, eq=False)
class Range:
    """An interval. Its ends are numbers, tensors or traced expressions, or None where it has none."""

    low: Real
    high: Real

    @classmethod
    def of(cls, bounds: Interval, numbers: Callable[[float], Real] = float) -> "Range":
        return cls(*(numbers(end) if math.isfinite(end) else None for end in bounds))

    def from_line(self, t: Real) -> tuple[Real, Real]:
        """The value and the log Jacobian."""
        if self.low is None:
            return (t, 0.0 * t) if self.high is None else (self.high - ops.exp(t), t)
        if self.high is None:
            return self.low + ops.exp(t), t
        width = self.high - self.low
        return self.low + width * ops.sigmoid(t), ops.log(width) - ops.softplus(t) - ops.softplus(-t)

    def to_line(self, x: Real) -> Real:
        if self.low is None:
            return x if self.high is None else ops.log(self.high - x)
        return ops.log(x - self.low) - (0.0 if self.high is None else ops.log(self.high - x))

    def holds(self, x: Real) -> Real:
        return (x >= (-math.inf if self.low is None else self.low)) & (
            x <= (math.inf if self.high is None else self.high)
        )


def inside(value: float, bounds: Interval, margin: float) -> float:
    """The value or, if it is not strictly within the bounds, one about `margin` inside them."""
    low, high = bounds
    margin = min(margin, (high - low) / 4)
    return value if low < value < high else min(max(value, low + margin), high - margin)
