"""The latent variables of every observation, where a row's weight or its trials make it stand for several."""

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints
from pmglm.families.at import At
from pmglm.families.latents import Claims, Gated, Indicator, Latent
from pmglm.families.latents.conjugate import GammaLatent
from pmglm.posterior.draws import Batch
from pmglm.posterior.latents.recovery import Recovered

_MOST_COPIES = 50  # of a row's latent that are drawn one by one
_MOST_SORTED = 1500  # observations in a sorted sample


def counts(recovered: Recovered) -> Ints:
    """How many of the latent each fitted row has. Each trial has its own u, and shares any other latent."""
    return recovered.posterior.spec.latent_units.counts.astype(np.int64)


def totals(recovered: Recovered, batch: Batch, held: Ints) -> Floats:
    """Rows x draws: the sum of the `held` latents on each row. A row with one has that of `Recovered.draw`."""
    if recovered.by_draws:
        return recovered.sampled_totals(batch)
    latent, at, found = recovered.latent, batch.at, recovered.draw(batch)
    if not (sides := latent.sides(at)):
        found = np.where(held[:, None] > 0, found, 0.0)
        _add_copies(found, latent, at, held - 1, batch.rng)
        return found
    found = np.where(held[:, None] == 1, found, 0.0)
    cases = (recovered.posterior.spec.weights[batch.positions] * at.y[:, 0]).astype(np.int64)
    for side, copies in (("cases", cases), ("rest", held - cases)):
        _add_copies(found, *sides[side], copies * (held > 1), batch.rng)
    return found


def group_means(recovered: Recovered, codes: Ints, groups: int) -> Floats:
    """Groups x draws: the mean over each group's observations, or NaN if it has none."""
    held = counts(recovered)

    def one(batch: Batch) -> tuple[Ints, Floats]:
        present, places = np.unique(codes[batch.positions], return_inverse=True)
        members = sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
        return present, members @ totals(recovered, batch, held[batch.positions])

    found = recovered.posterior.room_for(groups, "or fewer groups")
    found.fill(0.0)
    for present, sums in recovered.map(one):
        found[present] += sums
    sizes = np.bincount(codes, held, groups)
    found /= np.where(sizes > 0, sizes, np.nan)[:, None]
    return found


def own_means(recovered: Recovered) -> Floats:
    """Each row's expected latent before its response is seen."""
    latent = recovered.latent
    return np.concatenate(list(recovered.map(lambda batch: latent.mean(batch.at.unobserved()).mean(axis=1))))


def ordered(recovered: Recovered) -> tuple[Floats, Floats]:
    """Observations x draws, sorted within each draw: the latents given the responses, and from their own distribution.

    Under a right model the two are alike, which posterior means are not, being shrunk. Of many observations
    some are taken at random.
    """
    latent, held = recovered.latent, counts(recovered)
    kept = recovered.posterior.rng("sorted latents").binomial(held, min(_MOST_SORTED / held.sum(), 1.0))

    def one(batch: Batch) -> Floats:
        rows = np.repeat(np.arange(len(batch.rows)), kept[batch.positions])
        if not len(rows):
            return np.empty((2, 0, recovered.posterior.size))
        at, first = _take(batch.at, rows), np.diff(rows, prepend=-1) > 0
        if recovered.by_draws:
            given = recovered.sampled_firsts(batch, rows)
        else:
            given = np.where(first[:, None], recovered.draw(batch)[rows], latent.draw(at, batch.rng))
        return np.stack([given, latent.draw(at.unobserved(), batch.rng)])

    given, own = np.sort(np.concatenate(list(recovered.map(one)), axis=1), axis=1)
    return given, own


def _take(at: At, rows: Ints) -> At:
    count = at.shape[0]
    return at.map(lambda array: np.broadcast_to(array, (count, np.shape(np.atleast_2d(array))[1]))[rows])


def _add_copies(found: Floats, latent: Latent, at: At, copies: Ints, rng: np.random.Generator) -> None:
    """Add to each row the sum of this many draws, which are independent given the parameters."""
    at_once = copies > (0 if isinstance(latent, Indicator | GammaLatent) else _MOST_COPIES)
    if len(rows := np.flatnonzero(at_once)):
        found[rows] += _sum(latent, _take(at, rows), copies[rows, None], rng)
    for done in range(copies[~at_once].max(initial=0)):
        rows = np.flatnonzero(~at_once & (copies > done))
        found[rows] += latent.draw(_take(at, rows), rng)


def _sum(latent: Latent, at: At, copies: Ints, rng: np.random.Generator) -> Floats:
    """One draw of a sum, with its exact mean and variance.

    Indicators sum to a binomial and gamma variables to a gamma. The sum of many others is nearly normal, or
    nearly gamma if they are a mixture of gammas.
    """
    mean, variance = latent.moments(at)
    if isinstance(latent, Indicator):
        return rng.binomial(copies, mean).astype(float)
    if isinstance(latent, GammaLatent | Gated):
        return rng.gamma(copies * mean**2 / variance, variance / mean)
    found = copies * mean + np.sqrt(copies * np.maximum(variance, 0.0)) * rng.standard_normal(at.shape)
    return np.maximum(np.rint(found), copies * (at.y > 0)) if isinstance(latent, Claims) else found
