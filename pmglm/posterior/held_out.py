"""The predictive density of rows that a fit has not seen, with unseen groups' effects integrated out.

Given a draw, the effects of unseen groups add a normal term to a row's linear predictor. Drawing that term
blindly fails when the likelihood is much narrower than the population, since hardly any draw lands on it.
So it is drawn from the population times a normal approximation of the row's likelihood, and weighted back.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design import Predictor
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.families.kernels import compiled
from pmglm.posterior.draws import Block, Posterior
from pmglm.posterior.population import shifted, spreads
from pmglm.posterior.psis import log_sum_exp
from pmglm.spec import Grouped, Part

_GRID = np.linspace(-10, 10, 201)
_BLIND = 8  # one draw in this many comes from the population alone, which bounds the weights
_TEMPER = 0.7  # widens the proposal beyond the normal approximation


def log_predictive(posterior: Posterior, positions: Ints) -> Floats:
    """log p(y | the rows that have weight), for one observation of each of the rows at these positions."""
    spec, values = posterior.spec, dict(posterior.values)
    unseen: dict[Part, dict[int, Bools]] = {}  # by group term, which of its levels have no weight
    for part in spec.parts:
        for term in part.blocks:
            if isinstance(term, Grouped):
                codes = part.predictor(spec.rows).groups[term.group].codes
                empty = np.bincount(codes, spec.weights, term.levels) == 0
                if empty[codes[positions]].any():
                    unseen.setdefault(part, {})[term.group] = empty
                    values |= {v.name: np.where(empty, 0.0, values[v.name]) for v in term.variables}

    def one(block: Block) -> Floats:
        sds = {
            part.name: spreads(posterior, part, _only(empty, part.predictor(block.rows)))
            for part, empty in unseen.items()
        }
        return _integrated(spec.family, block.at, sds, block.rng)

    typical = replace(posterior, values=values)
    return np.concatenate(list(typical.map(one, spec.rows.take(positions), "held out")))


def _only(levels: dict[int, Bools], predictor: Predictor) -> Predictor:
    """The predictor with the columns of group effects set to 0, except on rows of these levels."""
    groups = (
        replace(rows, x=rows.x * (levels[number][rows.codes, None] if number in levels else 0.0))
        for number, rows in enumerate(predictor.groups)
    )
    return replace(predictor, groups=tuple(groups))


def _integrated(family: Family, at: At, sds: dict[str, Floats], rng: np.random.Generator) -> Floats:
    """The log of the mean density over draws, where the named predictors have further normal terms."""
    draws = at.shape[1]
    blind = np.arange(draws) % _BLIND == 0
    guided, population, log_ratio = {}, {}, np.zeros(at.shape)
    for name, sd in sds.items():
        eta, variance = at[name].eta, sd**2
        centre, slope, curvature = _approximation(family, at, name, variance)
        mean = sd * (slope - curvature * (eta - centre)) / (1 + curvature * variance)
        scale = (1 + _TEMPER * curvature * variance) ** -0.5
        normals = rng.standard_normal(at.shape)
        u = np.where(blind, normals, mean + scale * normals)
        log_ratio += (u**2 - ((u - mean) / scale) ** 2) / 2 - np.log(scale)
        guided[name], population[name] = sd * u, sd * normals
    terms = _log_density(family, shifted(at, guided))
    if sds:
        terms -= np.logaddexp(math.log(blind.mean()), np.log1p(-blind.mean()) + log_ratio)
    # A draw that puts the row beyond a wall gives it no distribution, so only the others count.
    return log_sum_exp(terms) - np.log(np.maximum(_inside(family, shifted(at, population)).sum(axis=1), 1))


def _approximation(family: Family, at: At, name: str, variance: Floats) -> tuple[Floats, Floats, Floats]:
    """A centre, and the slope there and minus the curvature of a parabola that stands in for each row's
    log-likelihood. It matches the mean and variance of likelihood x population, found on narrowing grids."""
    centre = at[name].eta.mean(axis=1, keepdims=True)
    prior = np.maximum(variance.mean(axis=1, keepdims=True) + at[name].eta.var(axis=1, keepdims=True), 1e-200)
    typical = at.map(lambda array: array.mean(axis=1, keepdims=True))
    mean, sd = np.zeros_like(centre), np.sqrt(prior)
    for _ in range(5):
        grid = mean + sd * _GRID
        height = _log_density(family, shifted(typical, {name: grid})) - grid**2 / (2 * prior)
        mass = np.nan_to_num(np.exp(height - log_sum_exp(height)[:, None]), nan=1 / len(_GRID))
        mean = (mass * grid).sum(axis=1, keepdims=True)
        spread = np.sqrt((mass * (grid - mean) ** 2).sum(axis=1, keepdims=True))
        sd = np.maximum(spread, sd * (_GRID[1] - _GRID[0]))
    curvature = np.maximum(1 / sd**2 - 1 / prior, 0.0)
    return centre, mean * (curvature + 1 / prior), curvature


def _inside(family: Family, at: At) -> Bools:
    inside = (wall.slack(at) > 0 for wall in family.walls)
    return functools.reduce(np.logical_and, inside, np.ones(at.shape, dtype=bool))


def _log_density(family: Family, at: At) -> Floats:
    found = compiled(family, "log_density", at)
    return np.where(_inside(family, at) & ~np.isnan(found), found, -np.inf)
