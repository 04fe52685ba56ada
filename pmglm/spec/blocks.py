"""Blocks of coefficients with a learned scale: group effects, smooths and the horseshoe.

A block has `levels` independent vectors of `width` coefficients. Each vector is `factor @ u`, where
u is standard normal and the lower-triangular factor is a function of the block's hyperparameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pmglm.arrays import Floats, Real
from pmglm.links import LOG, Link
from pmglm.numerics import ops
from pmglm.priors import LKJ, Horseshoe, Prior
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

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        """The Cholesky factor of a level's prior covariance."""
        return [[hypers[0]]]

    @classmethod
    def derive(cls, hypers: Sequence[Real]) -> list[Real]:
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
    correlations: tuple[Variable, ...] = ()  # row by row, below the diagonal
    lkj: LKJ | None = None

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
    def derive(cls, hypers: Sequence[Real]) -> list[Real]:
        rows = _correlation_factor(hypers)
        return [
            sum(a * b for a, b in zip(row, above, strict=False)) for i, row in enumerate(rows) for above in rows[:i]
        ]


def _correlation_factor(hypers: Sequence[Real]) -> Triangle:
    width = int((2 * len(hypers)) ** 0.5)  # there are width (width + 1) / 2 of them
    partials, rows = iter(hypers[width:]), []
    for i in range(width):
        left, row = 1.0, []
        for _ in range(i):
            share = next(partials)
            row.append(left * (2 * share - 1))
            left = left * 2 * ops.sqrt(share * (1 - share))
        rows.append([*row, left])
    return rows
