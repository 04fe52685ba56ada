"""Averages over the population of groups.

On one row, under one draw, the group effects add a normal vector to the predictors. It is written as loadings on
independent standard normals, so an average over groups is an integral with at most a dimension for each parameter
that has group terms.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Bools, Floats, Real
from pmglm.design import Predictor
from pmglm.families.at import At, Linked
from pmglm.posterior.draws import Posterior
from pmglm.spec import Part
from pmglm.terms import Block

type Covariance = Mapping[tuple[str, str], Floats]
"""Of what is added to each pair of predictors, in both orders. A pair that is not there is independent.

Each array is rows x draws, or 1 x draws if the rows share it.
"""

type Loadings = Mapping[str, Mapping[str, Floats]]
"""For each standard normal, under the name of the first predictor that it moves: its loading on each that it moves."""

SIZES = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0, 20.0, 50.0)
"""The sds for which there is a rule. Each element takes the first that is at least its own."""

SOBOL_POINTS = 256

_ROUNDING = 1e-10
_AT_ONCE = 16_384  # elements times points
_ASIDE = 0.5  # sds


def among_groups(
    posterior: Posterior, predictors: Mapping[str, tuple[Part, Predictor]], scales: Mapping[Block, Real] | None = None
) -> Covariance:
    """The covariance of the etas that these matrices give on the same rows. `scales` multiply some blocks' part."""
    loadings: dict[Block, dict[str, list[Floats]]] = defaultdict(dict)
    for name, (part, predictor) in predictors.items():
        for block in part.blocks:
            if block.lookup is not None and (root := block.population_root(posterior)) is not None:
                x = predictor.lookups[block.lookup].x[:, block.effects]
                x = x[:1] if (x == x[0]).all() else x
                loadings[block.whole][name] = [x @ column for column in root.transpose(2, 1, 0)]
    found: dict[tuple[str, str], Real] = {(name, name): np.zeros((1, posterior.size)) for name in predictors}
    for whole, by_name in loadings.items():
        for a, b in itertools.combinations_with_replacement(by_name, 2):
            own = sum(x * y for x, y in zip(by_name[a], by_name[b], strict=True))
            found[a, b] = found[b, a] = found.get((a, b), 0.0) + (scales[whole] * own if scales else own)
    return found


def given_other_levels(
    posterior: Posterior, predictors: Mapping[str, tuple[Part, Predictor]]
) -> tuple[dict[str, Floats], Covariance]:
    """The prior mean and covariance of what each row's own levels add to the etas, given all other levels' effects."""
    means: dict[str, Floats] = {}
    scales: dict[Block, Real] = defaultdict(float)
    for name, (part, predictor) in predictors.items():
        for block in part.blocks:
            if block.lookup is not None and (rows := predictor.lookups[block.lookup]).x.any():
                effects, scales[block.whole] = block.given_others(posterior, rows.codes)
                if not block.independent:
                    terms = (rows.x[:, k, None] * each for k, each in zip(block.effects, effects, strict=True))
                    means[name] = means.get(name, np.zeros((1, 1))) + sum(terms)
    return means, among_groups(posterior, predictors, scales)


def factorised(covariance: Covariance, order: Sequence[str] = ()) -> Loadings:
    """The columns of its Cholesky factor, in this order or its variances', less those that are 0 on every row."""
    found: dict[str, dict[str, Floats]] = {}
    names = [name for name in order if (name, name) in covariance] or [a for a, b in covariance if a == b]
    for k, name in enumerate(names):
        left = {b: covariance[name, b] for b in names[k:] if (name, b) in covariance}
        for earlier in (column for column in found.values() if name in column):
            left |= {b: left.get(b, 0.0) - earlier[name] * earlier[b] for b in names[k:] if b in earlier}
        if (kept := left[name] > _ROUNDING * covariance[name, name]).any():
            scale = kept / np.sqrt(np.where(kept, left[name], 1.0))
            found[name] = {b: value * scale for b, value in left.items()}
    return found


def added(loadings: Loadings, normals: Mapping[str, Real]) -> dict[str, Floats]:
    """What is added to each predictor, at these values of the normals."""
    found: dict[str, Floats] = {}
    for first, column in loadings.items():
        for name, loading in column.items():
            term = loading * normals[first]
            found[name] = found[name] + term if name in found else term
    return found


def shifted(at: At, shifts: Mapping[str, Floats]) -> At:
    """The same with something added to some of the predictors, or of the data columns."""
    etas = {name: Linked(at[name].eta + by, at[name].link) for name, by in shifts.items() if name in at.parameters}
    return at.having(**etas).given(**{name: at.data[name] + by for name, by in shifts.items() if name not in etas})


def in_random_groups(at: At, loadings: Loadings, normal: Callable[[str], Floats]) -> At:
    """The same in groups from the population. `normal` draws the standard normals of this name."""
    return shifted(at, added(loadings, {name: normal(name) for name in loadings}))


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
    loadings: Loadings,
    polynomial: Collection[str] = (),
    power: int = 1,
) -> list[Floats]:
    """The expectation of each of the function's arrays, when normals with these loadings are added to the etas.

    The function may grow as exp(power eta). The etas in which it is a `polynomial` need few points, whatever their sds.
    """
    typical = function(at)
    loadings = dict(loadings)
    for first in list(loadings):
        if _straight(function, at, loadings, first, typical):
            del loadings[first]
    if not loadings:
        return typical
    columns = loadings.values()
    variances = (sum(c[name] ** 2 for c in columns if name in c) * (name not in polynomial) for name in at.parameters)
    largest = np.sqrt(functools.reduce(np.maximum, variances))
    sizes = np.searchsorted(SIZES[:-1], largest)
    found = [np.empty(at.shape) for _ in typical]
    for size in np.unique(sizes):
        take, place = _selection(sizes == size, at.shape)
        some = at.map(take)
        own = {first: {name: take(x) for name, x in column.items()} for first, column in loadings.items()}
        rule = _rule(SIZES[size], len(own), power)
        for array, total in zip(found, _weighted_sums(function, some, own, len(found), *rule), strict=True):
            array[place] = total
    return found


def _weighted_sums(
    function: Callable[[At], list[Floats]], at: At, loadings: Loadings, arrays: int, points: Floats, weights: Floats
) -> Floats:
    """The rule applied to each of the function's arrays, of which there are this many.

    A few draws with huge sds need a great many points. Such elements become one row, and the points become the rows.
    """
    shape, totals = at.shape, np.zeros((arrays, *at.shape))
    if (count := _AT_ONCE // math.prod(shape)) < 2:
        for point, weight in zip(points, weights, strict=True):
            values = function(shifted(at, added(loadings, dict(zip(loadings, point, strict=True)))))
            for total, value in zip(totals, values, strict=True):
                total += weight * value
        return totals

    def row(array: Floats) -> Floats:
        return np.broadcast_to(array, shape).reshape(1, -1)

    flat, own = at.map(row), {first: {name: row(x) for name, x in column.items()} for first, column in loadings.items()}
    for some in (slice(start, start + count) for start in range(0, len(points), count)):
        moved = shifted(flat, added(own, dict(zip(own, points[some].T[:, :, None], strict=True))))
        for total, value in zip(totals, function(moved), strict=True):
            total += (weights[some] @ np.broadcast_to(value, moved.shape)).reshape(shape)
    return totals


def _straight(
    function: Callable[[At], list[Floats]], at: At, loadings: Loadings, first: str, typical: list[Floats]
) -> bool:
    """Whether the function is linear in this normal, as E[y] is under the identity link, or is not changed by it.

    The other normals are held away from 0, where a slope that only groups have would hide this one's curve.
    """
    others = dict.fromkeys(loadings, _ASIDE)

    def along(z: float) -> list[Floats]:
        return function(shifted(at, added(loadings, others | {first: z})))

    above, below, centre = along(1.0), along(-1.0), along(0.0) if len(loadings) > 1 else typical
    return all(
        (abs(up + down - 2 * middle) <= 1e-13 * (abs(up) + abs(down))).all()
        for up, down, middle in zip(above, below, centre, strict=True)
    )


def _selection(mask: Bools, shape: tuple[int, ...]) -> tuple[Callable[[Floats], Floats], Any]:
    """A function that takes the mask's elements from an array, and their index in an array of the whole shape."""
    if mask.shape == (1, shape[-1]) and shape[-1] > 1:  # whole draws are taken, so what rows share stays shared
        return lambda array: array if array.shape[-1] == 1 else array.compress(mask[0], axis=1), np.s_[:, mask[0]]
    whole = np.broadcast_to(mask, shape)
    return lambda array: np.broadcast_to(array, shape)[whole], whole
