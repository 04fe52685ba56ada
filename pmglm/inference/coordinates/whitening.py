"""The coordinates that NUTS moves in, in which the posterior is as near a standard normal as is cheap.

Each step is a change of variables with its Jacobian, so a poor choice costs time and not accuracy.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.density import Density
from pmglm.compiler.program import Program, traced
from pmglm.numerics import ops

_REACH = 3.0  # skew is judged this many sds out
_SKEWED = 0.12  # no axis is bent unless one has to stretch by more than this fraction


@dataclass(frozen=True, eq=False)
class Whitening:
    """The head of z is bent, squeezed inside any constraints, and then x = centre + root @ z. In the tail, x is z."""

    centre: Floats
    root: Floats
    constraints: Floats | None = None  # rows w such that w @ z < 1 must hold
    bends: Floats | None = None  # each axis's stretch on its negative side, and on its positive side

    @property
    def origin(self) -> Floats:
        """The z of the centre."""
        return np.concatenate([np.zeros(len(self.root)), self.centre[len(self.root) :]])

    def add_to(self, program: Program) -> Ints:
        """Add the stages from z, the program's point, and return the cells of x."""
        head = len(self.root)
        inner, tail = np.split(np.arange(program.size), [head])
        if self.bends is not None:
            data = {"below": self.bends[0], "above": self.bends[1]}
            (inner,) = program.map(traced(_bend, None, 1, tuple(data)), [inner], data)
        if self.constraints is not None:
            reach = program.largest(program.dense(self.constraints, inner))
            (inner,) = program.map(traced(_squeeze, None, 2, ("size",)), [inner, reach], {"size": float(head)})
        return np.concatenate([program.dense(self.root, inner, self.centre[:head]), tail])


def _bend(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """below z + (above - below) (softplus(z) - log 2): a curve through 0 whose slope goes from one to the other."""
    (z,), change = inputs, data["above"] - data["below"]
    return [data["below"] * z + change * (ops.softplus(z) - math.log(2))], ops.log(
        data["below"] + change * ops.sigmoid(z)
    )


def _squeeze(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """Maps all of space onto a polytope around 0, so that a trajectory never meets a constraint.

    A point's reach is the fraction of the way from 0 to the constraints at which it lies. Each point moves
    along its ray from reach r to reach erf(r sqrt(pi) / 2), which leaves points near 0 where they are.
    In d dimensions, with g that function of r, the Jacobian is g'(r) (g(r) / r)^(d - 1): along the ray, and across it.
    The inputs are a coordinate and the reach; the term is that coordinate's share of the log Jacobian.
    """
    z, reach = inputs
    t = ops.where(reach > 1e-5, reach, 1e-5) * math.sqrt(math.pi / 2)
    ratio = (2 * ops.ndtr(t) - 1) / t * math.sqrt(math.pi / 2)
    return [z * ratio], ((data["size"] - 1) * ops.log(ratio) - 0.5 * t * t) / data["size"]


def find_bends(density: Density, whitening: Whitening, axes: int) -> Floats | None:
    """Bends for the first axes of a whitened density, which make it fall as a normal does, 3 sds out."""
    origin, distances = whitening.origin, np.ones((2, len(whitening.root)))
    top = density(origin)[0]
    for k in range(axes):
        for side, sign in enumerate((-1, 1)):
            point, near, far = origin.copy(), 0.0, math.inf
            for _ in range(8):
                point[k] = sign * _REACH * distances[side, k]
                fall = math.sqrt(2 * max(top - density(point)[0], 1e-3)) / _REACH
                if abs(fall - 1) < _SKEWED / 2:
                    break
                near, far = (distances[side, k], far) if fall < 1 else (near, distances[side, k])
                guess = distances[side, k] / min(max(fall, 1 / 3), 3)
                distances[side, k] = guess if near < guess < far and far > 2 * near else (near + far) / 2
    if np.all(abs(distances - 1) < _SKEWED):
        return None
    below, above = distances
    # The curve has not reached its final slopes 3 sds out, so they must differ by more than the distances do.
    middle, half = (above + below) / 2, (above - below) / 2 / (math.log(math.cosh(_REACH / 2)) * 2 / _REACH)
    return np.maximum([middle - half, middle + half], distances / 2)
