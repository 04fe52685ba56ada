"""What is unknown of a held-out row, as independent standard normals that each add to some of its predictors."""

import itertools
from collections.abc import Iterable

from pmglm.arrays import Real
from pmglm.design import Matrices
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.geometry.deviations import change
from pmglm.posterior.draws import Posterior
from pmglm.posterior.population import Covariance, Loadings, factorised, shifted


def at_readings(rows: Matrices) -> Matrices:
    """The rows with each uncertain predictor held at its reading."""
    return rows.with_readings(lambda readings: readings.holding(readings.names))


def normal_terms(posterior: Posterior, at: At, rows: Matrices, groups: Covariance) -> tuple[At, Loadings]:
    """The centre and the terms, for rows `at_readings` to whose predictors unseen groups add this covariance.

    Given a row's readings and no response, its true values add a normal vector too.
    """
    if rows.readings is None or not rows.readings.uncertain.any():
        return at, factorised(groups, _order(posterior.spec.family, groups, at.parameters))
    normal = posterior.given(rows.readings)
    slopes = {part.name: own for part in posterior.spec.parts if (own := posterior.slopes(part))}
    loadings = {name: normal.loadings(own) for name, own in slopes.items()}
    names = [name for name in at.parameters if name in slopes or (name, name) in groups]
    covariance: dict[tuple[str, str], Real] = {
        (a, b): groups.get((a, b), 0.0)
        + sum(x * y for x, y in zip(loadings.get(a, ()), loadings.get(b, ()), strict=False))
        for a, b in itertools.product(names, repeat=2)
    }
    terms = factorised(covariance, _order(posterior.spec.family, groups, names))
    return shifted(at, {name: change(own, normal.mean) for name, own in slopes.items()}), terms


def _order(family: Family, groups: Covariance, names: Iterable[str]) -> list[str]:
    """The main predictor is last if groups tie it to a further parameter. Its term then leaves that one alone."""
    main = family.parameters[0].name
    tied = any((main, parameter.name) in groups for parameter in family.parameters if not parameter.main)
    return sorted(names, key=lambda name: tied and name == main)
