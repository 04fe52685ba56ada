"""A tall table's likelihood as a quadratic in its coefficients, so that NUTS never reads most of the rows.

A row whose predictors the posterior pins down closely adds very nearly a quadratic. The others are kept as they are:

    summary(b) = g'(b - c) - (b - c)' H (b - c) / 2 + the kept rows' log-likelihood.

One pass over all rows then gives every draw its exact weight, by which it is resampled. That is left out if the
weights of some draws are so even that it would change nothing, or if a cubic gives those weights as closely.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program
from pmglm.compiler.tiles import Tiles
from pmglm.inference.coordinates.target import Target
from pmglm.inference.density.likelihood import Likelihood
from pmglm.inference.density.quadratic import Quadratic, bent, stretch
from pmglm.inference.density.shortcut import Completed, Shortcut
from pmglm.inference.density.summand import Summand
from pmglm.inference.modes.mode import Mode
from pmglm.inference.shortcuts.cubic import Cubic
from pmglm.inference.shortcuts.error import measured_among, measured_error, most_error, overall_error, stated
from pmglm.inference.shortcuts.probes import log_likelihood, probes
from pmglm.inference.shortcuts.resampling import resampled
from pmglm.numerics.cores import in_parallel
from pmglm.terms import Hyper

_MOST_COEFFICIENTS = 600
_LEAST_SAVING = 8  # a gradient over all rows must cost this many times the summary's
_PAIRS = 12
_LOOSE = 0.03  # rows that are looser than this are always kept: the probes cannot see how far such a tail goes
_SHARES = (0.0, 0.01, 0.04, 0.12, 0.25)  # of the rows, to keep
_GOOD_SPREAD, _FAIR_SPREAD = 0.2, 0.35  # of the log weights, as an sd
_CUBIC_SHARE = 0.5  # of the error that is allowed, since the exact weights are to be had


def fitted(summand: Summand, points: Floats, cores: int, bends: Real = 0.0) -> tuple[Quadratic, Floats]:
    """The rows' quadratic about the first point, and what their log-likelihood has beyond it at each other point.

    Its gradient is right on average over the points, and not at the centre, which takes three fifths of the variance
    out of a cubic term.
    """
    quadratic, others = Quadratic.of([summand], points[0], bends), points[1:]
    density = log_likelihood(summand.tiles.stage(np.arange(points.shape[1] + 2), {}))
    (heights, slopes), b = (
        map(np.array, zip(*in_parallel(density, list(others), cores), strict=True)),
        bent(others, bends),
    )
    slopes = slopes / stretch(b, bends) + (b - quadratic.centre) @ quadratic.information
    quadratic = replace(quadratic, slope=slopes.mean(axis=0))
    return quadratic, heights - quadratic(others)


class Summary(Shortcut):
    def __init__(self, likelihood: Likelihood, quadratic: Quadratic, kept: Tiles | None) -> None:
        self.width, self._all, self._quadratic, self._kept = likelihood.size, likelihood.tiles, quadratic, kept

    def add_to(self, program: Program, coefficients: Ints, hypers: Mapping[Hyper, Ints]) -> Ints:
        self._quadratic.add_to(program, coefficients)
        if self._kept:
            program.rows(self._kept.stage(program.gather(coefficients), {}))
        return coefficients

    def completed(self, cells: Floats, vectors: Floats, seeds: np.random.Generator, cores: int) -> Completed:
        points = vectors.reshape(-1, self.width)
        error, measured = measured_error(self._log_weights, points)
        if error < most_error(len(points)) and len(points) > len(measured):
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
            return (whole(eta)[1] - sum(own(eta)[1] for own in kept)) / stretch(b, bends)

        cubic = Cubic.fitted(gradient, bent(points, bends), sample, cores)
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
    bends = likelihood.bends * (points.var(axis=0) > _LOOSE / 3)
    looseness = _looseness(likelihood, points, bends)
    least = int(np.count_nonzero(~(looseness < _LOOSE)))
    if least > _SHARES[-1] * count:
        return
    whole, beyond = fitted(likelihood.summand, points, cores, bends)
    loosest, tried = np.argsort(-looseness), 0
    sizes = sorted({max(least, int(share * count)) for share in _SHARES})
    for size in sizes if np.isfinite(beyond).all() else ():
        quadratic, left, kept = whole, beyond, likelihood.summand.take(loosest[:size]) if size else None
        if kept:
            own, beyond_own = fitted(kept, points, 1, bends)
            quadratic, left = whole - own, beyond - beyond_own
        if tried < 2 and left.std() < (_GOOD_SPREAD if size < _SHARES[2] * count else _FAIR_SPREAD):
            tried += 1
            yield target.through(Summary(likelihood, quadratic, kept.tiles if kept else None)), mode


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
