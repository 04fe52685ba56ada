"""What is unknown of a held-out row, as independent standard normals that each add to some of its predictors."""

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design import Matrices
from pmglm.families.at import At
from pmglm.geometry.deviations import change
from pmglm.posterior.draws import Posterior
from pmglm.posterior.population import shifted

type Terms = dict[str, dict[str, Floats]]
"""For each normal, under the name of the first predictor that it moves: its loading on each that it moves."""

_ROUNDING = 1e-10


def at_readings(rows: Matrices) -> Matrices:
    """The rows with each uncertain predictor held at its reading."""
    return rows.with_readings(lambda readings: readings.holding(readings.names))


def normal_terms(posterior: Posterior, at: At, rows: Matrices, sds: dict[str, Floats]) -> tuple[At, Terms]:
    """The centre and the terms, for rows `at_readings` to whose predictors unseen groups add normals with these sds.

    Given a row's readings and no response, its true values add a normal vector. The terms are the columns of the
    Cholesky factor of the whole covariance, less those that are 0, so there are no more than the row needs.
    """
    if rows.readings is None or not rows.readings.uncertain.any():
        return at, {name: {name: sd} for name, sd in sds.items()}
    normal = posterior.given(rows.readings)
    slopes = {part.name: own for part in posterior.spec.parts if (own := posterior.slopes(part))}
    means, loadings = normal.mean, {name: normal.loadings(own) for name, own in slopes.items()}

    def covariance(a: str, b: str) -> Real:
        shared = sum(x * y for x, y in zip(loadings.get(a, ()), loadings.get(b, ()), strict=False))
        return shared + (sds.get(a, 0.0) ** 2 if a == b else 0.0)

    terms: Terms = {}
    names = [name for name in at.parameters if name in slopes or name in sds]
    for k, name in enumerate(names):
        left = {b: covariance(name, b) - sum(term[name] * term[b] for term in terms.values()) for b in names[k:]}
        if (kept := left[name] > _ROUNDING * covariance(name, name)).any():
            scale = kept / np.sqrt(np.where(kept, left[name], 1.0))
            terms[name] = {b: value * scale for b, value in left.items()}
    return shifted(at, {name: change(own, means) for name, own in slopes.items()}), terms


def added(terms: Terms, normals: dict[str, Floats]) -> dict[str, Floats]:
    """What the terms add to each predictor, at these values of their normals."""
    found: dict[str, Floats] = {}
    for first, loadings in terms.items():
        for name, loading in loadings.items():
            found[name] = found.get(name, 0.0) + loading * normals[first]
    return found
