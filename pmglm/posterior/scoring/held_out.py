"""The predictive density of rows that a fit has not seen, with unseen groups and true predictors integrated out.

Given a draw, the effects of unseen groups add a normal term to a row's linear predictor, and so do the true values of
its uncertain predictors. Drawing that term blindly fails when the likelihood is much narrower than the population,
since hardly any draw lands on it. So it is drawn from the population times a normal approximation of the row's
likelihood, and weighted back.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from pmglm.arrays import Bools, Floats, Ints, Real
from pmglm.design import Matrices, Predictor
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.posterior.draws import Batch, Posterior
from pmglm.posterior.population import Covariance, Loadings, added, given_other_levels, shifted
from pmglm.posterior.scoring.normal_terms import at_readings, normal_terms
from pmglm.posterior.scoring.psis import log_sum_exp
from pmglm.spec import Part, Spec

_GRID = np.linspace(-10, 10, 201)
_BLIND = 8  # one draw in this many comes from the population alone, which bounds the weights
_NODES = {1: 13, 2: 11}  # of quadrature in each dimension, by the number of dimensions
_FEWEST_NODES = 4  # in more dimensions
_TEMPER = 0.7  # widens the proposal beyond the normal approximation


type Proposal = Callable[[Mapping[str, Floats]], tuple[Real, Real]]
"""Roughly a standard normal's mean and sd, given y and these values of other normals."""

type Chosen = dict[Part, dict[int | None, Bools]]  # by part and group term, the levels whose effects to integrate out


def log_likelihood(posterior: Posterior, at: At, rows: Matrices) -> Floats:
    """Rows x draws of the log density at these rows, whose argument this is.

    A row's true predictors are integrated out, given its readings. Their own draws have seen its response, and
    importance sampling cannot undo that.
    """
    found = posterior.spec.family.compiled("log_density", at)
    if rows.readings and len(some := np.flatnonzero(rows.readings.uncertain)):
        rows = at_readings(rows.take(some))
        at = posterior.at(rows, {name: column[some, 0] for name, column in at.data.items()})
        found[some] = _by_quadrature(posterior.spec.family, *normal_terms(posterior, at, rows, {}))
    return found


def log_predictive(posterior: Posterior, positions: Ints) -> Floats:
    """log p(y | the rows that have weight), for one observation of each of the rows at these positions."""

    def one(batch: Batch, groups: Covariance) -> Floats:
        return _sampled(posterior.spec.family, *normal_terms(posterior, batch.at, batch.rows, groups), batch.rng)

    return _without(posterior, _levels(posterior.spec, 0), positions, one)


def alone(posterior: Posterior, function: Callable[[Floats], Floats]) -> tuple[Ints, Floats] | None:
    """The positions of observations that are alone in a group, and the function of their rows x draws of
    log-likelihood with that group's effects integrated out. None if there are none, or too many dimensions.

    Such an observation is all that is known of its effects, so importance sampling cannot undo its pull on
    them, and Pareto k often fails to say so. Integrating them out first does (Vehtari and others 2016).
    """
    spec = posterior.spec
    levels, lone = _levels(spec, 1), np.zeros(len(spec.rows), dtype=bool)
    for part, block, _, rows in spec.looked_up():
        if block.lookup in levels.get(part, ()):
            lone |= levels[part][block.lookup][rows.codes]
    if not lone.any() or len(levels) not in _NODES:
        return None

    def one(batch: Batch, groups: Covariance) -> Floats:
        return function(_by_quadrature(spec.family, *normal_terms(posterior, batch.at, batch.rows, groups)))

    return np.flatnonzero(lone), _without(posterior, levels, np.flatnonzero(lone), one)


def _levels(spec: Spec, weight: int) -> Chosen:
    """The levels whose rows' weights add up to this."""
    found: Chosen = {}
    for part, block, levels, rows in spec.looked_up():
        if levels.population and (chosen := np.bincount(rows.codes, spec.weights, block.levels) == weight).any():
            found.setdefault(part, {})[block.lookup] = chosen
    return found


def _without(
    posterior: Posterior, levels: Chosen, positions: Ints, function: Callable[[Batch, Covariance], Floats]
) -> Floats:
    """The function of batches with these levels at their prior means, and of the covariance that they add."""
    rows = at_readings(posterior.spec.rows.take(positions))
    kept = {part.formula: _only(terms, part.predictor(rows), False) for part, terms in levels.items() if part.formula}

    def one(batch: Batch) -> Floats:
        own = {p.name: (p, _only(terms, p.predictor(rows).take(batch.positions))) for p, terms in levels.items()}
        means, covariance = given_other_levels(posterior, own)
        return function(replace(batch, at=shifted(batch.at, means)), covariance)

    batches = posterior.map(one, replace(rows, predictors={**rows.predictors, **kept}), "held out")
    return np.concatenate(list(batches), axis=-1)


def _only(levels: dict[int | None, Bools], predictor: Predictor, chosen: bool = True) -> Predictor:
    """The predictor with the columns of group effects set to 0, except on rows of these levels, or of the others."""
    groups = (
        replace(rows, x=rows.x * ((levels[number][rows.codes, None] if number in levels else False) == chosen))
        for number, rows in enumerate(predictor.lookups)
    )
    return replace(predictor, lookups=tuple(groups))


def _sampled(family: Family, at: At, terms: Loadings, rng: np.random.Generator) -> Floats:
    """The log of the mean density over draws, where the predictors have these further normal terms."""
    draws = at.shape[1]
    blind = np.arange(draws) % _BLIND == 0
    guided: dict[str, Floats] = {}
    population, log_ratio = {}, np.zeros(at.shape)
    for name, proposal in _proposals(family, at, terms).items():
        mean, scale = proposal(guided)
        normals = rng.standard_normal(at.shape)
        u = np.where(blind, normals, mean + scale * normals)
        log_ratio += (u**2 - ((u - mean) / scale) ** 2) / 2 - np.log(scale)
        guided[name], population[name] = u, normals
    found = _log_density(family, shifted(at, added(terms, guided)))
    if terms:
        found -= np.logaddexp(math.log(blind.mean()), np.log1p(-blind.mean()) + log_ratio)
    # A draw that puts the row beyond a constraint gives it no distribution, so only the others count.
    inside = _inside(family, shifted(at, added(terms, population)))
    return log_sum_exp(found) - np.log(np.maximum(inside.sum(axis=1), 1))


def _by_quadrature(family: Family, at: At, terms: Loadings) -> Floats:
    """The log density under each draw, with the normal terms integrated out by adaptive Gauss-Hermite."""
    nodes, weights = special.roots_hermitenorm(_NODES.get(len(terms), _FEWEST_NODES))
    log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
    proposals = _proposals(family, at, terms)
    total = np.full(at.shape, -np.inf)
    for point in itertools.product(range(len(nodes)), repeat=len(terms)):
        normals: dict[str, Floats] = {}
        log_weight = 0.0
        for k, (name, proposal) in zip(point, proposals.items(), strict=True):
            mean, scale = proposal(normals)
            u = mean + scale * nodes[k]
            normals[name], log_weight = u, log_weight + log_weights[k] + np.log(scale) - u**2 / 2
        total = np.logaddexp(total, log_weight + _log_density(family, shifted(at, added(terms, normals))))
    return total


def _proposals(family: Family, at: At, terms: Loadings) -> dict[str, Proposal]:
    """Each term's, last first. So the main predictor's is given the dispersion, which sets its width."""
    return {name: _proposal(family, at, name, terms) for name in reversed(list(terms))}


def _proposal(family: Family, at: At, name: str, terms: Loadings) -> Proposal:
    """For the standard normal u of a term, which adds sd u to the named predictor."""
    sd, main, dispersion = terms[name][name], family.parameters[0].name, family.dispersion
    key, power = (dispersion.parameter, dispersion.power) if dispersion else ("", 0.0)

    def approximation(of: str) -> tuple[Floats, Floats, Floats]:
        """The main term's leaves the dispersion where it is."""
        return _approximation(family, at, of, {k: x for k, x in terms[of].items() if (of, k) != (main, key)})

    centre, slope, curvature = approximation(name)

    def scaled(gain: Real) -> tuple[Floats, Floats]:
        gained = gain * curvature * sd**2
        return gain * sd * (slope - curvature * (at[name].eta - centre)) / (1 + gained), (1 + _TEMPER * gained) ** -0.5

    def given(known: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        noise = at[key].eta - at[key].eta.mean(axis=1, keepdims=True)  # draws can differ hugely in it
        noise = noise + sum(terms[k][key] * u for k, u in known.items() if key in terms[k])
        found = scaled(np.exp(power * noise))
        if key not in terms[name]:
            return found
        moved = terms[name][key] * found[0]  # the term itself moves it too, and the wider proposal is the safer
        return scaled(np.exp(power * noise + np.minimum(power * moved, 0)))

    if dispersion and name == main:
        if any(key in loadings for loadings in terms.values()):
            return given
        fixed = given({})
    elif name == key and main in terms:  # a row informs it as the square of the noise's share of its variance
        fixed = scaled((1 + approximation(main)[2] * terms[main][main] ** 2) ** -2)
    else:
        fixed = scaled(1.0)
    return lambda _: fixed


def _approximation(family: Family, at: At, name: str, loadings: Mapping[str, Floats]) -> tuple[Floats, Floats, Floats]:
    """A centre, and the slope there and minus the curvature of a parabola that stands in for each row's
    log-likelihood. It matches the mean and variance of likelihood x population, found on narrowing grids."""
    centre, variance = at[name].eta.mean(axis=1, keepdims=True), loadings[name] ** 2
    prior = np.maximum(variance.mean(axis=1, keepdims=True) + at[name].eta.var(axis=1, keepdims=True), 1e-200)
    typical = at.map(lambda array: array.mean(axis=1, keepdims=True))
    rates = {
        other: (loading * loadings[name]).mean(axis=1, keepdims=True) / prior for other, loading in loadings.items()
    }
    mean, sd = np.zeros_like(centre), np.sqrt(prior)
    for _ in range(5):
        grid = mean + sd * _GRID
        height = _log_density(
            family, shifted(typical, {other: rate * grid for other, rate in rates.items()} | {name: grid})
        ) - grid**2 / (2 * prior)
        mass = np.nan_to_num(np.exp(height - log_sum_exp(height)[:, None]), nan=1 / len(_GRID))
        mean = (mass * grid).sum(axis=1, keepdims=True)
        spread = np.sqrt((mass * (grid - mean) ** 2).sum(axis=1, keepdims=True))
        sd = np.maximum(spread, sd * (_GRID[1] - _GRID[0]))
    curvature = np.maximum(1 / sd**2 - 1 / prior, 0.0)
    return centre, mean * (curvature + 1 / prior), curvature


def _inside(family: Family, at: At) -> Bools:
    inside = (constraint.slack(at) > 0 for constraint in family.constraints)
    return functools.reduce(np.logical_and, inside, np.ones(at.shape, dtype=bool))


def _log_density(family: Family, at: At) -> Floats:
    found = family.compiled("log_density", at)
    return np.where(_inside(family, at) & ~np.isnan(found), found, -np.inf)
