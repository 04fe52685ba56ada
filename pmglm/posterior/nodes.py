"""A few points that stand for all the draws of a row's predictors, where those are narrow and nearly normal.

A row's K predictors are `centre + L z`, where z has mean 0 and covariance I over the draws. A function of them is

    f = f0 + sum(b_j z_j) + sum(c_j z_j^2) / 2 + ...

and its values at z = 0 and z = +-sqrt(K) along each axis give the slopes b and the bends c. Its mean, variance and
quantiles follow from those, at a cost that does not depend on the number of draws.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from pmglm.arrays import Floats
from pmglm.families.at import At
from pmglm.spec import Spec

_MEAN_ERROR = 0.1  # that is allowed in a mean, in Monte Carlo standard errors of independent draws
_QUANTILE_NOISE = 4.5  # the standard errors by which a quantile of the draws may stray by chance
_KURTOSIS_NOISE = 5.0  # and their kurtosis

# The most that each of these may be. Each leaves an error of about a tenth of the Monte Carlo error of 4,000 draws.
_WIDEST = 0.1  # a predictor's sd, in its units
_MOST_BENT = 0.1  # |c| / |b|, for an interval
_MOST_SKEWED = 0.25
_MOST_BLURRED = 0.25  # the sd of a conditional quantile, as a normal score

_STEP = 0.01  # of a normal score, for derivatives


class Whitened:
    """Coefficients x draws as `mean + root @ normals`, where the normals have mean 0 and covariance I."""

    def __init__(self, draws: Floats) -> None:
        varying, self.size = np.ptp(draws, axis=1) > 0, draws.shape[1]
        self.mean = np.where(varying, draws.mean(axis=1), draws[:, 0])
        q, r = linalg.qr((draws[varying] - self.mean[varying, None]).T, mode="economic", check_finite=False)
        self.normals, self.root = q.T * math.sqrt(self.size), np.zeros((len(draws), len(r)))
        self.root[varying] = r.T / math.sqrt(self.size)

    @cached_property
    def radius(self) -> float:
        """No draw is further than this many sds from the mean, in any direction."""
        return float(_length(self.normals).max())

    @cached_property
    def _third_moments(self) -> list[Floats]:
        """For each i, E[z_i z_j z_k] for j, k >= i, times the orders in which the triple occurs in a cube."""
        normals, found = self.normals.astype(np.float32), []
        for i, first in enumerate(normals):
            moments = (normals[i:] * first) @ normals[i:].T * (3 / self.size)
            moments[0] /= 2
            moments[:, 0] /= 2
            moments[0, 0] *= 4 / 3
            found.append(moments)
        return found

    def skewness(self, directions: Floats) -> Floats:
        """Of the draws along each of these unit columns."""
        directions, found = directions.astype(np.float32), np.zeros(directions.shape[1])
        for i, moments in enumerate(self._third_moments):
            found += directions[i] * _dot(moments @ directions[i:], directions[i:])
        return found

    def has_normal_tails(self, directions: Floats) -> np.ndarray:
        """Whether the kurtosis along each of these columns is a normal's, but for chance. It is where they are 0."""
        squares = np.square(directions.T @ self.normals)
        excess = np.square(squares).mean(axis=1) - 3 * squares.mean(axis=1) ** 2
        return abs(excess) < _KURTOSIS_NOISE * math.sqrt(24 / self.size)


@dataclass(frozen=True, eq=False)
class Expansion:
    """A function of each row's predictors, to second order."""

    centre: Floats
    slopes: Floats  # axes x rows
    bends: Floats

    @classmethod
    def of(cls, values: Floats) -> "Expansion":
        """From its rows x nodes."""
        axes = values.shape[1] // 2
        changes = np.subtract(values.T[1:], values.T[0], order="C")
        above, below = changes[:axes], changes[axes:]
        return cls(values[:, 0], (above - below) / (2 * math.sqrt(axes)), (above + below) / axes)

    @cached_property
    def mean(self) -> Floats:
        return self.centre + self.bends.sum(axis=0) / 2

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(_dot(self.slopes, self.slopes) + _dot(self.bends, self.bends) / 2)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Some rows' predictors at 2K + 1 points, and the summaries over the draws that those give.

    With a `lean` of 1 or -1, each summary moves up or down by as much as that of all the draws may differ from it.
    """

    spec: Spec
    whitened: Whitened
    centres: Mapping[str, Floats]  # by part. Here and below, a constant parameter has one row
    loadings: Mapping[str, Floats]  # by part: its row of L, as axes x rows
    axes: Sequence[Floats]  # each z as a unit combination of the whitened normals: normals x rows
    data: Mapping[str, Floats]
    rows: int
    lean: int = 0

    @classmethod
    def of(
        cls, spec: Spec, whitened: Whitened, parts: Mapping[str, tuple[Floats, Floats]], data: Mapping[str, Floats]
    ) -> "Nodes":
        """From each predictor's mean and its normals x rows of weights, which Gram-Schmidt turns into axes."""
        axes: list[Floats] = []
        loadings = {}
        for name in sorted(parts, key=lambda name: parts[name][1].shape[1]):
            rest = parts[name][1]
            loadings[name] = own = np.zeros((len(parts), rest.shape[1]))
            for j, axis in enumerate(axes):
                own[j] = _dot(axis, rest)
                rest = rest - own[j] * axis
            own[len(axes)] = _length(rest)
            axes.append(rest * _ratio(1.0, own[len(axes)]))
        centres = {name: centre for name, (centre, _) in parts.items()}
        return cls(spec, whitened, centres, loadings, axes, data, max(map(len, [*centres.values(), *data.values()])))

    def _at(self, z: Floats) -> At:
        """The family's argument at points x axes x rows of z."""
        etas = {name: (own + np.einsum("pkr,kr->pr", z, self.loadings[name])).T for name, own in self.centres.items()}
        return self.spec.at(etas, {name: column[:, None] for name, column in self.data.items()})

    @cached_property
    def at(self) -> At:
        """Rows x nodes: the centre, a step up each axis, and a step down each. The steps have the draws' covariance."""
        steps = math.sqrt(len(self.axes)) * np.eye(len(self.axes))
        return self._at(np.vstack([0 * steps[:1], steps, -steps])[:, :, None])

    def expand(self, values: Floats) -> Expansion:
        return Expansion.of(np.broadcast_to(values, (self.rows, 2 * len(self.axes) + 1)))

    def looseness(self) -> Floats:
        """Above 1 where a predictor is too wide, or where any draw might be beyond a constraint.

        Of cutpoints and the main predictor only the differences count, since uncentred columns move them together.
        """
        found, parts = np.zeros(self.rows), self.spec.parts
        ordered = any(part.parameter.cutpoint for part in parts)
        for part in parts:
            moves = ordered and (part.parameter.cutpoint or part.name == "mu")
            sd = _length(self.loadings[part.name] - (self.loadings["mu"] if moves else 0.0))
            found = np.maximum(found, sd / (_WIDEST * part.default.unit))
        for constraint in self.spec.family.constraints:
            slack = self.expand(constraint.slack(self.at))
            found = np.where(slack.mean > self.whitened.radius * slack.sd, found, np.inf)
        return found

    def mean(self, f: Expansion) -> Floats:
        """Over the draws."""
        if not self.lean:
            return f.mean
        return f.mean + self.lean * _MEAN_ERROR * f.sd / math.sqrt(self.whitened.size)

    def probability(self, p: float) -> float:
        """At which to take a quantile."""
        if not self.lean:
            return p
        odds = special.logit(p) + self.lean * _QUANTILE_NOISE / math.sqrt(p * (1 - p) * self.whitened.size)
        return float(special.expit(odds))

    def intervals(self, function: Callable[[At], Sequence[Floats]], ends: Sequence[float]) -> tuple[Floats, Floats]:
        """The mean and both quantiles of each of a function's results, as 3 x results x rows, and their looseness.

        Along its steepest direction a result is monotone, so its quantile is its value at the draws' quantile in
        that direction: x + skewness (x^2 - 1) / 6 for a normal score x, by the Cornish-Fisher expansion. The bends
        across that direction add their mean.
        """
        scores = special.ndtri([[self.probability(p)] for p in ends])
        found, looseness = [], np.zeros(self.rows)
        for k, f in enumerate(map(self.expand, function(self.at))):
            steepness = _length(f.slopes)
            direction = f.slopes * _ratio(1.0, steepness)
            steepest = np.sum([axis * share for axis, share in zip(self.axes, direction, strict=True)], axis=0)
            skewness = self.whitened.skewness(steepest)
            steps = scores + skewness * (scores**2 - 1) / 6
            if len(self.axes) > 1:
                steps = np.vstack([steps, np.broadcast_to([[1.0], [-1.0]], (2, self.rows))])
            values = function(self._at(steps[:, None] * direction))[k].T
            if self.lean:  # the expansion leaves out kurtosis, so with any the draws' quantile can never agree
                values = np.where(self.whitened.has_normal_tails(steepest), values, np.nan)
            across = f.mean - (values[2] + values[3]) / 2 if len(self.axes) > 1 else 0.0
            found.append([self.mean(f), values[0] + across, values[1] + across])
            bend = _ratio(abs(f.bends).sum(axis=0), steepness)
            looseness = np.maximum(looseness, np.maximum(bend / _MOST_BENT, abs(skewness) / _MOST_SKEWED))
        return np.array(found).swapaxes(0, 1), looseness

    def mixed_quantile(self, conditional: Callable[[float], Floats], p: float) -> tuple[Floats, Floats]:
        """A quantile of a mixture over the draws, from those of its components at the nodes, and its looseness.

        At the normal score x of p, let the components' quantiles have mean q and variance v, and let g = v / q'.
        Expanding the mixture's CDF in v gives q + (x g - g') / 2, with an error of the order of v^2.
        """
        score = special.ndtri(self.probability(p))
        low, middle, high = (self.expand(conditional(special.ndtr(score + step))) for step in (-_STEP, 0, _STEP))
        slopes = np.array([middle.mean - low.mean, high.mean - middle.mean]) / _STEP
        slopes[:, (middle.sd == 0) & ~slopes.any(axis=0)] = 1.0  # a known value needs no correction
        g = (middle.sd**2 + np.array([low.sd, high.sd]) ** 2) / 2 / slopes
        found = middle.mean + (score * g.mean(axis=0) - (g[1] - g[0]) / _STEP) / 2
        bend = abs(np.log(slopes[1] / slopes[0])) / _STEP  # where the density changes quickly, less blur is safe
        return found, middle.sd / slopes.mean(axis=0) * np.maximum(1, bend / 2) / _MOST_BLURRED


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)


def _length(columns: Floats) -> Floats:
    return np.sqrt(_dot(columns, columns))


def _ratio(top: Floats | float, bottom: Floats) -> Floats:
    """In which 0 / 0 is 0."""
    return top / np.maximum(bottom, 1e-300)
