"""Averages over the population of groups.

On one row, under one draw, all the group effects of a predictor add up to one normal variable. So an
average over groups is an integral with a dimension for each parameter that has group terms.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Bools, Floats, Real
from pmglm.design import Predictor
from pmglm.families.at import At, Linked
from pmglm.posterior.draws import Posterior
from pmglm.spec import Part
from pmglm.terms import Block

SIZES = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0, 20.0, 50.0)
"""The sds for which there is a rule. Each element takes the first that is at least its own."""

SOBOL_POINTS = 256


def spreads(posterior: Posterior, part: Part, predictor: Predictor) -> Floats:
    """The sd of eta among groups, as rows x draws, or as 1 x draws if the rows share it."""
    return np.sqrt(covariance(posterior, part, predictor, predictor))


def covariance(posterior: Posterior, part: Part, first: Predictor, second: Predictor) -> Floats:
    """The covariance among groups of the etas that two sets of matrices give on the same rows."""
    return sum((_among_groups(posterior, block, first, second) for block in part.blocks), np.zeros((1, posterior.size)))


def _among_groups(posterior: Posterior, block: Block, first: Predictor, second: Predictor) -> Real:
    """One block's share of that."""
    total: Real = 0.0
    if block.lookup is not None and (root := block.population_root(posterior)) is not None:
        pair = (predictor.lookups[block.lookup].x[:, block.effects] for predictor in (first, second))
        a, b = (x[:1] if (x == x[0]).all() else x for x in pair)
        for column in root.transpose(2, 1, 0):
            left = a @ column
            total = total + left * (left if second is first else b @ column)
    return total


def given_other_levels(posterior: Posterior, part: Part, predictor: Predictor) -> tuple[Floats, Floats]:
    """The prior mean and sd of what each row's own levels add to eta, given the effects of all other levels."""
    mean = variance = np.zeros((1, posterior.size))
    for block in part.blocks:
        if block.lookup is not None and (rows := predictor.lookups[block.lookup]).x.any():
            means, share = block.given_others(posterior, rows.codes)
            if not block.independent:
                mean = mean + sum(rows.x[:, k, None] * each for k, each in zip(block.effects, means, strict=True))
            variance = variance + share * _among_groups(posterior, block, predictor, predictor)
    return mean, np.sqrt(variance)


def shifted(at: At, shifts: Mapping[str, Floats]) -> At:
    """The same with something added to some of the predictors."""
    return at.having(**{name: Linked(at[name].eta + by, at[name].link) for name, by in shifts.items()})


@functools.cache
def _rule(sd: float, dimensions: int, power: int = 1) -> tuple[Floats, Floats]:
    """Points and weights for the expectation over independent standard normals z of a function of sd z.

    The trapezoid rule converges faster than Gauss-Hermite for a steep logistic curve. Its step follows
    the sd, and its reach allows for exp(power sd z), which moves the mass out to z = power sd. The relative
    error is about 1e-4 or less. In three dimensions and more, Sobol's points give about 1e-2 or less.
    """
    if dimensions > 2:
        from scipy.stats import qmc

        uniform = qmc.Sobol(dimensions, scramble=False).random(SOBOL_POINTS) + 0.5 / SOBOL_POINTS
        return special.ndtri(uniform), np.full(SOBOL_POINTS, 1 / SOBOL_POINTS)
    step, reach = 1.1 / np.hypot(1, sd), 4.5 + min(power * sd, 10)
    line = step * np.arange(-(reach // step), reach // step + 1)
    points = np.stack(np.meshgrid(*[line] * dimensions), axis=-1).reshape(-1, dimensions)
    points = points[np.linalg.norm(points, axis=1) <= reach]
    weights = np.exp(-0.5 * (points**2).sum(axis=1))
    return points, weights / weights.sum()


def integrate(
    function: Callable[[At], list[Floats]],
    at: At,
    sds: Mapping[str, Floats],
    polynomial: Collection[str] = (),
    power: int = 1,
) -> list[Floats]:
    """The expectation of each of the function's arrays, when normals with these sds are added to the etas.

    The function may grow as exp(power eta). The etas in which it is a `polynomial` need few points, whatever their sds.
    """
    typical = function(at)
    sds = {name: sd for name, sd in sds.items() if not _straight(function, at, name, sd, typical)}
    if not sds:
        return typical
    largest = functools.reduce(np.maximum, (sd * (name not in polynomial) for name, sd in sds.items()))
    sizes = np.searchsorted(SIZES[:-1], largest)
    found = [np.empty(at.shape) for _ in typical]
    for size in np.unique(sizes):
        take, place = _selection(sizes == size, at.shape)
        some, some_sds = at.map(take), {name: take(sd) for name, sd in sds.items()}
        totals = np.zeros((len(found), *some.shape))
        for point, weight in zip(*_rule(SIZES[size], len(sds), power), strict=True):
            shifts = {name: z * sd for z, (name, sd) in zip(point, some_sds.items(), strict=True)}
            for total, value in zip(totals, function(shifted(some, shifts)), strict=True):
                total += weight * value
        for array, total in zip(found, totals, strict=True):
            array[place] = total
    return found


def _straight(function: Callable[[At], list[Floats]], at: At, name: str, sd: Floats, typical: list[Floats]) -> bool:
    """Whether the function is linear in this eta, as E[y] is under the identity link, or is not changed by it."""
    above, below = (function(shifted(at, {name: shift})) for shift in (sd, -sd))
    return all(
        (abs(up + down - 2 * middle) <= 1e-13 * (abs(up) + abs(down))).all()
        for up, down, middle in zip(above, below, typical, strict=True)
    )


def _selection(mask: Bools, shape: tuple[int, ...]) -> tuple[Callable[[Floats], Floats], Any]:
    """A function that takes the mask's elements from an array, and their index in an array of the whole shape."""
    if mask.shape == (1, shape[-1]) and shape[-1] > 1:  # whole draws are taken, so what rows share stays shared
        return lambda array: array if array.shape[-1] == 1 else array.compress(mask[0], axis=1), np.s_[:, mask[0]]
    whole = np.broadcast_to(mask, shape)
    return lambda array: np.broadcast_to(array, shape)[whole], whole
