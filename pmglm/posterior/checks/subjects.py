"""What the tests of terms are about: the model's formulas, with their predictors and groups, on the observations."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design import SPECIFIC
from pmglm.formula.algebra import column_names
from pmglm.formula.factors import quoted
from pmglm.formula.matrices import Span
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
    term: str | None = None  # the formula's one term in it alone, such as "log(x)" or "C(x)"

    @classmethod
    def of(cls, series: pd.Series, positions: Ints, entered: Floats | None = None, term: str | None = None) -> Self:
        if series.dtype.kind in "iuf":
            return cls(str(series.name), series.to_numpy(float)[positions], (), entered, term)
        codes, levels = pd.factorize(series.iloc[positions], sort=True)
        return cls(str(series.name), codes, tuple(map(str, levels)), term=term)

    @property
    def written(self) -> str:
        """As a formula spells it."""
        return quoted(self.name)

    @property
    def tested(self) -> str:
        """The spelling of `coded`. A bare name would make numbers of a factor, or drop a log."""
        return self.term if self.term and (self.levels or self.entered is not None) else self.written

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
    shared: dict[str, list[Part]] = {}
    for part in observations.posterior.spec.parts:
        if part.formula is not None and not part.parameter.moves:
            shared.setdefault(part.formula, []).append(part)
    return [_formula(observations, own[0], tuple(map(observations.place, own))) for own in shared.values()]


def _formula(observations: Observations, part: Part, parts: tuple[int, ...]) -> Formula:
    spec = observations.posterior.spec
    layout, rows = spec.layout(part), part.predictor(observations.rows)
    if part.parameter.main and SPECIFIC in spec.design.schema.layouts:  # its `cs` terms are among its columns
        width = len(layout.labels)
        more = (
            replace(s, start=s.start + width, stop=s.stop + width) for s in spec.design.schema.layouts[SPECIFIC].spans
        )
        layout = replace(layout, spans=(*layout.spans, *more))
        rows = replace(rows, x=np.hstack([rows.x, observations.rows.predictors[SPECIFIC].x]))
    alone: dict[str, list[Span]] = {}  # by column of the table, the terms that read no other
    for span in (*layout.spans, *(span for levels in layout.lookups for span in levels.spans)):
        for name in span.variables:
            alone.setdefault(name, [])
    for span in layout.spans:
        if len(span.variables) == 1 and not span.penalised:
            alone[span.variables[0]].append(span)
    surfaces = [term.curve(layout.penalised_by(owner)) for owner, term in enumerate(layout.terms)]
    columns, curved = [], frozenset(span.variables[0] for span in layout.spans if span.penalised)
    curved |= frozenset(column_names(curve.z for curve in surfaces if curve and curve.z))
    for name, spans in alone.items():
        own, held = [j for span in spans for j in span.columns], spec.design.schema.columns[name]
        if name in spec.tensors or name in layout.uncertain:  # it differs from draw to draw
            continue
        entered, term = rows.x[:, own[0]] if len(own) == 1 else None, None
        if len(spans) == 1 and name not in curved:
            term = spans[0].name
        elif held.levels and held.order == "numbers":
            term = f"C({quoted(name)})"
        columns.append(Column.of(spec.design.table[name], observations.positions, entered, term))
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
        curved,
        tuple(groupings.values()),
    )
