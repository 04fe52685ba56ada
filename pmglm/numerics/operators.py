"""Linear maps that are too large to form as matrices, on arrays and on tensors alike."""

import functools
from typing import Any

from scipy.sparse.linalg import LinearOperator

from pmglm.arrays import Real
from pmglm.numerics.ops import is_tensor


def applied(operator: LinearOperator, x: Real) -> Real:
    """The map of a vector that is a tensor, or of each row of an array."""
    return _op()(operator)(x) if is_tensor(x) else (operator @ x.T).T


@functools.cache
def _op() -> Any:
    import pytensor.tensor as pt
    from pytensor.graph import Apply, Op

    class Applied(Op):
        def __init__(self, operator: LinearOperator) -> None:
            self.operator = operator

        def __reduce__(self) -> tuple[Any, ...]:
            return _restored, (self.operator,)

        def make_node(self, x: Real) -> Apply:
            return Apply(self, [pt.as_tensor(x)], [pt.vector(shape=self.operator.shape[:1], dtype="float64")])

        def perform(self, node: Apply, inputs: list[Real], outputs: list[list[Real]]) -> None:
            outputs[0][0] = (self.operator @ inputs[0]).copy()

        def pullback(self, inputs: list[Real], outputs: list[Real], cotangents: list[Real]) -> list[Real]:
            return [Applied(self.operator.H)(cotangents[0])]

    return Applied


def _restored(operator: LinearOperator) -> Any:
    return _op()(operator)
