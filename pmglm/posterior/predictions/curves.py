"""What the pictures of effects show: E[y] along one column, and the data beside it.

A curve mixes the draws of one or more posteriors: those of one model, fitted to completed copies of one table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design import MAIN, responses
from pmglm.errors import PmglmError
from pmglm.families.support import Kind
from pmglm.formula.algebra import column_names
from pmglm.formula.bases import quantiles, tabulate
from pmglm.formula.drawn import require_known
from pmglm.formula.expressions import FACTOR_FUNCTIONS
from pmglm.formula.factors import label
from pmglm.links import LOG
from pmglm.posterior.checks.observations import outcomes
from pmglm.posterior.draws import Posterior, sharing
from pmglm.posterior.estimates import whose
from pmglm.posterior.predictions.averages import Cohort, checked_at, require_predictor, stratified
from pmglm.posterior.predictions.effects import levels_of, readers
from pmglm.posterior.predictions.extrapolation import warn_if_absurd
from pmglm.posterior.predictions.observed import Adjustment, fitted_means, never_imputed, observed
from pmglm.posterior.scenario import Groups, Scenario, Slab, require_choice, warn_of_constraints
from pmglm.spec import Spec
from pmglm.summaries import summarise

GRID = 60
"""Points along a curve."""

DRAWS = 1000
"""The draws that a curve uses."""

MOST_SERIES, MOST_LINES = 10, 100
"""The most curves that get a band and a name each, and the most groups that get a thin line."""


@dataclass(frozen=True)
class Series:
    """One curve, and the observations that belong with it."""

    level: str  # of `by`, or empty
    category: str  # of the response, or empty
    curve: pd.DataFrame  # `mean`, `lower` and `upper`, by the column's value
    points: (
        pd.DataFrame
    )  # `x`, `y`, `seen` (y before any adjustment), `size` (the observations behind each) and `censored`


@dataclass(frozen=True)
class Curves:
    variable: str
    quantity: str
    by: str | None
    discrete: bool  # the index holds levels
    points: str  # what the observed points are
    series: list[Series]
    adjusted: tuple[str, ...] = ()  # the columns for which the points are adjusted
    whose: str = ""  # the groups that the curves speak of
    lines: tuple[pd.Series, ...] = ()  # the posterior mean curves of single groups
    lines_of: str = ""  # which groups those are


def _rows(spec: Spec, within: dict[str, Any]) -> Bools:
    """The rows that count for anything, and have these values."""
    matches = ((spec.design.table[name] == value).to_numpy(bool, na_value=False) for name, value in within.items())
    return np.logical_and.reduce([spec.weights * responses.units(spec.data) > 0, *matches])


def _subsets(spec: Spec, by: str | None) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """For each curve: its name, and the value of `by` that its rows have or, if there are too many, are held at."""
    table = spec.design.table
    if by is None:
        yield "", {}, {}
        return
    values = pd.Series(require_known(table[by]).array[_rows(spec, {})].unique()).sort_values().tolist()
    if len(values) <= MOST_SERIES and by not in spec.design.schema.plan.uncertain:
        yield from ((label(value), {by: value}, {}) for value in values)
    elif spec.design.schema.columns[by].levels:
        raise PmglmError(
            f"by={by!r} has {len(values):,} levels, and a plot can show {MOST_SERIES}. "
            f"Draw chosen ones with at={{{by!r}: level}} and ax=."
        )
    else:
        x, seen = table[by].to_numpy(), table[by].notna().to_numpy()
        held = np.unique(quantiles(*tabulate(x[seen], spec.weights[seen]), np.array([0.1, 0.5, 0.9])))
        yield from ((f"{value:.3g}", {}, {by: value}) for value in held)


def _curve(sample: Cohort, variable: str, grid: list[Any], link: bool) -> tuple[Floats, pd.Index]:
    """Points x categories x draws, NaN where a constraint is crossed; and the values at which that is so."""
    count, family = len(sample.frame), sample.posterior.spec.family
    cells: Ints = np.arange(len(grid)).repeat(count)
    spread = sample.take(np.tile(np.arange(count), len(grid)), np.tile(sample.weights, len(grid)))
    spread = replace(spread.setting({variable: np.array(grid)[cells]}), cells=cells, names=pd.DataFrame(grid))

    def etas(slab: Slab) -> list[Floats]:
        return [slab.at[parameter.name].eta for parameter in family.parameters if parameter.formula == MAIN]

    draws, beyond = spread.average(function=etas if link else Slab.means)
    crossed = beyond.reshape(len(grid), count).any(axis=1) & (not link)
    draws[crossed] = np.nan
    return draws, pd.Index(grid)[crossed]


def _quantity(spec: Spec, link: bool) -> str:
    """The words for the vertical axis."""
    family, response = spec.family, spec.rows.response
    if link:
        name = family.parameters[0].link.name
        return "linear predictor" + ("" if name == "identity" else f" ({name} scale)")
    if family.categories:
        return f"probability of {'each category' if family.cells else response.name}"
    if family.support.kind is Kind.BINARY:
        return f"Pr({family.event(response)})"
    return responses.per_unit(response.name, spec.data)


def _exposures(spec: Spec, set_columns: set[str | None]) -> dict[str, float]:
    """The mean of each column of numbers that the main offsets read, unless it is among those that are set."""
    names = column_names(term.offset for term in spec.layout(spec.parts[0]).terms if term.offset)
    table = spec.design.table
    return {
        name: float(np.average(table[name], weights=spec.weights))
        for name in names
        if name not in set_columns and table[name].dtype.kind == "f" and not spec.design.schema.columns[name].group
    }


def _mean_is_mu(posterior: Posterior) -> bool:
    """Whether the link of an observed mean estimates eta, as it does not in a two-part model."""
    slab = Scenario.per_unit(posterior.thinned(4), posterior.spec.design.table.head(20), "own").slab(slice(None))
    return not posterior.spec.family.categories and np.allclose(slab.means()[0], slab.at["mu"].value, 1e-9, 0)


def _draws_along(
    posteriors: Sequence[Posterior], columns: Sequence[pd.Series], span: Any, within: dict[str, Any],
    held: dict[str, Any], groups: Groups, link: bool,
) -> tuple[list[Any], Floats, pd.Index]:  # fmt: skip
    """The column's values, across the `span` or else across these rows, and what `_curve` gives at them."""
    spec, variable = posteriors[0].spec, str(columns[0].name)
    levels, rows = levels_of(spec, variable), [np.flatnonzero(_rows(each.spec, within)) for each in posteriors]
    if not all(map(len, rows)):
        raise PmglmError(f"Not every table has rows with {within}. Give by= a column that was not imputed.")
    if levels or span:
        grid = (span or levels) if levels else grid_over(spec, variable, span)
    elif spec.design.schema.columns[variable].group and groups == "own":
        grid = np.unique(spec.design.table[variable].iloc[rows[0]]).tolist()  # any other value would be a new group
    else:
        grid = grid_over(spec, variable, shared([x.iloc[own] for x, own in zip(columns, rows, strict=True)]))
    given, found = {variable: grid[len(grid) // 2]} | held, []
    for each, own in zip(posteriors, rows, strict=True):
        readings = each.spec.readings.take(own) if spec.uncertain else None
        sample = Cohort.of(each, each.spec.design.table.iloc[own], [], groups, given, own=readings).setting(given)
        found.append(_curve(stratified(sample), variable, grid, link))
    draws, (crossed, *more) = zip(*found, strict=True)
    return grid, np.concatenate(draws, axis=-1), crossed.append(more)


def _crowd(spec: Spec, by: str | None) -> list[dict[str, Any]]:
    """If `by` is a grouping factor with too many levels to name, each level."""
    if by is None or not spec.design.schema.columns[by].group:
        return []
    levels = spec.design.table[_rows(spec, {})].groupby(by, observed=True).indices
    return [{by: level} for level in levels] if len(levels) > MOST_SERIES else []


def effect_curves(
    posteriors: Sequence[Posterior], variable: str, scale: str, by: str | None, at: Any, groups: Groups, prob: float,
    points: str,
) -> Curves:  # fmt: skip
    """E[y] or eta along one column, averaged over the rows' other columns."""
    spec, family, link = posteriors[0].spec, posteriors[0].spec.family, scale == "link"
    require_predictor(spec, variable, "variable", groups_too=False)
    require_choice("scale", scale, ("response", "link"))
    require_choice("points", points, ("adjusted", "raw", "none"))
    if by is not None:
        require_predictor(spec, by, "by")
    held = checked_at(spec, at)
    if by == variable or by in held or any(len(v) > 1 for name, v in held.items() if name != variable):
        raise PmglmError("by= must differ from the variable and from the keys of at=, which take one value each.")
    span = held.pop(variable, None)
    fixed = {name: values[0] for name, values in held.items()}
    categories = (family.categories[1:] if family.support.kind is Kind.UNORDERED else ()) if link else family.categories
    columns = [each.typical_column(variable) for each in posteriors]
    tensor, discrete = variable in spec.tensors, bool(levels_of(spec, variable))
    crowd = [] if categories else _crowd(spec, by)
    exposures = _exposures(spec, {variable, by, *fixed})
    common = exposures if by and points != "raw" else {}  # or else the curves would differ by their rows' exposures
    lines, lines_of = _own_lines(posteriors, columns, span, crowd, common | fixed, link), ""
    if crowd:  # adjusting the points for their groups would take them off their own lines
        share = f"{len(lines)} of {len(crowd):,}" if len(lines) < len(crowd) else f"all {len(crowd)}"
        by, lines_of, points = None, f"each {by} ({share})", "none" if points == "adjusted" else points
    shown = points != "none" and not (fixed or (tensor and discrete)) and (not link or _mean_is_mu(posteriors[0]))
    read = [name for name, column in spec.design.schema.columns.items() if column.predictor or column.group]
    others = tuple(name for name in read if name not in (variable, by) and shown and points == "adjusted")
    fitted = fitted_means(posteriors) if others else None
    series, what, few = [], "", sharing(posteriors, DRAWS)
    complete, ys = never_imputed(posteriors), list(outcomes(family, family.as_response(spec.as_written)))
    for level, within, setting in _subsets(spec, by):
        grid, draws, crossed = _draws_along(few, columns, span, within, common | fixed | setting, groups, link)
        warn_of_constraints(family, crossed[:1].map(lambda v: f"with {variable} = {v}"), "The curve stops there.")
        if not link and not fixed:
            warn_if_absurd(spec, {variable: span or ()}, draws)
        for k, category in enumerate(categories or [""]):
            curve = summarise(draws[:, k], grid, prob)
            adjustment = None if fitted is None else Adjustment(fitted[k], curve["mean"])
            with np.errstate(all="ignore"):
                seen, what = observed(spec, columns[0], _rows(spec, within) & complete, ys[k], link, adjustment)
            what += f", at the posterior mean of {variable}" * (tensor or variable in spec.design.schema.plan.uncertain)
            series.append(Series(level, category, curve, seen if shown and not setting else seen[:0]))
    quantity = _quantity(spec, link)
    if common:
        quantity += ", at " + " and ".join(f"{name} = {value:,.4g}" for name, value in common.items())
    elif exposures and spec.parts[0].parameter.link == LOG and not link and points != "raw":
        quantity += ", at the mean exposure"
    return Curves(variable, quantity, by, discrete, what, series, others, whose(spec, groups), lines, lines_of)


def _own_lines(
    posteriors: Sequence[Posterior], columns: Sequence[pd.Series], span: Any, crowd: list[dict[str, Any]],
    held: dict[str, Any], link: bool,
) -> tuple[pd.Series, ...]:  # fmt: skip
    """The mean curve of each group, or of a random `MOST_LINES` of them, over its own rows and range."""
    few, chosen = sharing(posteriors, DRAWS // 4), posteriors[0].rng("lines").permutation(len(crowd))[:MOST_LINES]
    found = (_draws_along(few, columns, span, crowd[k], held, "own", link) for k in np.sort(chosen))
    return tuple(pd.Series(draws[:, 0].mean(axis=1), grid) for grid, draws, _ in found)


def shared(columns: Sequence[pd.Series]) -> pd.Series:
    """The first column, brought within the range that all of them cover."""
    return columns[0].clip(max(x.min() for x in columns), min(x.max() for x in columns))


def grid_over(spec: Spec, variable: str, values: Any) -> list[float]:
    """Even steps across the values; the values themselves if the column is also read as a factor."""
    factor = any(node.calls(*FACTOR_FUNCTIONS) and node.args[0].kind == "name" for node in readers(spec, variable))
    return (np.unique(values) if factor else np.linspace(np.min(values), np.max(values), GRID)).tolist()
