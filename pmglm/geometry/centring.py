"""Partial centring, which removes the funnel between coefficients and their learned scale.

Few rows in a group call for a non-centred effect, and many for a centred one. Here each level takes what suits it, at
each value of the scale. Let its likelihood be roughly exp(r'b - b'Ib / 2). With b = Lu and u ~ Normal(0, 1), the
posterior of u is then normal with precision RR' = 1 + L'IL, and the sampler moves z in

    u = R^-T (R^-1 L'r + z).

This is a change of variables with its Jacobian, 1 / det R, so the posterior is exact whatever I and r are. The nearer
they are to the truth, the nearer z is to a standard normal that is independent of the scale. See Papaspiliopoulos,
Roberts and Sköld (2007), "A general framework for the parametrization of hierarchical models".
"""

from collections.abc import Sequence

from pmglm.arrays import Real
from pmglm.numerics import ops
from pmglm.numerics.triangles import Triangle, cholesky


def partly_centred(
    factor: Triangle, information: Triangle, pull: Sequence[Real], z: Sequence[Real]
) -> tuple[list[Real], list[Real], Real]:
    """b, u and log(1 / det R), from L, the lower triangle of I, r and z."""
    span = range(len(z))

    def transposed_times(vector: Sequence[Real]) -> list[Real]:
        return [sum(factor[i][j] * vector[i] for i in span[j:]) for j in span]

    product = [transposed_times([information[max(i, j)][min(i, j)] for i in span]) for j in span]
    precision = [transposed_times([product[j][i] for j in span]) for i in span]
    root = cholesky([[precision[i][j] + float(i == j) for j in range(i + 1)] for i in span])
    t: list[Real] = []
    for i, value in enumerate(transposed_times(pull)):
        t.append((value - sum(root[i][j] * t[j] for j in range(i))) / root[i][i])
    u: list[Real] = [0.0 for _ in span]
    for i in reversed(span):
        u[i] = (t[i] + z[i] - sum(root[j][i] * u[j] for j in span[i + 1 :])) / root[i][i]
    return [sum(factor[i][j] * u[j] for j in range(i + 1)) for i in span], u, -sum(ops.log(root[i][i]) for i in span)


def centre_and_scale(mean: Real, sd: Real, information: Real, peak: Real = 0.0) -> tuple[Real, Real]:
    """For one Normal(mean, sd) coefficient whose likelihood has this peak: b = centre + scale * z."""
    (deviation,), _, log_jacobian = partly_centred([[sd]], [[information]], [information * (peak - mean)], [0.0])
    return mean + deviation, sd * ops.exp(log_jacobian)
