"""What the latent variables say of the fitted rows as a whole."""

from functools import partial

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design import responses
from pmglm.families.latents import BinaryThreshold, Latent, Threshold
from pmglm.posterior.checks import residuals
from pmglm.posterior.correction import over_fitted_rows
from pmglm.posterior.draws import Batch, Posterior
from pmglm.posterior.latents.recovery import Recovered
from pmglm.spec import Spec
from pmglm.summaries import Results, tails

MOST_OBSERVATIONS = 5000  # in a QQ plot


def units(spec: Spec) -> Floats:
    """How many observations, or trials, each row stands for."""
    return spec.weights * responses.units(spec.data)


def mean_eta(posterior: Posterior) -> Floats:
    """Each row's main linear predictor, at its posterior mean."""
    return np.concatenate(list(residuals.typical(posterior).map(lambda batch: batch.at["mu"].eta[:, 0])))


def r_squared(latent: Threshold, posterior: Posterior) -> Floats:
    """Under each draw, Var(eta) / (Var(eta) + the noise's variance), over observations."""
    centre = np.average(mean_eta(posterior), weights=units(posterior.spec))  # taken off, so that no digits cancel
    return over_fitted_rows(partial(_moments, latent, float(centre)), posterior, residuals.explained_share)[0]


def _moments(latent: Threshold, centre: float, posterior: Posterior) -> Floats:
    weights = units(posterior.spec)

    def one(batch: Batch) -> Floats:
        eta = batch.at["mu"].eta - centre
        terms = 1.0, latent.scale(batch.at) ** 2 * latent.noise.variance, eta**2, eta
        return np.stack([weights[batch.positions] @ np.broadcast_to(term, batch.at.shape) for term in terms])

    return sum(posterior.map(one), np.zeros(1))


def ordered_residuals(latent: Threshold, posterior: Posterior) -> Floats:
    """Observations x draws of (u - eta) / scale, sorted within each draw. Many observations are sampled at random."""
    spec = posterior.spec
    y, counts, single = spec.data["y"], spec.weights, latent
    positions = np.arange(len(y))
    if responses.unit(spec.data):
        counts = np.concatenate([counts * y, counts * (responses.units(spec.data) - y)])
        y, positions, single = (np.repeat([1.0, 0.0], len(y)), np.tile(positions, 2), BinaryThreshold(latent.noise))
    share = min(MOST_OBSERVATIONS / counts.sum(), 1.0)
    kept = posterior.rng("latent residuals").binomial(counts.astype(np.int64), share)
    y, positions = np.repeat(y, kept), np.repeat(positions, kept)

    def one(batch: Batch) -> Floats:
        u = single.draw(batch.at.given(y=y[batch.positions, None]), batch.rng)
        return (u - batch.at["mu"].eta) / single.scale(batch.at)

    return np.sort(posterior.stack(one, spec.rows.take(positions), "latent residuals"), axis=0)


def own_draws(latent: Latent, posterior: Posterior) -> Floats:
    """Draws from the latent's own distribution, pooled over observations taken at random."""
    weights = posterior.spec.weights
    chosen = posterior.rng("own latent").choice(len(weights), 200, p=weights / weights.sum())
    rows = posterior.spec.rows.take(chosen)
    return posterior.stack(lambda b: latent.draw(b.at.unobserved(), b.rng), rows, "own latent").ravel()


def tail_probabilities(posterior: Posterior) -> Floats:
    """The predictive probability of a response as far out as each row's, on its own side."""
    lower, upper = residuals.pit_ranges(posterior)
    return np.clip(np.minimum(upper, 1 - lower), 0.0, 1.0)


def structural_zeros(z: Recovered, codes: Ints, index: pd.Index, prob: float) -> pd.DataFrame:
    """For each group, the number of observations with z = 0. A row of weight w has w indicators."""
    spec, ends = z.posterior.spec, tails(prob)
    zeros = (spec.weights * (spec.data["y"] == 0)).astype(np.int64)

    def one(batch: Batch) -> tuple[Ints, Floats, Floats]:
        used = zeros[batch.positions] > 0
        weights, structural = zeros[batch.positions][used, None], 1 - z.mean(batch)[used]
        if z.sampled:
            counts = weights - z.sampled_totals(batch)[used]
        else:
            counts = 1 - z.draw(batch)[used]
            if (weights > 1).any():
                counts += batch.rng.binomial(weights - 1, structural)
        return codes[batch.positions][used], counts, weights[:, 0] * structural.mean(axis=1)

    totals, means = (np.zeros((len(index), z.posterior.size), np.min_scalar_type(zeros.sum())), np.zeros(len(index)))
    for groups, counts, expected in z.map(one):
        np.add.at(means, groups, expected)
        for group, row in zip(groups, counts.astype(totals.dtype), strict=True):
            totals[group] += row
    lower, upper = np.quantile(totals, ends, axis=1, method="inverted_cdf").astype(np.int64)
    observed = np.bincount(codes, zeros, len(index)).astype(np.int64)
    sd = [row.std() for row in totals]
    return Results({"zeros": observed, "mean": means, "sd": sd, "lower": lower, "upper": upper}, index)
