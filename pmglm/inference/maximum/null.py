"""The null model, against which the null deviance is measured."""

from collections.abc import Mapping

import numpy as np

from pmglm.arrays import Floats
from pmglm.inference.modes.climb import summit
from pmglm.spec import Spec


def null_predictors(spec: Spec, fitted: Mapping[str, Floats]) -> dict[str, Floats]:
    """The best predictors with nothing but intercepts, or cutpoints, and any offset in the main formula.

    What is fixed stays so, and a fixed coefficient counts as an offset.
    """
    kernel = spec.family.likelihood_kernel(tuple(spec.data))
    data = {**spec.data, "weight": spec.weights, "barrier": 0.0}
    etas = dict(fitted)
    for part in spec.parts:
        if part.parameter.main or part.parameter.cutpoint:
            etas[part.name] = part.eta(part.predictor(spec.rows), part.fixed_coefficients)
    levels = [(k, part) for k, part in enumerate(spec.parts) if part.parameter.main or part.parameter.cutpoint]
    free = [k for k, part in levels if part.intercept and 0 not in part.fixed]
    if not free:  # as in R, a formula with no intercept has none in its null model
        return etas
    parts = [spec.parts[k] for k in free]

    def shifted(point: Floats) -> dict[str, Floats]:
        return {**etas, **{part.name: etas[part.name] + value for part, value in zip(parts, point, strict=True)}}

    def objective(point: Floats) -> tuple[float, Floats]:
        height, *slopes = (float(np.sum(rows, where=used)) for rows in kernel(list(shifted(point).values()), data))
        return height if np.isfinite(height + sum(slopes)) else -np.inf, np.array(slopes)[free]

    used = spec.weights > 0
    start, units = np.array([(p.default.centre - p.means @ p.fixed_coefficients, p.default.unit) for p in parts]).T
    return shifted(summit(objective, start, np.diag(units / np.sqrt(spec.weights.sum())), 1e-8).point)
