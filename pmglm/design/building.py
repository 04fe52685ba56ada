"""From formulas and a table to a checked design."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design.excerpt import Excerpt
from pmglm.design.layouts import Matrices
from pmglm.design.partitioned.whole import Whole, labels_of
from pmglm.design.plan import Plan, freeze, make_plan, named_levels, uses
from pmglm.design.readings import Readings
from pmglm.design.schema import Column, Schema, conformed
from pmglm.design.uncertain import default_formulas
from pmglm.errors import PmglmError
from pmglm.formula.algebra import column_names
from pmglm.formula.distribution import Distribution
from pmglm.formula.drawn import is_drawn
from pmglm.formula.factors import Factor, quoted, settled
from pmglm.formula.numerals import check_no_gaps, check_not_numbers
from pmglm.formula.relations import read_relations
from pmglm.formula.scope import Scope
from pmglm.formula.spelling import check_spelling
from pmglm.formula.table import Table, Values, count_missing, missing_error

_UNNAMED = re.compile(r"Unnamed: \d+|\s*")  # what pandas and Polars call a column with no header
_FILL_OR_DROP = "Fill them in, or pass missing='drop' to leave those rows out."


@dataclass(frozen=True, eq=False)
class Design:
    schema: Schema
    matrices: Matrices
    dropped: pd.Index  # the rows dropped for missing values
    missing_counts: Mapping[str, int]  # by column, for those that had any
    _columns: Mapping[str, Values] = field(repr=False)
    source: Table | None = field(default=None, repr=False)  # the whole table, which no file or pickle holds
    kept: Bools | None = field(default=None, repr=False)  # which of its rows are used; None for all
    whole: Whole | None = field(default=None, repr=False)  # if its rows stand for those of a partitioned table

    @cached_property
    def table(self) -> pd.DataFrame:
        """A clean copy of the columns and rows used: float64, bool, and Categoricals of text."""
        columns = {
            name: pd.Categorical.from_codes(x.codes, x.levels, x.ordered) if isinstance(x, Factor) else x
            for name, x in self._columns.items()
        }
        return pd.DataFrame(columns, index=self.matrices.index, copy=True)

    @classmethod
    def restored(
        cls,
        schema: Schema,
        table: pd.DataFrame,
        dropped: pd.Index,
        missing_counts: Mapping[str, int],
        whole: Whole | None = None,
    ) -> Self:
        """The design whose `table` this was. Nothing is learnt again."""
        index, columns = schema.read(table)
        matrices = schema.code(index, columns, whole.copies if whole else None)
        return cls(schema, matrices, dropped, missing_counts, columns, whole=whole)

    def on(self, index: pd.Index, columns: Mapping[str, Values]) -> Self:
        """The same for other rows of its table, and for them alone."""
        return type(self)(self.schema, self.schema.code(index, columns), index[:0], {}, columns)

    def on_complete_rows(self, frame: pd.DataFrame, drop: bool) -> tuple[Ints, Self]:
        """The positions of the complete rows in some of a partition, and the design on those."""
        table, values, gaps = Table(frame), {}, {}
        for name in self.schema.columns:
            values[name], gaps[name] = self.schema.read_column(table, name)
        positions, values, counts = complete_rows(self.schema.plan, frame.index, values, gaps, drop)
        if not len(positions):
            return positions, self
        columns = {name: conformed(name, value, self.schema.columns[name]) for name, value in values.items()}
        return positions, self.on(frame.index[positions] if counts else frame.index, columns)

    def resampled(self, rows: Excerpt) -> Self:
        """The same, with these rows to stand for its partitioned table."""
        assert self.whole is not None
        index, whole = labels_of(rows.keys), replace(self.whole, keys=rows.keys, copies=rows.copies)
        matrices = self.schema.code(index, rows.columns, rows.copies)
        return type(self)(self.schema, matrices, self.dropped, self.missing_counts, rows.columns, whole=whole)

    def take(self, rows: slice | Ints) -> Self:
        """The same for the rows at these positions; a slice copies nothing."""
        columns = {name: column[rows] for name, column in self._columns.items()}
        return type(self)(self.schema, self.matrices.take(rows), self.dropped[:0], {}, columns)

    def distributions(self) -> dict[str, Distribution]:
        """On its own rows, each that its terms learn from."""
        scope = replace(self.scope, weights=None, copies=self.whole.copies if self.whole else None)
        self.schema.plan.run(scope)
        return scope.distributions

    @property
    def scope(self) -> Scope:
        """The fitted rows."""
        return Scope(self._columns, self.matrices.index, self.schema.learnt, False, self.matrices.weights)

    def relearnt(self, changes: Mapping[str, Any]) -> Self:
        """The design with these changes to what its terms learnt. What is changed to None is learnt again."""
        learnt = {key: value for key, value in {**self.schema.learnt, **changes}.items() if value is not None}
        layouts, matrices = self.schema.plan.run(replace(self.scope, learnt=learnt, fitting=True))
        return replace(self, schema=replace(self.schema, layouts=layouts, learnt=learnt), matrices=matrices)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        freeze(self.matrices)


def build(
    formula: str,
    data: Any,
    *,
    formulas: Mapping[str, str] | None = None,
    weights: str | None = None,
    precision: str | None = None,
    matrices: Mapping[str, Any] | None = None,
    missing: str = "raise",
    absorb_intercept: bool = False,
    copies: Floats | None = None,
    distributions: Mapping[str, Distribution] | None = None,
) -> Design:
    """Code and check every part of a model on the same rows.

    `formulas` holds the right-hand sides of other parameters. `weights` names a column of frequencies, and
    `precision` one that divides variances. With `absorb_intercept`, as for ordinal models, each formula is
    coded and checked as if it had an intercept, and that column is then left out. If the rows stand for a
    partitioned table, `copies` and its `distributions` are as in `Scope`.
    """
    table = Table(data)
    plan, formulas = planned(formula, table, formulas, weights, precision, matrices, missing, absorb_intercept)
    (readings, roles), (values, gaps) = _survey(plan), read_columns(plan, table)
    index, dropped, counts, kept = _rows(plan, table, values, gaps, drop=missing == "drop")
    columns, named = {}, _named(plan)
    for name, value in values.items():
        values[name] = value = _cleaned(name, value if kept is None else value[kept], readings[name], named[name])
        columns[name] = _describe(value, roles[name])
        if is_drawn(value) and (other := sorted(roles[name] - {"predictor", "auxiliary"})):
            raise PmglmError(f"{name!r} is a tensor, so it can be a predictor but not a {other[0]}. Pass its values.")
    table.check_not_total(values.values(), -1 if kept is None else int(np.flatnonzero(kept)[-1]))
    scope = Scope(values, index, {}, fitting=True, copies=copies, whole=distributions or {})
    layouts, rows = plan.run(scope)
    for name in (name for layout in layouts.values() for name in layout.stepwise):
        columns[name] = replace(columns[name], predictor=True)
    schema = Schema(formula, formulas, weights, layouts, columns, scope.references, scope.learnt, plan, precision)
    return Design(schema, rows.with_readings(Readings.as_fitted), dropped, counts, values, table.snapshot(), kept)


def planned(
    formula: str,
    table: Table,
    formulas: Mapping[str, str] | None,
    weights: str | None,
    precision: str | None,
    matrices: Mapping[str, Any] | None,
    missing: str,
    absorb_intercept: bool,
) -> tuple[Plan, dict[str, str]]:
    """The plan for the arguments of `build`, and the other formulas with any defaults among them."""
    if not isinstance(missing, str) or missing not in ("raise", "drop"):
        raise PmglmError(f"missing must be 'raise' or 'drop', not {missing!r}.")
    formulas, relations = dict(formulas or {}), read_relations(matrices)
    offered = [name for name in table.labels if not (_UNNAMED.fullmatch(name) and table.is_empty(name))]
    plan = make_plan(formula, formulas, weights, absorb_intercept, offered, precision, relations)
    table.require(plan.mentioned)
    if defaults := default_formulas(plan.sides, plan.uncertain, table):
        formulas |= defaults
        plan = make_plan(formula, formulas, weights, absorb_intercept, offered, precision, relations)
    return plan, formulas


def read_columns(plan: Plan, table: Table) -> tuple[dict[str, Values], dict[str, Bools]]:
    """The columns that the plan reads, and where each is missing."""
    values, gaps = {}, {}
    for name, how in _survey(plan)[0].items():
        values[name], gaps[name] = table.read(name, as_factor=how <= {"declared", "group"})
    return values, gaps


def complete_rows(
    plan: Plan, index: pd.Index, values: dict[str, Values], gaps: dict[str, Bools], drop: bool
) -> tuple[Ints, dict[str, Values], dict[str, int]]:
    """Of some of a partitioned table: the positions of its complete rows, their columns, and what the others lack."""
    if not (counts := count_missing(gaps) and count_missing(gaps := _needed(plan, values, gaps))):
        return np.arange(len(index)), values, {}
    if not drop:
        raise missing_error(gaps, index, _FILL_OR_DROP)
    kept = ~reduce(np.logical_or, gaps.values())
    return np.flatnonzero(kept), {name: value[kept] for name, value in values.items()}, counts


def _needed(plan: Plan, values: Mapping[str, Values], gaps: Mapping[str, Bools]) -> dict[str, Bools]:
    """The gaps that their rows cannot do without."""
    gaps = dict(gaps)
    for name in plan.optional_columns():
        gaps[name] = gaps[name] & plan.outcome.needs_optional(values)
    present = {name: ~gaps[name] for name in plan.uncertain}
    for name, measured in plan.may_lack().items():
        gaps[name] = gaps[name] & reduce(np.logical_or, (present[each] for each in measured))
    return gaps


def _survey(plan: Plan) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """For each column, the ways in which it is read and the roles that it has."""
    readings, roles = defaultdict(set), defaultdict(set)
    for node, role in plan.variables():
        for name, how in uses(node, "group" if role == "group" else "plain"):
            readings[name].add("keywords" if plan.outcome.holds_keywords(node) else how)
            roles[name].add(role)
    for name in plan.dot:
        if name in readings and name not in plan.mentioned and _UNNAMED.fullmatch(name):
            raise PmglmError(
                f"`.` would take in the column {name!r}, which has no header and may be saved row numbers. "
                f"Read the file with index_col=0, name the column, or write . - {quoted(name)}."
            )
    return readings, roles


def _named(plan: Plan) -> dict[str, set[str]]:
    """For each column, the levels that the formulas name."""
    named = defaultdict(set)
    for root, _ in plan.variables():
        for name, levels in filter(None, map(named_levels, root.walk())):
            named[name].update(levels)
    return named


def _rows(
    plan: Plan, table: Table, values: Mapping[str, Values], gaps: dict[str, Bools], *, drop: bool
) -> tuple[pd.Index, pd.Index, dict[str, int], Bools | None]:
    """The rows used, the rows dropped, the missing values by column, and a mask unless all are used."""
    index = table.index
    if not len(index):
        raise PmglmError("The data have no rows.")
    if not count_missing(gaps):
        return index, index[:0], {}, None
    filled = ~table.empty_rows(reduce(np.logical_and, gaps.values()))
    gaps = {name: mask & filled for name, mask in _needed(plan, values, gaps).items()}
    incomplete = reduce(np.logical_or, gaps.values())
    kept, hint = filled & ~incomplete, _to_keep(plan, values, gaps)
    if not filled.any():
        raise PmglmError("The data have only empty rows.")
    if not kept.any():
        raise missing_error(gaps, index, "No row is complete: leave out the columns that are mostly missing." + hint)
    if incomplete.any() and not drop:
        raise missing_error(gaps, index, _FILL_OR_DROP + hint)
    return index[kept], index[incomplete], count_missing(gaps), kept


def _to_keep(plan: Plan, values: Mapping[str, Values], gaps: Mapping[str, Bools]) -> str:
    """How to keep the rows that lack a predictor, if it is a measurement."""
    for name in column_names(node for node, role in plan.variables() if role == "predictor"):
        x = values[name]
        if gaps[name].any() and not isinstance(x, Factor) and x.dtype == float and len(np.unique(x[~np.isnan(x)])) > 2:
            return f" To keep them and infer what is missing, write mi({quoted(name)}) in place of {quoted(name)}."
    return ""


def _cleaned(name: str, value: Values, readings: set[str], named: set[str]) -> Values:
    if not isinstance(value, Factor):
        return value
    factor = settled(value)
    if "declared" not in readings:
        if readings & {"plain", "named"} and factor.order == "text":
            check_no_gaps(name, factor, named)
        if "plain" in readings and factor.order == "text":
            check_not_numbers(name, factor)
        if readings != {"keywords"} and factor.order != "numbers":
            check_spelling(name, factor, named)
    return factor


def _describe(value: Values, roles: set[str]) -> Column:
    flags: dict[str, Any] = dict.fromkeys(roles, True)
    if isinstance(value, Factor):
        return Column("factor", value.levels, value.order, **flags)
    return (
        Column("factor", (False, True), **flags)
        if value.dtype == bool
        else Column("number", tensor=is_drawn(value), **flags)
    )
