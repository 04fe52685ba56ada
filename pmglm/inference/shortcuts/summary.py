"""A tall table's likelihood as a quadratic in its coefficients, so that NUTS never reads most of the rows.

A row whose predictors the posterior pins down closely adds very nearly a quadratic. The others are kept as they are:

    summary(b) = g'(b - c) - (b - c)' H (b - c) / 2 + the kept rows' log-likelihood.

A constant parameter that is loose because it is near a limit of the family, as the ordered beta's `cut_zero` is if 0s
are rare, is *bent*: in b it is exp(eta) or exp(-eta), which is 0 at the limit, and in which the likelihood is smooth.

One pass over all rows then gives every draw its exact weight, by which it is resampled. That is left out if the
weights of some draws are so even that it would change nothing, or if a cubic gives those weights as closely.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.compiler.tiles import Tiles
from pmglm.inference.coordinates.target import Target
from pmglm.inference.density.likelihood import Likelihood
from pmglm.inference.density.shortcut import Completed, Shortcut
from pmglm.inference.modes.mode import Mode
from pmglm.inference.shortcuts.cubic import Cubic, overall_error
from pmglm.inference.shortcuts.error import measured_among, most_error, some_of, stated
from pmglm.inference.shortcuts.probes import log_likelihood, probes
from pmglm.inference.shortcuts.resampling import resampled
from pmglm.numerics import ops
from pmglm.numerics.cores import in_parallel
from pmglm.terms import Hyper

_MOST_COEFFICIENTS = 600
_LEAST_SAVING = 8  # a gradient over all rows must cost this many times the summary's
_PAIRS = 12
_LOOSE = 0.03  # rows that are looser than this are always kept: the probes cannot see how far such a tail goes
_SHARES = (0.0, 0.01, 0.04, 0.12, 0.25)  # of the rows, to keep
_GOOD_SPREAD, _FAIR_SPREAD = 0.2, 0.35  # of the log weights, as an sd
_CUBIC_SHARE = 0.5  # of the error that is allowed, since the exact weights are to be had


@dataclass(frozen=True, eq=False)
class Quadratic:
    centre: Floats
    slope: Floats
    information: Floats
    bends: Real = 0.0  # by coefficient: the sign of the eta whose exponential it is, or 0 if it is not bent

    @classmethod
    def fitted(cls, tiles: Tiles, points: Floats, cores: int, bends: Real = 0.0) -> tuple["Quadratic", Floats]:
        """To these rows about the first point, and what their log-likelihood has beyond it at each other point.

        H is by differences of the gradient. g makes the gradient right on average over the points, and not at c,
        which takes three fifths of the variance out of a cubic term.
        """
        centre, gaps = points[0], points[1:] - points[0]
        density = log_likelihood(tiles.stage(np.arange(len(centre) + 2), {}))
        steps = 1e-6 * np.where(gaps.any(axis=0), gaps.std(axis=0), 1.0)
        tried = np.concatenate([points, centre + np.diag(steps)])
        found, b = list(in_parallel(density, list(tried), cores)), _bent(tried, bends)
        heights, slopes = np.array([height for height, _ in found]), np.array([slope for _, slope in found])
        slopes /= _stretch(b, bends)
        information = (slopes[0] - slopes[len(points) :]) / (_stretch(b[0], bends) * steps)[:, None]
        information = (information + information.T) / 2
        slope = (slopes + (b - b[0]) @ information)[1 : len(points)].mean(axis=0)
        quadratic = cls(b[0], slope, information, bends)
        return quadratic, heights[1 : len(points)] - quadratic(points[1:])

    def __call__(self, points: Floats) -> Floats:
        gaps = _bent(points, self.bends) - self.centre
        return np.vecdot(gaps, self.slope - gaps @ self.information / 2)

    def __sub__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(self.centre, self.slope - other.slope, self.information - other.information, self.bends)


def _bent(eta: Real, bends: Real) -> Real:
    return ops.where(ops.equal(bends, 0), eta, ops.exp(bends * eta))


def _stretch(b: Floats, bends: Real) -> Floats:
    """db / d eta."""
    return np.where(bends, bends * b, 1.0)


def _bending(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [_bent(inputs[0], data["bends"])], 0.0


def _product(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [], (inputs[0] - data["centre"]) * inputs[1]


class Summary(Shortcut):
    def __init__(self, likelihood: Likelihood, quadratic: Quadratic, kept: Tiles | None) -> None:
        self.width, self._all, self._quadratic, self._kept = likelihood.size, likelihood.tiles, quadratic, kept

    def add_to(self, program: Program, coefficients: Ints, hypers: Mapping[Hyper, Ints]) -> Ints:
        cells, quadratic = program.gather(coefficients), self._quadratic
        half = quadratic.information / 2
        b = cells[:-2]
        if np.any(quadratic.bends):
            (b,) = program.map(traced(_bending, None, 1, ("bends",)), [b], {"bends": quadratic.bends})
        mean_slope = program.dense(-half, b, quadratic.slope + half @ quadratic.centre)
        program.map(traced(_product, None, 2, ("centre",)), [b, mean_slope], {"centre": quadratic.centre})
        if self._kept:
            program.rows(self._kept.stage(cells, {}))
        return coefficients

    def completed(self, cells: Floats, vectors: Floats, seeds: np.random.Generator, cores: int) -> Completed:
        points, measured = vectors.reshape(-1, self.width), self._log_weights(some_of(vectors))
        if (error := float(measured.std())) < most_error(len(points)) and len(points) > len(measured):
            return Completed(cells, slice(None), f"on a summary of the rows ({stated(error)})")
        if cubic := self._cubic_log_weights(points, measured, cores):
            logs, by, remark = cubic[0], "a cubic", f", {stated(cubic[1])}"
        else:
            batches = np.array_split(points, min(max(cores, len(points) // 250), len(points)))
            logs, by, remark = np.concatenate(list(in_parallel(self._log_weights, batches, cores))), "exact weights", ""
        taken, efficiency = resampled(logs.reshape(vectors.shape[:2]), seeds)
        how = f"on a summary of the rows, and resampled by {by} ({efficiency:.0%} efficient{remark})"
        return Completed(cells[taken], taken, how)

    def _log_weights(self, points: Floats) -> Floats:
        return self._all.heights(points) - self._quadratic(points) - (self._kept.heights(points) if self._kept else 0)

    def _cubic_log_weights(self, points: Floats, measured: Floats, cores: int) -> tuple[Floats, float] | None:
        """With the rows that were not kept taken as a cubic in b, and their error; None if that is too large."""
        stages = (tiles.stage(np.arange(self.width + 2), {}) for tiles in (self._all, self._kept) if tiles)
        (whole, *kept), sample = map(log_likelihood, stages), measured_among(len(points))
        bends = self._quadratic.bends

        def gradient(b: Floats) -> Floats:
            eta = np.where(bends, bends * np.log(np.where(bends, b, 1.0)), b)
            return (whole(eta)[1] - sum(own(eta)[1] for own in kept)) / _stretch(b, bends)

        cubic = Cubic.fitted(gradient, _bent(points, bends), sample, cores)
        if cubic is None:
            return None
        logs = cubic.heights - self._quadratic(points)
        tails = cubic.tails(logs)
        weights = np.maximum(special.softmax(logs)[tails], 1 / len(points))  # a weight may be wrongly small
        error = overall_error(logs[sample] - measured, logs[tails] - self._log_weights(points[tails]), weights)
        return (logs, error) if error < _CUBIC_SHARE * most_error(len(points)) else None


def summaries(target: Target, mode: Mode, cores: int) -> Iterator[tuple[Target, Mode]]:
    """The summary that keeps the fewest rows and has even weights at the probes; and then one that keeps more."""
    likelihood, count = target.likelihood, len(target.likelihood.rows)
    if likelihood.size > _MOST_COEFFICIENTS or likelihood.cost < _LEAST_SAVING * (2 * likelihood.size**2 + 20_000):
        return
    points = probes(target, mode, _PAIRS)
    bends = _bends(likelihood, points)
    looseness = _looseness(likelihood, points, bends)
    least = int(np.count_nonzero(~(looseness < _LOOSE)))
    if least > _SHARES[-1] * count:
        return
    whole, beyond = Quadratic.fitted(likelihood.tiles, points, cores, bends)
    loosest, tried = np.argsort(-looseness), 0
    sizes = sorted({max(least, int(share * count)) for share in _SHARES})
    for size in sizes if np.isfinite(beyond).all() else ():
        quadratic, left, kept = whole, beyond, likelihood.tiles_of(loosest[:size]) if size else None
        if kept:
            own, beyond_own = Quadratic.fitted(kept, points, 1, bends)
            quadratic, left = whole - own, beyond - beyond_own
        if tried < 2 and left.std() < (_GOOD_SPREAD if size < _SHARES[2] * count else _FAIR_SPREAD):
            tried += 1
            yield target.through(Summary(likelihood, quadratic, kept)), mode


def _bends(likelihood: Likelihood, points: Floats) -> Floats:
    family, bends = likelihood.spec.family, np.zeros(likelihood.size)
    for part in likelihood.spec.parts:
        k = likelihood.spans[part.name].start
        if part.constant and part.name in family.limits and points[:, k].var() > _LOOSE / 3 * part.default.unit**2:
            bends[k] = 1.0 if part.name in family.lower_limits else -1.0
    return bends


def _looseness(likelihood: Likelihood, points: Floats, bends: Floats) -> Floats:
    """How far each row's predictors vary: their variance in the link's units, plus their leverage.

    For a bent parameter only the leverage counts, by the curvature in b: b^2 l_bb = l_eta,eta - sign l_eta.
    """
    etas, gaps, total = likelihood.etas(points[0]), points[1::2] - points[0], np.zeros(len(likelihood.rows))
    splined = any(part.parameter.spline for part in likelihood.spec.parts)
    # A spline's coefficients nearly cancel, and every row reads them all, so they single out no rows.
    for part in (part for part in likelihood.spec.parts if not (splined and part.constant)):
        own = gaps[:, likelihood.spans[part.name]].T
        weights = part.default.unit**-2 + likelihood.curvature(part, etas)
        if part.constant and (sign := bends[likelihood.spans[part.name].start]):
            weights = abs(likelihood.curvature(part, etas) + sign * likelihood.score(part, etas))
        for rows in likelihood.batches(part):
            x, effects = likelihood.matrix(part, rows)
            moves = x @ own[: x.shape[1]] + effects @ own[x.shape[1] :]
            total[rows] += np.vecdot(moves, moves) / len(gaps) * weights[rows]
    return total
