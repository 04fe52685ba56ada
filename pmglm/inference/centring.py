"""The parameterisation of blocks with a learned scale, which removes their funnels.

Few rows in a group call for a non-centred effect, and many for a centred one. Here each level takes
what suits it, at each value of the scale. Let its likelihood be roughly exp(r'b - b'Ib / 2), where
r = h - C (earlier coefficients). With b = Lu, u ~ Normal(0, 1), the posterior of u is then normal with
precision RR' = 1 + L'IL, and NUTS samples z in

    u = R^-T (R^-1 L'r + z).

This is a change of variables with its Jacobian, so the posterior is exact whatever I, h and C are.
The nearer they are to the truth, the nearer z is to a standard normal that is independent of the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.numerics import ops
from pmglm.numerics.triangles import Triangle, cholesky
from pmglm.terms import LevelBlock


class Wide(LevelBlock):
    """Ordinary coefficients that are so many, for the rows, that they form a funnel with the dispersion.

    They keep their own priors. They are treated as a block only in a basis that makes both their prior
    and their information diagonal.
    """

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return [[1.0]]


@dataclass(frozen=True, eq=False)
class Guide:
    """I, h and C for each level of a block. Rows of h and C go effect by effect, and within that by level."""

    information: Floats  # levels x width x width
    shift: Floats
    cross: sparse.csr_array  # over the whole vector of coefficients
    power: float = 0.0  # all three grow as exp(power * (dispersion - reference))
    reference: float = 0.0
    basis: tuple[Floats, Floats] | None = None  # for a wide block: coefficients = basis[0] @ b + basis[1]


def add_block(
    program: Program,
    block: LevelBlock,
    guide: Guide,
    hypers: Sequence[Ints],
    z: Ints,
    coefficients: Ints,
    dispersion: int,
) -> Ints:
    """Add the stages from z to a block. Returns a row of cells for each effect, and then for each derived value."""
    r = program.sparse(-guide.cross, coefficients, guide.shift)
    data = {**block.data, "power": guide.power, "reference": guide.reference}
    data |= {f"I {i} {j}": guide.information[:, i, j] for i in range(block.width) for j in range(i + 1)}
    inputs = [dispersion, *hypers, *r.reshape(block.width, -1), *z.reshape(block.width, -1)]
    outputs = program.map(traced(_conditional, (type(block), block.width), len(inputs), tuple(data)), inputs, data)
    return outputs if guide.basis is None else program.dense(guide.basis[0], outputs[0], guide.basis[1])[None]


def _conditional(
    option: tuple[type[LevelBlock], int], inputs: Sequence[Real], data: Mapping[str, Real]
) -> tuple[list[Real], Real]:
    kind, width = option
    hypers, r, z, span = inputs[1 : -2 * width], inputs[-2 * width : -width], inputs[-width:], range(width)
    factor, gain = kind.factor(hypers, data), ops.exp(data["power"] * (inputs[0] - data["reference"]))

    def transposed_times(vector: Sequence[Real]) -> list[Real]:
        return [sum(factor[i][j] * vector[i] for i in span[j:]) for j in span]

    product = [transposed_times([data[f"I {max(i, j)} {min(i, j)}"] for i in span]) for j in span]
    precision = [transposed_times([product[j][i] for j in span]) for i in span]
    root = cholesky([[gain * precision[i][j] + float(i == j) for j in range(i + 1)] for i in span])
    t: list[Real] = []
    for i, value in enumerate(transposed_times(r)):
        t.append((gain * value - sum(root[i][j] * t[j] for j in range(i))) / root[i][i])
    u: dict[int, Real] = {}
    for i in reversed(span):
        u[i] = (t[i] + z[i] - sum(root[j][i] * u[j] for j in span[i + 1 :])) / root[i][i]
    coefficients = [sum(factor[i][j] * u[j] for j in range(i + 1)) for i in span]
    prior = 0.0 if kind is Wide else sum(-0.5 * u[i] ** 2 for i in span)
    return [*coefficients, *kind.derive(hypers, data)], prior - sum(ops.log(root[i][i]) for i in span)
