"""The predictive density of rows that a fit has not seen, with unseen groups and true predictors integrated out.

Given a draw, the effects of unseen groups add a normal term to a row's linear predictor, and so do the true values of
its uncertain predictors. Drawing that term blindly fails when the likelihood is much narrower than the population,
since hardly any draw lands on it. So it is drawn from the population times a normal approximation of the row's
likelihood, and weighted back.
"""

import functools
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
_WIDE = 1.5  # the sd of the proposal for a term that may have two modes
_EVEN = np.linspace(-4.5, 4.5, 37)  # the nodes for such a term, in those sds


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
    for part, block, levels, _ in spec.looked_up():
        if levels.population and (chosen := spec.totals.levels[levels.text] == weight).any():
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
    """The log density under each draw, with the normal terms integrated out by adaptive quadrature."""
    proposals = list(_proposals(family, at, terms).items())

    def given(normals: Mapping[str, Floats]) -> Floats:
        if len(normals) == len(terms):
            return _log_density(family, shifted(at, added(terms, normals)))
        name, proposal = proposals[len(normals)]
        (mean, scale), total = proposal(normals), np.full(at.shape, -np.inf)
        for node, log_weight in _rule(len(terms), _has_two_modes(family, name, terms)):
            u = mean + scale * node
            total = np.logaddexp(total, log_weight - u**2 / 2 + given({**normals, name: u}))
        return total + np.log(scale)

    return given({})


@functools.cache
def _rule(dimensions: int, even: bool) -> list[tuple[float, float]]:
    """Nodes and log weights for an integral over the line, divided by sqrt(2 pi): Gauss-Hermite's, or even ones."""
    if even:
        return [(node, math.log((_EVEN[1] - _EVEN[0]) / math.sqrt(2 * math.pi))) for node in _EVEN]
    nodes, weights = special.roots_hermitenorm(_NODES.get(dimensions, _FEWEST_NODES))
    return list(zip(nodes, np.log(weights / weights.sum()) + nodes**2 / 2, strict=True))


def _has_two_modes(family: Family, name: str, terms: Loadings) -> bool:
    """Whether this is a further parameter's term, beside the mean's. Either of the two may explain a far row."""
    main, further = family.parameters[0].name, [each.name for each in family.parameters if not each.main]
    return name in further and (main in terms[name] or terms.keys() == {main, name})


def _proposals(family: Family, at: At, terms: Loadings) -> dict[str, Proposal]:
    """Each term's. The main predictor's is last, and so is given the parameters that set its width."""
    names = [parameter.name for parameter in reversed(family.parameters) if parameter.name in terms]
    return {name: _proposal(family, at, name, terms) for name in names}


def _proposal(family: Family, at: At, name: str, terms: Loadings) -> Proposal:
    """For the standard normal u of a term, which adds sd u to the named predictor."""
    sd, main, dispersion = terms[name][name], family.parameters[0].name, family.dispersion
    key, power = (dispersion.parameter, dispersion.power) if dispersion else ("", 0.0)

    def approximation(of: str) -> tuple[Floats, Floats, Floats]:
        """The main term's leaves the dispersion where it is, and spans all that the terms add to its predictor."""
        loadings = {k: x for k, x in terms[of].items() if (of, k) != (main, key)}
        if of == main:
            loadings[of] = np.sqrt(sum(own[of] ** 2 for own in terms.values() if of in own))
        return _approximation(family, at, of, loadings)

    if name == main and not dispersion and any(_has_two_modes(family, other, terms) for other in terms):
        return functools.partial(_refitted, family, at, terms)
    centre, slope, curvature = approximation(name)

    def scaled(gain: Real, shift: Real = 0.0) -> tuple[Floats, Floats]:
        gained, pull = gain * curvature * sd**2, slope - curvature * (at[name].eta + shift - centre)
        return gain * sd * pull / (1 + gained), (1 + _TEMPER * gained) ** -0.5

    def given(known: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        noise = at[key].eta - at[key].eta.mean(axis=1, keepdims=True)  # draws can differ hugely in it
        shifts = added({k: terms[k] for k in known}, known)
        noise = noise + shifts.get(key, 0.0)
        found = scaled(np.exp(power * noise), shifts.get(name, 0.0))
        if key not in terms[name]:
            return found
        moved = terms[name][key] * found[0]  # the term itself moves it too, and the wider proposal is the safer
        return scaled(np.exp(power * noise + np.minimum(power * moved, 0)))

    if dispersion and name == main:
        if len(terms) > 1 or key in terms[name]:
            return given
        fixed = given({})
    elif name == key and main in terms:  # a row informs it as the square of the noise's share of its variance
        fixed = scaled((1 + approximation(main)[2] * terms[main][main] ** 2) ** -2)
    else:
        fixed = scaled(1.0)
    return lambda _: (fixed[0] / 2, _WIDE) if _has_two_modes(family, name, terms) else fixed


def _refitted(family: Family, at: At, terms: Loadings, known: Mapping[str, Floats]) -> tuple[Floats, Floats]:
    """The main term's proposal where no power of a dispersion gives its width, from the others at these values."""
    main = family.parameters[0].name
    return _proposal(family, shifted(at, added({k: terms[k] for k in known}, known)), main, {main: terms[main]})({})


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
