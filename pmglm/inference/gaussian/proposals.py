"""Independent proposals for a few scales, whose gradient would cost more than their density.

A Metropolis-Hastings step is exact whatever the proposal is. One that is close to the posterior, with heavier tails,
is nearly always accepted, and then gives a fresh draw for a single evaluation of the density.
"""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats

_NU = 10.0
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

    @classmethod
    def around(cls, mode: Floats, root: Floats) -> "Proposal":
        return cls(mode, np.full(len(mode), 1e-6), np.zeros(len(mode)), 1.2 * root)

    def log_density(self, x: Floats) -> Floats:
        """Up to a constant, for each row of x."""
        scaled = self.powers * (x - self.origin)
        z = np.linalg.solve(self.root, (np.expm1(scaled) / self.powers - self.centre).T)
        return scaled.sum(axis=1) - (_NU + len(self.root)) / 2 * np.log1p((z * z).sum(axis=0) / _NU)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Nearly this many rows of x: a y beyond the transform's range is left out."""
        z = rng.standard_normal((count, len(self.root))) / np.sqrt(rng.chisquare(_NU, (count, 1)) / _NU)
        scaled = self.powers * (self.centre + z @ self.root.T)
        return self.origin + np.log1p(scaled[(scaled > -1).all(axis=1)]) / self.powers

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
        return Proposal(origin, _POWERS[best], y.mean(axis=1), np.linalg.cholesky(covariance))
