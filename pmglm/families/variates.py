"""Random numbers from the standard distributions, with parameters that differ from element to element."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.compiler import streams
from pmglm.families.at import At, Linked
from pmglm.families.kernels import evaluate
from pmglm.numerics import ops

type Shape = tuple[int, ...]

SMALLEST, LARGEST = 1e-300, 1e300
LARGEST_RATE = 1e15
"""Simulation stops here, short of where counts overflow. Only draws from a very wide prior come so far."""
_LONGEST_SEARCH = 100  # for the mean plus three sds; from about there NumPy's rejection methods are quicker


def uniform(shape: Shape, rng: np.random.Generator) -> Floats:
    """Strictly between 0 and 1."""
    return streams.run(streams.fill, rng, np.empty(shape))


def bernoulli(p: Real, shape: Shape, rng: np.random.Generator) -> Floats:
    return streams.run(streams.toss, rng, np.array(np.broadcast_to(p, shape), dtype=float, order="C"))


def polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """By Horner's rule, lowest coefficient first."""
    return functools.reduce(lambda total, term: total * x + term, reversed(coefficients))


@dataclass(frozen=True)
class _GammaTrial:
    """One trial of Marsaglia and Tsang's (2000) method, from uniform numbers; -1 if it is rejected."""

    def result(self, at: At) -> Real:
        a, angle = at["a"].eta, math.pi * (at["angle"].eta - 0.5)
        sine = angle * polynomial(-angle * angle, [1 / math.factorial(2 * k + 1) for k in range(11)])
        x = ops.sqrt(-2 * ops.log(at["radius"].eta)) * sine  # normal, by Box and Muller's method
        d = ops.where(a < 1, a + 1, a) - 1 / 3
        step = x / ops.sqrt(9 * d)
        bound = x * x / 2 + d * (3 * ops.log1p(step) - step * (3 + step * (3 + step)))
        log_share = ops.log(at["test"].eta) - bound
        # Once accepted, exp(log_share) is uniform afresh, and takes Gamma(a + 1) down to Gamma(a).
        found = d * (1 + step) ** 3 * ops.where(a < 1, ops.exp(log_share / a), 1.0)
        return ops.where((log_share < 0) & (a > 0) & (a < 1e12), found, -1.0)


def gamma(a: Real, shape: Shape, rng: np.random.Generator) -> Floats:
    """With shape `a` and rate 1. The few that one compiled trial rejects are left to NumPy."""
    uniforms = {name: Linked(uniform(shape, rng)) for name in ("angle", "radius", "test")}
    (found,) = evaluate(_GammaTrial(), "result", At({"a": Linked(a), **uniforms}, {}))
    rest = np.flatnonzero(found < 0)
    found.flat[rest] = rng.standard_gamma(np.broadcast_to(a, shape).flat[rest])
    return found


def beta(a: Real, b: Real, shape: Shape, rng: np.random.Generator) -> Floats:
    """Strictly between 0 and 1, where rounding would reach either."""
    if min(np.min(a, initial=1), np.min(b, initial=1)) > 0.05:  # so that neither gamma underflows
        first = gamma(a, shape, rng)
        found = first / (first + gamma(b, shape, rng))
    else:
        found = rng.beta(positive(a), positive(b), shape)
    return np.clip(found, SMALLEST, 1 - 2.0**-53)


def positive(values: Real) -> Floats:
    """Values kept off 0 and infinity, which only draws from a very wide prior round to."""
    return np.clip(values, SMALLEST, LARGEST)


@dataclass(frozen=True)
class _Search:
    """The terms of `streams.search` for a family with a `recurrence`, whose counts start at `first`."""

    family: Any
    first: int

    def terms(self, at: At) -> tuple[Real, Real, Real]:
        log_mass, a, b = self.family.recurrence(at)
        mean, variance = self.family.mean(at), self.family.variance(at)
        short = (a >= 0) & (log_mass > -400) & (mean + 3 * ops.sqrt(variance) < _LONGEST_SEARCH)
        return ops.where(short, ops.exp(log_mass), 0.0), a + b * self.first, b


def counts(family: Any, at: At, rng: np.random.Generator, large: Callable[[At, np.random.Generator], Floats]) -> Floats:
    """Counts by inversion where they are small, and from `large` elsewhere.

    The family's `recurrence` gives the log probability of its lowest count, and a and b such that
    Pr(k + 1) = Pr(k) (a + b k) / (k + 1).
    """
    first = int(family.support.low)
    terms = evaluate(_Search(family, first), "terms", at)
    y = streams.run(streams.search, rng, *terms, streams.workspace(first))
    if y.size and y.min() < 0:
        rest = y < 0
        if rest.all():
            return large(at, rng)
        y[rest] = large(at.select(rest), rng) - first
    return y + first if first else y


@dataclass(frozen=True)
class _ConcaveTrial:
    """One trial of `log_concave`, from uniform numbers; -1 if it is rejected."""

    log_mass: Callable[[Real, At], Real]
    least: int

    def result(self, at: At) -> Real:
        mode, top, place = at["mode"].eta, at["top"].eta, 2 * at["place"].eta - 1
        flat = 1 + ops.exp(top) / 2
        area = abs(place) * (1 + flat)  # under the envelope, out to the candidate
        fall = -ops.log(ops.minimum(1 + flat - area, 1.0))
        step = ops.rint((ops.minimum(area, flat) + fall) * ops.exp(-top))
        found = mode + ops.where(place < 0, -step, step)
        accepted = ops.log(at["test"].eta) - fall + top < self.log_mass(found, at)
        return ops.where((found >= self.least) & accepted, found, -1.0)


def log_concave(
    log_mass: Callable[[Real, At], Real], at: At, mode: Floats, least: int, rng: np.random.Generator
) -> Floats:
    """Whole numbers from `least` up whose log probability, `log_mass(k, at)`, is concave in k. NaN where that is.

    Any such law has Pr(mode + k) <= Pr(mode) min(1, exp(1 - Pr(mode) |k|)), so rejection from that envelope
    (Devroye's method) takes under 5 trials on average. `log_mass` is written in `ops`, and reads only parameters.
    """
    trial, top = _ConcaveTrial(log_mass, least), log_mass(mode, at)
    found, waiting = np.full(np.shape(top), np.nan), (top < 1e-6) & (top > -40)
    at, places = at.having(mode=Linked(mode), top=Linked(top)).select(waiting), np.flatnonzero(waiting)
    while len(places):
        uniforms = {name: Linked(uniform(places.shape, rng)) for name in ("place", "test")}
        found.flat[places] = tried = evaluate(trial, "result", at.having(**uniforms))[0]
        rest = np.flatnonzero(tried < 0)
        at, places = at.map(operator.itemgetter(rest)), places[rest]
    return found
