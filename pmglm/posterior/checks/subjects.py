"""What the tests of terms are about: the model's formulas, with their predictors and groups, on the observations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.formula.factors import quoted
from pmglm.posterior.checks.observations import Observations
from pmglm.spec import Part

_MOST_LEVELS = 30  # of a factor's levels, the commonest are told apart


@dataclass(frozen=True, eq=False)
class Column:
    """A column of the table, on the observations."""

    name: str
    values: np.ndarray  # numbers, or codes into `levels`
    levels: tuple[str, ...] = ()
    entered: Floats | None = None  # the numbers as the formula has them, such as their logs

    @classmethod
    def of(cls, series: pd.Series, positions: Ints, entered: Floats | None = None) -> Self:
        if series.dtype.kind in "iuf":
            return cls(str(series.name), series.to_numpy(float)[positions], entered=entered)
        codes, levels = pd.factorize(series.iloc[positions], sort=True)
        return cls(str(series.name), codes, tuple(map(str, levels)))

    @property
    def written(self) -> str:
        """As a formula spells it."""
        return quoted(self.name)

    @cached_property
    def varies(self) -> bool:
        return bool(np.ptp(self.values if self.entered is None else self.entered) > 0)

    @property
    def coded(self) -> Floats:
        """Vectors x observations, centred and of unit variance: the numbers, or indicators, commonest first."""
        if self.levels:
            commonest = np.argsort(-np.bincount(self.values), kind="stable")[:-1][:_MOST_LEVELS]
            x = 1.0 * (self.values == commonest[:, None])
        else:
            x = (self.values if self.entered is None else self.entered)[None]
        return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Grouping:
    """A factor whose levels are groups, with what already varies between them."""

    name: str  # as a formula spells it
    codes: Ints
    levels: tuple[str, ...]
    slopes: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Formula:
    """One right-hand side."""

    parts: tuple[int, ...]  # those that follow it: several for unordered categories
    parameter: str | None  # None for the main formula
    columns: tuple[Column, ...]
    together: frozenset[frozenset[str]]  # the columns of each of its terms
    curved: frozenset[str]  # the columns that have a smooth
    groupings: tuple[Grouping, ...]


def formulas(observations: Observations) -> list[Formula]:
    """The main formula, and then those of the further parameters."""
    parts = observations.posterior.spec.parts
    shared: dict[str, list[int]] = {}
    for k, part in enumerate(parts):
        if part.formula is not None:
            shared.setdefault(part.formula, []).append(k)
    return [_formula(observations, parts[own[0]], tuple(own)) for own in shared.values()]


def _formula(observations: Observations, part: Part, parts: tuple[int, ...]) -> Formula:
    spec = observations.posterior.spec
    layout, rows = spec.layout(part), part.predictor(observations.rows)
    alone: dict[str, list[int]] = {}  # by column of the table, the matrix's columns that read no other
    for span in (*layout.spans, *(span for levels in layout.lookups for span in levels.spans)):
        for name in span.variables:
            alone.setdefault(name, [])
    for span in layout.spans:
        if len(span.variables) == 1 and not span.penalised:
            alone[span.variables[0]] += span.columns
    columns = []
    for name, own in alone.items():
        if name in spec.tensors:  # it differs from draw to draw
            continue
        series, entered = spec.design.table[name], rows.x[:, own[0]] if len(own) == 1 else None
        columns.append(Column.of(series, observations.positions, entered))
    groupings: dict[str, Grouping] = {}
    for levels, lookup in zip(layout.lookups, rows.lookups, strict=True):
        if levels.population:
            slopes = frozenset(name for span in levels.spans for name in span.variables)
            slopes |= groupings[levels.factor].slopes if levels.factor in groupings else frozenset()
            groupings[levels.factor] = Grouping(levels.factor, lookup.codes, levels.levels, slopes)
    return Formula(
        parts,
        None if part.parameter.main else part.name,
        tuple(column for column in columns if column.varies),
        frozenset(frozenset(span.variables) for span in layout.spans),
        frozenset(span.variables[0] for span in layout.spans if span.penalised),
        tuple(groupings.values()),
    )
