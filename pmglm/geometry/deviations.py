"""The normal distribution of one row's true predictors, given the parameters.

Let d hold the deviations of the true values from the readings that stand in the matrices. All that bears on d is a
factor exp(r a'd - I (a'd)^2 / 2):

    a measurement with error s      a picks it out                         I = 1 / s^2     r = 0
    the model of x, with sd tau     a'd is minus the change in x - mean    I = 1 / tau^2   r = (reading - mean) / tau^2
    the response's likelihood       a'd is the change in a predictor       I and r are from `row_shapes.py`

So d is normal, with precision Q = sum I a a' and mean Q^-1 sum r a. Without the third kind, that is exactly the
distribution of a new row's true values. With it, a sampler moves standard normals z in d = mean + Q^(-1/2) z, which is
the partial centring of `centring.py`. For Gaussian rows the parabola is exact, so z is independent of the parameters,
as if d were integrated out, however small `sigma` is.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.geometry.curvature import row_curvature
from pmglm.geometry.row_shapes import Shape
from pmglm.numerics import ops
from pmglm.numerics.triangles import Triangle, cholesky
from pmglm.spec import Part, Spec

type Slopes = Mapping[int, Real]
"""a: by the place of an uncertain predictor, what multiplies its deviation."""


@dataclass(frozen=True, eq=False)
class Factor:
    slopes: Slopes
    information: Real
    pull: Real

    @classmethod
    def of_model(cls, k: int, slopes: Slopes, gap: Real, log_sd: Real) -> Self:
        """That of predictor k's own model. `gap` is its reading less its mean, with every deviation at 0."""
        precision = ops.exp(-2 * log_sd)
        return cls({**slopes, k: -1.0}, precision, precision * gap)


@dataclass(frozen=True, eq=False)
class Deviations:
    """With Q = R R', d = R^-T (R^-1 sum r a + z). R has the predictors last first, so each is given those before it."""

    root: Triangle
    centre: list[Real]  # R^-1 sum r a, last first
    free: Sequence[Real]

    @classmethod
    def given(cls, factors: Sequence[Factor], free: Sequence[Real], precisions: Sequence[Real]) -> Self:
        """For each predictor, `free` is 0 where it is exact and else 1, and `precisions` is that of its measurement."""
        order = range(len(free))[::-1]

        def entry(k: int, j: int) -> Real:
            total = sum(f.information * f.slopes[k] * f.slopes[j] for f in factors if k in f.slopes and j in f.slopes)
            return free[k] * free[j] * total if k != j else free[k] * (total + precisions[k]) + (1 - free[k])

        root = cholesky([[entry(k, j) for j in order[: i + 1]] for i, k in enumerate(order)])
        return cls(
            root, _solved(root, [free[k] * sum(f.pull * f.slopes.get(k, 0.0) for f in factors) for k in order]), free
        )

    def next(self, earlier: Sequence[Real]) -> tuple[Real, Real]:
        """The mean and sd of the next deviation, given those before it."""
        i = len(self.root) - 1 - len(earlier)
        scale = 1 / self.root[i][i]
        return (self.centre[i] - sum(self.root[-1 - k][i] * d for k, d in enumerate(earlier))) * scale, scale

    def at(self, z: Sequence[Real]) -> list[Real]:
        """d. It is 0 where a value is exact."""
        found: list[Real] = []
        for normal, free in zip(z, self.free, strict=True):
            mean, sd = self.next(found)
            found.append(mean + sd * free * normal)
        return found

    @property
    def mean(self) -> list[Real]:
        return self.at([0.0] * len(self.free))

    def variance(self, slopes: Slopes) -> Real:
        """That of a'd."""
        return sum(loading**2 for loading in self.loadings(slopes))

    @property
    def log_jacobian(self) -> Real:
        return -sum(ops.log(row[-1]) for row in self.root)

    def loadings(self, slopes: Slopes) -> list[Real]:
        """R^-1 a: what each of as many independent standard normals adds to a'd."""
        return _solved(self.root, [self.free[k] * slopes.get(k, 0.0) for k in range(len(self.free))[::-1]])


def _solved(root: Triangle, vector: Sequence[Real]) -> list[Real]:
    found: list[Real] = []
    for row, value in zip(root, vector, strict=True):
        found.append((value - sum(entry * earlier for entry, earlier in zip(row, found, strict=False))) / row[-1])
    return found


def change(slopes: Slopes, deviations: Sequence[Real]) -> Real:
    """a'd."""
    return sum(slope * deviations[k] for k, slope in slopes.items())


def free_and_precisions(errors: Floats) -> tuple[list[Floats], list[Floats]]:
    """The arguments of `Deviations.given`, from errors whose first axis is the predictors."""
    return list(1.0 * (errors > 0)), list(np.where(errors > 0, errors, np.inf) ** -2.0)


def slopes_of(spec: Spec, part: Part, coefficient: Callable[[Part, int], Real]) -> dict[int, Real]:
    """A part's slopes, from a function that gives any part's coefficient of a column."""
    return {k: coefficient(part, j) for k, j in spec.uncertain_columns(part).items()}


def model_factors(
    spec: Spec, values: Sequence[Real], etas: Mapping[str, Real], coefficient: Callable[[Part, int], Real]
) -> list[Factor]:
    """Those of the uncertain predictors' own models, from their readings and their parts' predictors at d = 0."""
    return [
        Factor.of_model(k, slopes_of(spec, each.mean, coefficient), values[k] - etas[each.name], etas[each.sd.name])
        for k, each in enumerate(spec.uncertain)
    ]


def given_response(
    models: Sequence[Factor],
    rows: Sequence[tuple[Slopes, Real, Shape, bool]],
    free: Sequence[Real],
    precisions: Sequence[Real],
) -> Deviations:
    """Roughly that. For each part that d moves, `rows` has its slopes, its predictor at d = 0, the likelihood's shape
    along that, and whether any row's is a step."""
    before, factors = Deviations.given(models, free, precisions), list(models)
    for slopes, eta, shape, steps in rows:
        spread = (change(slopes, before.mean), before.variance(slopes)) if steps else None
        factors.append(Factor(slopes, *shape.parabola(eta, spread)))
    return Deviations.given(factors, free, precisions)


def curvatures(spec: Spec, etas: Mapping[str, Floats], coefficient: Callable[[Part, int], Real]) -> dict[Part, Floats]:
    """Each fitted row's information about every part's predictor, with d integrated out: I - I^2 a'Q^-1 a."""
    readings, own = spec.readings, [etas[part.name] for part in spec.parts]
    factors = {
        part: Factor(slopes_of(spec, part, coefficient), row_curvature(spec, part, own, spec.data, spec.weights), 0.0)
        for part in spec.parts
    }
    models = model_factors(spec, list(readings.values.T), etas, coefficient)
    factors |= zip((each.mean for each in spec.uncertain), models, strict=True)
    deviations, found = Deviations.given(list(factors.values()), *free_and_precisions(readings.errors.T)), {}
    for part, factor in factors.items():
        variance = deviations.variance(factor.slopes)
        found[part] = factor.information * np.maximum(1 - factor.information * variance, 0.0)
    for each, model in zip(spec.uncertain, models, strict=True):
        found[each.sd] = 2 * (found[each.mean] / model.information) ** 2
    return found
