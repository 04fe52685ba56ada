"""The likelihood's curvature, and the normal approximation of a formula's coefficients that it gives."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Real
from pmglm.spec import Part, Spec
from pmglm.spec.default_normal import WIDTH


def row_curvature(spec: Spec, part: Part, etas: Sequence[Real], data: Mapping[str, Real], weights: Floats) -> Floats:
    """Minus the second derivative of each row's weighted log-likelihood by this part's predictor; 0 if negative."""
    kernel, k = spec.family.likelihood_kernel(tuple(data)), spec.parts.index(part)
    step, columns = 1e-5 * part.default.unit, {**data, "weight": weights, "barrier": 0.0}
    below, above = (
        kernel([eta + sign * step if i == k else eta for i, eta in enumerate(etas)], columns)[1 + k] for sign in (-1, 1)
    )
    return np.maximum(np.nan_to_num((below - above) / (2 * step), posinf=0.0), 0)


def coefficient_root(part: Part, columns: list[int], x: Floats, curvature: Floats) -> Floats:
    """An upper-triangular root of (X'WX + P)^-1, for these columns' values x, curvatures W and priors' precision P.

    A prior that is not normal counts as a very wide one. QR keeps the digits that X'WX would lose.
    """
    spreads = part.spreads[columns]
    sds = np.array([getattr(part.priors[j], "values", {}).get("sigma", np.inf) for j in columns]) * spreads
    prior = np.diag(1 / np.minimum(sds, 100 * WIDTH * part.default.unit))
    if part.joint:
        mixed = np.isin(columns, part.joint.columns)
        prior[mixed] = (part.joint.over(columns)[0] * spreads[:, None] / spreads / sds[:, None])[mixed]
    factor = np.linalg.qr(np.vstack([x / spreads * np.sqrt(curvature)[:, None], prior]), mode="r")
    return np.triu(np.linalg.inv(factor * np.sign(np.diag(factor))[:, None])) / spreads[:, None]


def diagonalised(mixing: Floats, information: sparse.csr_array) -> tuple[Floats, Floats]:
    """d and the rotation Q such that Q'S'HSQ = diag(d), for the information H about effects Sz with independent z."""
    sizes, axes = np.linalg.eigh(mixing.T @ (information @ mixing))
    return np.maximum(sizes, 0), axes
