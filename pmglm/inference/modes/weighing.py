"""Several modes as one posterior: fence each off, sample it alone, and measure the mass inside its fences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from pmglm.arrays import Floats
from pmglm.inference.coordinates.constraints import Limits
from pmglm.inference.coordinates.target import Target
from pmglm.inference.diagnosis.mixing import mixing
from pmglm.inference.modes.climb import Objective
from pmglm.inference.modes.mode import Mode


def fences(target: Target, mode: Mode, modes: Sequence[Mode]) -> Limits:
    """The limits of this mode's side of a plane between it and each other mode.

    The plane is across Fisher's discriminant, and is as many sds from the one mode as from the other. Two modes
    so divide all of space. Three or more can leave out a pocket that is beyond a fence of every one.
    """
    named, others = target.named, [other for other in modes if other is not mode]
    matrix, constant = np.zeros((len(others), target.head)), np.zeros(len(others))
    for k, other in enumerate(others):
        ours, theirs = mode.peak.root[:named], other.peak.root[:named]
        centre, gap = mode.peak.point[:named], (mode.peak.point - other.peak.point)[:named]
        normal = np.linalg.solve(ours @ ours.T + theirs @ theirs.T, gap)
        near, far = np.linalg.norm(normal @ ours), np.linalg.norm(normal @ theirs)
        matrix[k, :named], constant[k] = normal, normal @ (gap * near / (near + far) - centre)
    return matrix, constant


@dataclass(frozen=True)
class Mass:
    """The log of an integral, and its standard error."""

    log: float
    error: float


def bridge(density: Objective, draws: Floats, rng: np.random.Generator) -> Mass:
    """The integral of a density, from chains x draws x coordinates of it, by bridge sampling.

    The first half of each chain fits a normal q. With l = log(p / q), Meng and Wong's (1996) optimal bridge
    gives the log integral c as the root of

        mean over q of expit(l - c) = mean over p of expit(c - l).

    Each mean's relative error adds to that of the integral (Fruehwirth-Schnatter, 2004).
    """
    half = draws.shape[1] // 2
    first, second = draws[:, :half], draws[:, half:]
    normal = stats.norm(first.mean(axis=(0, 1)), first.std(axis=(0, 1)))

    def log_ratios(points: Floats) -> Floats:
        heights = np.array([[density(point)[0] for point in chain] for chain in points])
        return heights - normal.logpdf(points).sum(axis=2)

    at_p, at_q = log_ratios(second), log_ratios(normal.rvs(second.shape, random_state=rng))
    log = optimize.brentq(
        lambda c: special.expit(at_q - c).mean() - special.expit(c - at_p).mean(),
        at_p.min() - 800,
        max(at_p.max(), at_q.max()) + 800,
    )
    of_p, of_q = special.expit(log - at_p), special.expit(at_q - log)
    effective = mixing(of_p[:, :, None], 1)[0][0]
    return Mass(
        log, float(np.sqrt(stats.variation(of_q, None) ** 2 / of_q.size + stats.variation(of_p, None) ** 2 / effective))
    )


def shares(masses: Sequence[Mass]) -> tuple[Floats, float]:
    """Each mode's share of the mass, and about the most that any share moves if one mass errs by its error."""
    logs, errors = np.array([mass.log for mass in masses]), np.diag([mass.error for mass in masses])
    found = special.softmax(logs)
    return found, float(abs(special.softmax(logs + np.vstack([errors, -errors]), axis=1) - found).max())
