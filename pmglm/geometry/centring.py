"""Partial centring, which removes the funnel between coefficients and their learned scale.

Few rows in a group call for a non-centred effect, and many for a centred one. Here each level takes what suits it, at
each value of the scale. Let its likelihood be roughly exp(r'b - b'Ib / 2). With b = Lu and u ~ Normal(0, 1), the
posterior of u is then normal with precision RR' = 1 + L'IL, and the sampler moves z in

    u = R^-T (R^-1 L'r + z).

This is a change of variables with its Jacobian, 1 / det R, so the posterior is exact whatever I and r are. The nearer
they are to the truth, the nearer z is to a standard normal that is independent of the scale. See Papaspiliopoulos,
Roberts and Sköld (2007), "A general framework for the parametrization of hierarchical models".
"""

from collections.abc import Callable, Sequence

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
    u = _about_the_mean(root, transposed_times(pull), z)
    return [sum(factor[i][j] * u[j] for j in range(i + 1)) for i in span], u, -sum(ops.log(root[i][i]) for i in span)


def centred_in_turn(
    factor: Triangle,
    information: Triangle,
    pull: Sequence[Real],
    z: Sequence[Real],
    count: int,
    gain: Callable[[Sequence[Real]], Real],
) -> tuple[list[Real], list[Real], Real]:
    """The same, where I and r of the first `count` effects are multiplied by a `gain` that depends on the others.

    So it is with a group's mean and its log sigma. I has nothing between the two sets. The others are taken from their
    marginal under a gain of 1, and then the first given those. In b itself the precision is P + I, with P = (LL')^-1.
    """
    span, first = range(len(z)), range(count)
    columns = [_forward(factor, [float(i == j) for i in span]) for j in span]  # of the inverse of L
    prior = [[sum(columns[i][k] * columns[j][k] for k in span[max(i, j) :]) for j in span] for i in span]

    def given(by: Real, size: int) -> tuple[Triangle, list[Real]]:
        gains = [by if i < count else 1.0 for i in span]
        precision = [[prior[i][j] + gains[i] * information[i][j] for j in range(i + 1)] for i in span[:size]]
        return cholesky(precision), [gains[i] * pull[i] for i in span[:size]]

    whole, r = given(1.0, len(z))
    others = _about_the_mean(whole, r, z)[count:]
    root, r = given(gain(others), count)
    r = [r[i] - sum(entry * b for entry, b in zip(prior[i][count:], others, strict=True)) for i in first]
    b = [*_about_the_mean(root, r, z[:count]), *others]
    log_jacobian = -sum(ops.log((root if i < count else whole)[i][i] * factor[i][i]) for i in span)
    return b, _forward(factor, b), log_jacobian


def _forward(root: Triangle, values: Sequence[Real]) -> list[Real]:
    """R^-1 values."""
    found: list[Real] = []
    for row, value in zip(root, values, strict=True):
        found.append((value - sum(entry * each for entry, each in zip(row, found, strict=False))) / row[-1])
    return found


def _about_the_mean(root: Triangle, pull: Sequence[Real], z: Sequence[Real]) -> list[Real]:
    """R^-T (R^-1 pull + z)."""
    span, t = range(len(z)), _forward(root, pull)
    u: list[Real] = [0.0 for _ in span]
    for i in reversed(span):
        u[i] = (t[i] + z[i] - sum(root[j][i] * u[j] for j in span[i + 1 :])) / root[i][i]
    return u


def centre_and_scale(mean: Real, sd: Real, information: Real, peak: Real = 0.0) -> tuple[Real, Real]:
    """For one Normal(mean, sd) coefficient whose likelihood has this peak: b = centre + scale * z."""
    (deviation,), _, log_jacobian = partly_centred([[sd]], [[information]], [information * (peak - mean)], [0.0])
    return mean + deviation, sd * ops.exp(log_jacobian)
