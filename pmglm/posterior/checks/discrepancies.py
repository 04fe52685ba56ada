"""Statistics of the data and of replicates, under each draw (Gelman, Meng and Stern 1996).

Each is built from sums over observations, so that a batch of rows at a time is enough.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Floats
from pmglm.design import responses
from pmglm.errors import PmglmError
from pmglm.families.support import Kind
from pmglm.posterior.checks.observations import Observations, binned, orderings, outcomes
from pmglm.posterior.checks.residuals import normal_scores, uniform_within
from pmglm.posterior.draws import Batch

_FAR = 3.0  # a Pearson residual beyond this is in the tails
_FEW_COLUMNS = 8
_CELLS = 2**22  # observations x draws held at once for a user's statistic


@dataclass(frozen=True, eq=False)
class Statistic:
    name: str
    values: Floats  # 2 x draws: for the data, and for the replicate
    high: str  # what it means if the data's is too high
    low: str | None = None  # and too low; None if that is no fault


def built_in(observations: Observations, subgroup: bool) -> list[Statistic]:
    """The statistics that suit the kind of response."""
    size, family = len(observations), observations.family
    kind, edges = family.support.kind, observations.bin_edges(int(np.clip(size // 10, 4, 10)))
    sums: dict[str, Floats] = {}
    for more in observations.map(lambda batch: _sums(observations, edges, batch), "check"):
        for name, value in more.items():
            join = {"maximum": np.maximum, "minimum": np.minimum}.get(name, np.add)
            sums[name] = join(sums[name], value) if name in sums else value
    found = [
        Statistic(f"share of {level}", sums[f"total {code}"] / observations.units, "under-predicted", "over-predicted")
        for code, level in enumerate(family.categories)
    ]
    if kind is Kind.BINARY or (subgroup and not family.categories):
        name = "share of events" if kind is Kind.BINARY else "mean"
        found.append(Statistic(name, sums["total 0"] / size, "under-predicted", "over-predicted"))
    if "zeros" in sums:
        found.append(Statistic("share of zeros", sums["zeros"] / size, "excess zeros", "too few zeros"))
    if "ones" in sums:
        found.append(Statistic("share of ones", sums["ones"] / size, "excess ones", "too few ones"))
    if family.cells:
        dispersion = sums["pearson"] / size / (len(family.cells) - 1)
        found.append(Statistic("dispersion", dispersion, "over-dispersed", "under-dispersed"))
    if kind in (Kind.COUNT, Kind.TRIALS) and not subgroup:
        errors = sums["bins 0"][:2].sum(axis=1)
        sums["squares"] = _given_total(sums["squares"], errors)
        if "zeros" in sums:
            zeros = np.round(_given_total(sums["zeros"], errors)).clip(0, size)
            found.append(Statistic("zeros given the total", zeros / size, "excess zeros", "too few zeros"))
    if "squares" in sums:
        found += _shape(sums, size, continuous=kind is Kind.CONTINUOUS)
    bins = [sums[f"bins {k}"] for k in range(len(edges))]
    if len(observations.posterior.spec.parts[0].labels) > _FEW_COLUMNS:
        bins = [_without_trend(own) for own in bins]
    misfit = sum(map(_chi_squared, bins))
    return [*found, Statistic("calibration", np.asarray(misfit), "miscalibrated")]


def _given_total(values: Floats, errors: Floats) -> Floats:
    """The same, with each replicate's value moved, by regression, to where its total would be the data's.

    The fit has matched the data's total, while a replicate's is free, and in counts the total drives the
    zeros and the spread. Left in, that noise hides real faults (Bayarri and Berger 2000).
    """
    centred = errors[1] - errors[1].mean()
    slope = (values[1] - values[1].mean()) @ centred / max(centred @ centred, 1e-300)
    return values - slope * (errors - errors[0])


def _without_trend(sums: Floats) -> Floats:
    """The errors and variances of `_chi_squared`, less a straight line through the bins' normal scores.

    Each of many columns adds its own noise to a draw's prediction, so the highest predictions are too high and the
    lowest too low, however right the model. That noise is near normal.
    """
    count = sums.shape[1]
    densities = np.exp(-(special.ndtri(np.arange(count + 1) / count) ** 2) / 2)
    line = -np.diff(densities)[:, None]  # in proportion to a normal's mean in each of equal bins
    line = line - (line * sums[2]).sum(axis=0) / np.maximum(sums[2].sum(axis=0), 1e-300)
    slopes = (line * sums[:2]).sum(axis=1, keepdims=True) / np.maximum((line**2 * sums[2]).sum(axis=0), 1e-300)
    return np.concatenate([sums[:2] - slopes * line * sums[2], sums[2:]])


def _shape(sums: Mapping[str, Floats], size: int, continuous: bool) -> Iterator[Statistic]:
    dispersion = sums["squares"] / size
    yield Statistic("dispersion", dispersion, "over-dispersed", "under-dispersed")
    if continuous:
        yield Statistic("skewness", sums["cubes"] / size / dispersion**1.5, "right skew", "left skew")
        yield Statistic("tails", sums["fourths"] / size / dispersion**2, "heavy tails", "light tails")
        yield Statistic("even spread", _chi_squared(sums["spread"]), "uneven spread")
    else:
        yield Statistic("tails", sums["far"] / size, "heavy tails", "light tails")
    if "minimum" in sums:
        yield Statistic("minimum", sums["minimum"], "short left tail", "long left tail")
    yield Statistic("maximum", sums["maximum"], "long right tail", "short right tail")


def _sums(observations: Observations, edges: list[Floats], batch: Batch) -> dict[str, Floats]:
    """The batch's share of every sum. The first axis tells the data from the replicate."""
    family, at, support = observations.family, batch.at, observations.family.support
    y, expected = observations.pair(batch), orderings(family, at)
    sums = {}
    for k, (mean, outcome) in enumerate(zip(expected, outcomes(family, y), strict=True)):
        sums[f"total {k}"] = outcome.sum(axis=1)
        if support.discrete:
            errors = outcome - mean * responses.units(at.data)
            variance = mean * (1 - mean) * responses.units(at.data) if family.categories else family.variance(at)
            if family.cells:
                squares = errors**2 / np.maximum(mean * responses.units(at.data), 1e-300)
                sums["pearson"] = sums.get("pearson", 0.0) + squares.sum(axis=1)
        else:  # a replicate's quantile residuals are standard normal, whatever the family
            scores = normal_scores(uniform_within(*family.cdf_range(at), batch.rng))
            errors, variance = np.stack([scores, batch.rng.standard_normal(at.shape)]), 1.0
        sums[f"bins {k}"] = binned(mean, edges[k], [*errors, variance])
    if family.categories or support.kind is Kind.BINARY:
        return sums
    squares = errors**2 / np.maximum(variance, 1e-300)
    sums |= {"squares": squares.sum(axis=1), "maximum": y.max(axis=1)}
    if support.low == 0 and support.closed:
        sums["zeros"] = (y == 0).sum(axis=1)
    elif not support.discrete:
        sums["minimum"] = y.min(axis=1)
    if 1 in support.atoms:
        sums["ones"] = (y == 1).sum(axis=1)
    if support.discrete:
        return sums | {"far": (squares > _FAR**2).sum(axis=1)}
    return sums | {
        "cubes": (squares * errors).sum(axis=1),
        "fourths": (squares**2).sum(axis=1),
        "spread": binned(mean, edges[0], [*(squares - 1), np.array(2.0)]),
    }


def _chi_squared(sums: Floats) -> Floats:
    """The sum over bins of error^2 / variance, from the data's and replicate's errors and their variance."""
    return (sums[:2] ** 2 / np.where(sums[2] > 0, sums[2], np.inf)).sum(axis=1)


def own(observations: Observations, functions: Mapping[str, Callable[[Any], Any]]) -> list[Statistic]:
    """The user's functions of the whole response, for which replicates are made a few draws at a time."""
    posterior, step = observations.posterior, max(1, _CELLS // len(observations))
    dtype = np.int64 if observations.family.support.discrete else float
    flat = {name: v.reshape(1, posterior.size, *v.shape[2:]) for name, v in posterior.values.items()}
    found = np.empty((len(functions), 2, posterior.size))
    for start in range(0, posterior.size, step):
        some = replace(posterior, values={name: v[:, start : start + step] for name, v in flat.items()})
        y = np.concatenate(list(observations.map(observations.pair, ("own", start), some)), axis=1)
        for side, draw in np.ndindex(2, some.size):
            if side == 0 and start + draw > 0 and not observations.censored:
                found[:, 0, start + draw] = found[:, 0, 0]
                continue
            for k, (name, function) in enumerate(functions.items()):
                found[k, side, start + draw] = _number(name, function(y[side, :, draw].astype(dtype)))
    return [
        Statistic(name, values, "higher than the model gives", "lower than the model gives")
        for name, values in zip(functions, found, strict=True)
    ]


def _number(name: str, value: Any) -> float:
    number = np.asarray(value)
    if number.size != 1 or number.dtype.kind not in "biuf":
        raise PmglmError(
            f"The statistic {name!r} must return one number for an array of responses, as np.median does, "
            f"but it returned {type(value).__name__} of size {number.size:,}."
        )
    return float(number.item())
