"""The number of claims behind a Tweedie response."""

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.families import compound, variates
from pmglm.families.at import At, Linked
from pmglm.families.kernels import evaluate
from pmglm.families.latents.base import Latent, Moments
from pmglm.numerics import ops


def _log_mass(n: Real, at: At) -> Real:
    return compound.log_term(n, at["log m"].eta, at["alpha"].eta) - at["log sum"].eta


class Claims(Latent):
    """n ~ Poisson(rate), and y is the sum of n gamma claims. Given y, n does not depend on mu, and is 0 if y is."""

    name, title = "n", "number of claims"

    def formulas(self, at: At) -> Moments:
        if not at.observed:
            rate = ops.exp(compound.log_rate(at, at["mu"].log))
            return rate, rate
        mean, variance = compound.Series.at(at).moments
        return ops.where(at.y > 0, mean, 0.0), ops.where(at.y > 0, variance, 0.0)

    def law(self, at: At) -> list[Real]:
        """The mode of n given y, and what `_log_mass` reads."""
        series = compound.Series.at(at)
        return [series.peak[0], series.log_m, series.alpha, series.log_sum]

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        if not at.observed:
            rate = np.minimum(self.mean(at), variates.LARGEST_RATE)
            return np.where(rate >= 0, rng.poisson(np.nan_to_num(rate)), np.nan)
        found, positive = np.zeros(at.shape), np.broadcast_to(at.y > 0, at.shape)
        mode, *rest = evaluate(self, "law", at.select(positive))
        law = At(dict(zip(("log m", "alpha", "log sum"), map(Linked, rest), strict=True)), {})
        found[positive] = variates.log_concave(_log_mass, law, mode, 1, rng)
        return found
