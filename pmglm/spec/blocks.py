"""Blocks of coefficients with a learned scale: group effects, smooths and the horseshoe.

A block has `levels` independent vectors of `width` coefficients. Each vector is `factor @ u`, where
u is standard normal and the lower-triangular factor is a function of the block's hyperparameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.links import LOG, Link
from pmglm.numerics import ops
from pmglm.priors import LKJ, Horseshoe, Prior
from pmglm.spec.anchoring import Anchoring
from pmglm.spec.variables import Variable

type Triangle = list[list[Real]]  # row i has i + 1 entries


@dataclass(frozen=True)
class Hyper:
    """A hyperparameter: one for the block or, if its variable is a vector, one for each level."""

    variable: Variable
    prior: Prior
    start: float  # a plausible value
    link: Link = LOG  # frees it from its domain
    reported: bool = True  # kept in the posterior
    key: str = ""  # that of its prior in `priors=`, if it has one


@dataclass(frozen=True, eq=False)
class Block(ABC):
    hypers: tuple[Hyper, ...]
    variables: tuple[Variable, ...]  # the coefficients, a variable for each of `width`, if not among the part's own

    @property
    @abstractmethod
    def levels(self) -> int: ...

    @property
    def width(self) -> int:
        return 1

    @property
    def data(self) -> Mapping[str, Floats]:
        """What `factor` needs besides the hyperparameters, a value for each level."""
        return {}

    @property
    def derived(self) -> tuple[Variable, ...]:
        """Further scalars to report, whose values `derive` gives."""
        return ()

    @property
    def note(self) -> str:
        """What must be said beside its priors."""
        return ""

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        """The Cholesky factor of a level's prior covariance."""
        return [[hypers[0]]]

    @classmethod
    def derive(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> list[Real]:
        return []


@dataclass(frozen=True, eq=False)
class ColumnBlock(Block):
    """A block whose levels are columns of the dense matrix."""

    columns: tuple[int, ...]

    @property
    def levels(self) -> int:
        return len(self.columns)


class Smooth(ColumnBlock):
    """The wiggly part of a spline: independent coefficients with one sd."""


@dataclass(frozen=True, eq=False)
class Shrunk(ColumnBlock):
    """Coefficients under a regularised horseshoe. The hyperparameters are tau, c^2 and lambda."""

    horseshoe: Horseshoe
    spread: Floats  # the columns' sds

    @property
    def data(self) -> Mapping[str, Floats]:
        return {"spread": self.spread}

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        tau, slab, local = hypers
        return [[tau * local / (ops.sqrt(1 + (tau * local) ** 2 / slab) * data["spread"])]]


@dataclass(frozen=True, eq=False)
class Grouped(Block):
    """Effects by group, correlated within a level.

    The hyperparameters are the sds and then, row by row, the canonical partial correlations moved to
    (0, 1). Independent beta priors on those give the LKJ distribution.
    """

    group: int  # which of the layout's group terms
    effects: tuple[int, ...]  # which of that term's effects
    sds: tuple[Variable, ...]
    correlations: tuple[Variable, ...]  # row by row, below the diagonal
    lkj: LKJ | None

    @property
    def levels(self) -> int:
        return len(self.variables[0].labels)

    @property
    def width(self) -> int:
        return len(self.effects)

    @property
    def derived(self) -> tuple[Variable, ...]:
        return self.correlations

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return [[sd * entry for entry in row] for sd, row in zip(hypers, _correlation_factor(hypers), strict=False)]

    @classmethod
    def derive(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> list[Real]:
        return _products(_correlation_factor(hypers))


@dataclass(frozen=True, eq=False)
class Anchored(Grouped):
    """Correlated effects whose hyperparameters are those of other effects a: see `anchoring.py`."""

    anchoring: Anchoring
    anchored_correlations: tuple[Variable, ...]

    @property
    def data(self) -> Mapping[str, Floats]:
        return {f"basis {i} {j}": np.array(entry) for (i, j), entry in np.ndenumerate(self.anchoring.basis)}

    @property
    def derived(self) -> tuple[Variable, ...]:
        return *self.anchored_correlations, *self.sds, *self.correlations

    @property
    def note(self) -> str:
        return f", {self.anchoring.words}"

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return cls.factor_of(cls.derive(hypers, data)[-len(hypers) :])

    @staticmethod
    def factor_of(reported: Sequence[Real]) -> Triangle:
        """The factor, from the sds and the correlations as they are reported."""
        width = _width(reported)
        below = iter(reported[width:])
        root = cholesky([[*(next(below) for _ in range(i)), 1.0] for i in range(width)])
        return [[sd * entry for entry in row] for sd, row in zip(reported, root, strict=False)]

    @classmethod
    def derive(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> list[Real]:
        anchored, span = Grouped.factor(hypers, data), range(_width(hypers))
        rows = [[sum(data[f"basis {i} {k}"] * anchored[k][j] for k in span[j:]) for j in span] for i in span]
        sds = [ops.sqrt(sum(entry * entry for entry in row)) for row in rows]
        scaled = [[entry / sd for entry in row] for sd, row in zip(sds, rows, strict=True)]
        return [*Grouped.derive(hypers, data), *sds, *_products(scaled)]


def cholesky(matrix: Triangle) -> Triangle:
    """The lower-triangular root of a small symmetric matrix, given by its lower triangle."""
    root: Triangle = []
    for i, given in enumerate(matrix):
        row: list[Real] = []
        for j in range(i):
            row.append((given[j] - sum(row[k] * root[j][k] for k in range(j))) / root[j][j])
        root.append([*row, ops.sqrt(given[i] - sum(entry * entry for entry in row))])
    return root


def _products(rows: Triangle) -> list[Real]:
    """The inner product of each row with each earlier one."""
    return [sum(a * b for a, b in zip(row, above, strict=False)) for i, row in enumerate(rows) for above in rows[:i]]


def _width(hypers: Sequence[Real]) -> int:
    return int((2 * len(hypers)) ** 0.5)  # there are width (width + 1) / 2 of them


def _correlation_factor(hypers: Sequence[Real]) -> Triangle:
    width = _width(hypers)
    partials, rows = iter(hypers[width:]), []
    for i in range(width):
        left, row = 1.0, []
        for _ in range(i):
            share = next(partials)
            row.append(left * (2 * share - 1))
            left = left * 2 * ops.sqrt(share * (1 - share))
        rows.append([*row, left])
    return rows
