"""Residuals, probability integral transforms (PIT) and R-squared."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Real
from pmglm.design import responses
from pmglm.errors import PmglmError
from pmglm.families.support import Kind
from pmglm.posterior.checks.observations import expectations, outcomes
from pmglm.posterior.correction import over_fitted_rows
from pmglm.posterior.draws import Batch, Posterior
from pmglm.posterior.scoring import held_out, psis

_EDGE = 2.0**-53  # the distance from 1 to the next probability


def uniform_within(lower: Real, upper: Real, rng: np.random.Generator) -> Floats:
    """A random point in each range of probabilities. Under the model it is uniform on (0, 1)."""
    return lower + (upper - lower) * rng.random(np.broadcast_shapes(np.shape(lower), np.shape(upper)))


def normal_scores(probabilities: Floats) -> Floats:
    """Standard normal quantiles, which stop at +-8.2, where probabilities near 1 run out of digits."""
    return special.ndtri(np.clip(probabilities, _EDGE, 1 - _EDGE))


def pit_ranges(posterior: Posterior, leave_out: bool = False) -> Floats:
    """2 x rows: the range of the predictive CDF that each y covers, given all the data or the rest."""
    family = posterior.spec.family
    length = psis.tail_length(posterior.size, 1.0) if leave_out else 0

    def one(batch: Batch) -> Floats:
        weights: Real = 1 / posterior.size
        if leave_out:
            weights = np.exp(psis.loo_weights(held_out.log_likelihood(posterior, batch.at, batch.rows), length)[0])
        return np.stack([(weights * end).sum(axis=1) for end in family.cdf_range(batch.at)])

    # A row's own true predictors follow its response, so they are drawn afresh.
    rows = posterior.spec.rows.with_readings(lambda readings: replace(readings, fitted=False))
    return np.concatenate(list(posterior.map(one, rows if posterior.spec.uncertain else None)), axis=1)


def typical(posterior: Posterior) -> Posterior:
    """One draw, which puts every parameter at its posterior mean on the scale of its link."""
    values = {name: draws.mean(axis=(0, 1), keepdims=True) for name, draws in posterior.values.items()}
    for part in posterior.spec.parts:
        if part.constant:
            mean = posterior.coefficients(part).mean(keepdims=True)
            values[part.variable.name] = part.parameter.link.inverse(mean)
    return replace(posterior, values=values)


def fitted(posterior: Posterior) -> Floats:
    """Each row's E[y] at the typical draw; per trial if there are trials, and of the code for a category."""
    family = posterior.spec.family
    return typical(posterior).stack(
        lambda batch: family.mean(batch.at) if family.categories else expectations(family, batch.at)[0]
    )[:, 0]


def pearson(posterior: Posterior) -> Floats:
    """(y - E[y]) / sd[y] at the typical draw; NaN where y is censored."""
    family = posterior.spec.family

    def one(batch: Batch) -> Floats:
        at = batch.at
        if family.support.kind is Kind.UNORDERED:  # the root of the sum over categories of (y - E[y])^2 / E[y]
            means = [p * responses.units(at.data) for p in family.probabilities(at)]
            seen = outcomes(family, family.as_response(at.data))
            return np.sqrt(sum((y - mean) ** 2 / mean for y, mean in zip(seen, means, strict=True)))
        if np.isinf(variance := family.variance(at)).any():
            raise PmglmError("The fitted variance is infinite, so there are no Pearson residuals. Use 'quantile'.")
        return np.where(responses.exact(at.data), (at.y - family.mean(at)) / np.sqrt(variance), np.nan)

    return typical(posterior).stack(one)[:, 0]


def deviance(posterior: Posterior) -> Floats:
    """The signed root of each row's share of the deviance, at the typical draw."""
    family = posterior.spec.family

    def one(batch: Batch) -> Floats:
        at = batch.at
        share = 2 * (family.saturated(at) - family.log_density(at)) * family.deviance_factor(at)
        sign = np.sign(responses.position(at.data) - family.mean(at))
        return np.sqrt(np.maximum(share, 0.0)) * (1.0 if family.support.kind is Kind.UNORDERED else sign)

    return typical(posterior).stack(one)[:, 0]


def r_squared(posterior: Posterior) -> Floats:
    """Under each draw, Var(E[y]) / (Var(E[y]) + mean Var[y]) over observations (Gelman and others 2019)."""
    spec = posterior.spec
    weights, unordered = spec.weights * (responses.units(spec.data) > 0), spec.family.support.kind is Kind.UNORDERED
    centre = 0.0 if unordered else weights @ fitted(posterior) / weights.sum()  # taken off, so that no digits cancel
    return over_fitted_rows(partial(_moments, centre), posterior, explained_share)[0]


def _moments(centre: float, posterior: Posterior) -> Floats:
    spec, family = posterior.spec, posterior.spec.family
    weights = spec.weights * (responses.units(spec.data) > 0)

    def one(batch: Batch) -> Floats:
        at, used = batch.at, weights[batch.positions] > 0
        if family.support.kind is Kind.UNORDERED:
            means = family.probabilities(at)
            noise = sum(p * (1 - p) for p in means) / responses.units(at.data)
        else:
            units = responses.units(at.data)
            means, noise = [family.mean(at) / units - centre], family.variance(at) / units**2
        terms = [1.0, noise, sum(mean**2 for mean in means), *means]
        return np.stack([weights[batch.positions][used] @ np.broadcast_to(t, at.shape)[used] for t in terms])

    return sum(posterior.map(one), np.zeros(1))


def explained_share(sums: Floats) -> Floats:
    """1 x draws of R-squared, from weighted sums of: 1, the noise's variance, the means' squares, and each mean."""
    noise, squares, *means = sums[1:] / sums[0]
    explained = np.maximum(squares - sum(mean**2 for mean in means), 0.0)
    return (explained / (explained + noise))[None]
