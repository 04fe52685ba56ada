"""Independent proposals for a few scales, whose gradient would cost more than their density.

A Metropolis-Hastings step is exact whatever the proposal is. One that is close to the posterior, with heavier tails,
is nearly always accepted, and then gives a fresh draw for a single evaluation of the density.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pmglm.arrays import Floats

_LEAST_TO_REFIT = 20  # distinct draws near one peak
_POWERS = np.linspace(-0.6, 0.9, 16) + 1e-6


@dataclass(frozen=True, eq=False)
class Proposal:
    """y is Student's t with this centre and root, where y = (exp(power (x - origin)) - 1) / power, element by element.

    That is Box and Cox's transform of exp(x). It takes away the long left tail of the log of an sd that may be 0.
    The powers never exceed 1, so that the posterior's tail there stays lighter than the proposal's.
    """

    origin: Floats
    powers: Floats
    centre: Floats
    root: Floats
    nu: float

    @classmethod
    def around(cls, mode: Floats, root: Floats, nu: float = 10.0) -> "Proposal":
        return cls(mode, np.full(len(mode), 1e-6), np.zeros(len(mode)), 1.2 * root, nu)

    def log_density(self, x: Floats) -> Floats:
        """For each row of x, up to a constant that depends on the dimension alone."""
        scaled = self.powers * (x - self.origin)
        z = np.linalg.solve(self.root, (np.expm1(scaled) / self.powers - self.centre).T)
        log_jacobian = scaled.sum(axis=1) - np.linalg.slogdet(self.root)[1]
        return log_jacobian - (self.nu + len(self.root)) / 2 * np.log1p((z * z).sum(axis=0) / self.nu)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Nearly this many rows of x: a y beyond the transform's range is left out."""
        z = rng.standard_normal((count, len(self.root))) / np.sqrt(rng.chisquare(self.nu, (count, 1)) / self.nu)
        scaled = self.powers * (self.centre + z @ self.root.T)
        return self.origin + np.log1p(scaled[(scaled > -1).all(axis=1)]) / self.powers

    def dispersal(self, rng: np.random.Generator) -> Floats:
        """A point spread wider than the posterior, before any refit."""
        return self.origin + np.clip(1.5 * self.root @ rng.standard_normal(len(self.root)), -1, 1)

    def refitted(self, x: Floats) -> "Proposal":
        """The one of greatest likelihood for these draws, as far as there are enough of them to say."""
        origin = np.median(x, axis=0)
        gaps = x - origin
        y = np.expm1(_POWERS[:, None, None] * gaps) / _POWERS[:, None, None]
        best = np.argmax(np.outer(_POWERS, gaps.mean(axis=0)) - np.log(y.std(axis=1)), axis=0)
        y = y[best, :, np.arange(len(best))]
        distinct = len(np.unique(x[:, 0]))
        trust = distinct / (distinct + 3 * len(origin))
        covariance = trust * np.atleast_2d(np.cov(y)) + (1 - trust) * self.root @ self.root.T
        return Proposal(origin, _POWERS[best], y.mean(axis=1), np.linalg.cholesky(covariance), self.nu)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A proposal at each of several peaks, so that a single step can go from one to another."""

    parts: tuple[Proposal, ...]
    shares: Floats

    def _by_part(self, x: Floats) -> Floats:
        return np.array([part.log_density(x) for part in self.parts]) + np.log(self.shares)[:, None]

    def log_density(self, x: Floats) -> Floats:
        return special.logsumexp(self._by_part(x), axis=0)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        counts = rng.multinomial(count, self.shares)
        return rng.permutation(np.vstack([part.draw(n, rng) for part, n in zip(self.parts, counts, strict=True)]))

    def dispersal(self, rng: np.random.Generator) -> Floats:
        return self.parts[rng.integers(len(self.parts))].dispersal(rng)

    def refitted(self, x: Floats) -> "Mixture":
        """Each part to the draws that it explains best. One that explains none keeps a small share."""
        best = self._by_part(x).argmax(axis=0)
        own = [x[best == k] for k in range(len(self.parts))]
        parts = (
            part.refitted(draws) if len(np.unique(draws[:, 0])) >= _LEAST_TO_REFIT else part
            for part, draws in zip(self.parts, own, strict=True)
        )
        return Mixture(tuple(parts), 0.8 * np.bincount(best, minlength=len(own)) / len(x) + 0.2 / len(own))
