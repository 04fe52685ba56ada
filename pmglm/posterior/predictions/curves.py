"""What the pictures of effects show: E[y] along one column, and the data beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design import responses
from pmglm.errors import PmglmError
from pmglm.families.base import Kind
from pmglm.formula.bases import quantiles, tabulate
from pmglm.formula.drawn import require_known
from pmglm.formula.expressions import FACTOR_FUNCTIONS
from pmglm.formula.factors import label
from pmglm.posterior.draws import Posterior
from pmglm.posterior.predictions.averages import Cohort, require_predictor
from pmglm.posterior.predictions.effects import checked_at, levels_of, readers
from pmglm.posterior.scenario import Groups, Scenario, Slab, require_choice, warn_of_constraints
from pmglm.spec import Spec
from pmglm.summaries import summarise

GRID = 60
"""Points along a curve."""

ROWS, DRAWS = 200, 1000
"""The rows that stand for the data in the average at each point of a curve, and the draws used."""

MOST_SERIES, MOST_POINTS, MOST_DISTINCT = 10, 2000, 25


@dataclass(frozen=True)
class Series:
    """One curve, and the observations that belong with it."""

    level: str  # of `by`, or empty
    category: str  # of the response, or empty
    curve: pd.DataFrame  # `mean`, `lower` and `upper`, by the column's value
    points: pd.DataFrame  # `x`, `y`, `size` (the observations behind each) and `censored`


@dataclass(frozen=True)
class Curves:
    variable: str
    quantity: str
    by: str | None
    discrete: bool  # the index holds levels
    points: str  # what the observed points are
    series: list[Series]


def _subsets(spec: Spec, by: str | None) -> Iterator[tuple[str, np.ndarray, dict[str, Any]]]:
    """For each curve: its name, its rows, and the value that `by` is held at if it has too many to show."""
    table, used = spec.design.table, spec.weights * responses.units(spec.data) > 0
    if by is None:
        yield "", used, {}
        return
    values = pd.Series(require_known(table[by]).array[used].unique()).sort_values().tolist()
    if len(values) <= MOST_SERIES:
        yield from ((label(value), used & (table[by] == value).to_numpy(), {}) for value in values)
    elif spec.design.schema.columns[by].levels:
        raise PmglmError(
            f"by={by!r} has {len(values):,} levels, and a plot can show {MOST_SERIES}. "
            f"Draw chosen ones with at={{{by!r}: level}} and ax=."
        )
    else:
        x = table[by].to_numpy()
        held = np.unique(quantiles(*tabulate(x, spec.weights), np.array([0.1, 0.5, 0.9])))
        yield from ((f"{value:.3g}", used, {by: value}) for value in held)


def _stratified(sample: Cohort) -> Cohort:
    """`ROWS` rows that stand for all: the middle one of each equally heavy stratum of the prediction."""
    if len(sample.frame) <= ROWS:
        return sample
    groups: Groups = "typical" if sample.groups == "average" else sample.groups
    rough = replace(sample, posterior=sample.posterior.thinned(16), groups=groups).scenario()
    with np.errstate(all="ignore"):
        order = np.argsort(np.concatenate([rough.slab(rows).means()[-1].mean(axis=1) for rows in rough.slices()]))
    total = np.cumsum(sample.weights[order])
    chosen, counts = np.unique(np.searchsorted(total, (np.arange(ROWS) + 0.5) / ROWS * total[-1]), return_counts=True)
    return sample.take(order[chosen], counts.astype(float))


def _curve(sample: Cohort, variable: str, grid: list[Any], link: bool) -> tuple[Floats, pd.Index]:
    """Points x categories x draws, NaN where a constraint is crossed; and the values at which that is so."""
    count, family = len(sample.frame), sample.posterior.spec.family
    cells: Ints = np.arange(len(grid)).repeat(count)
    spread = sample.take(np.tile(np.arange(count), len(grid)), np.tile(sample.weights, len(grid)))
    spread = replace(spread.setting({variable: np.array(grid)[cells]}), cells=cells, names=pd.DataFrame(grid))

    def etas(slab: Slab) -> list[Floats]:
        return [slab.at[parameter.name].eta for parameter in family.parameters if parameter.main]

    draws, beyond = spread.average(function=etas if link else Slab.means)
    crossed = beyond.reshape(len(grid), count).any(axis=1) & (not link)
    draws[crossed] = np.nan
    return draws, pd.Index(grid)[crossed]


def _observed(spec: Spec, x: pd.Series, rows: np.ndarray, y: Floats, link: bool) -> tuple[pd.DataFrame, str]:
    """The rows themselves, where that is readable; otherwise their means at each x, or in bins of x."""
    family, units = spec.family, np.broadcast_to(responses.units(spec.data), len(y))[rows]
    x, y, weights = x[rows], y[rows], spec.weights[rows] * units
    censored = ~responses.exact(spec.data)[rows]
    numbers = family.support.kind in (Kind.COUNT, Kind.CONTINUOUS)
    levels = x.dtype.kind != "f" or x.isin((0, 1)).all()
    if censored.any() or (numbers and not (levels or link) and len(y) <= MOST_POINTS and (weights == 1).all()):
        shown = slice(None, None, 1 + len(y) // (MOST_POINTS + 1))  # a mean of censored values means nothing
        points = pd.DataFrame({"x": x.to_numpy(), "y": y, "size": weights, "censored": censored}).iloc[shown]
        what = "observed"
    else:
        binned = not levels and x.nunique() > MOST_DISTINCT
        bins = np.clip(round(weights.sum() ** (1 / 3)), 4, MOST_DISTINCT)
        edges = quantiles(*tabulate(x.to_numpy(), weights), np.arange(1, bins) / bins) if binned else None
        codes, values = pd.factorize(x if edges is None else np.searchsorted(edges, x))
        size = np.bincount(codes, weights)
        places = np.bincount(codes, weights * x) / size if binned else np.asarray(values)
        means = np.bincount(codes, weights * y / units) / size
        points = pd.DataFrame({"x": places, "y": means, "size": size, "censored": False})
        what = f"observed {'mean' if numbers else 'proportion'}{', in bins' if binned else ''}"
    if link:
        points = points.assign(y=family.parameters[0].link.forward(points.y.to_numpy()))
    return points[np.isfinite(points.y)], what


def _quantity(spec: Spec, link: bool) -> str:
    """The words for the vertical axis."""
    family, response = spec.family, spec.rows.response
    if link:
        name = family.parameters[0].link.name
        return "linear predictor" + ("" if name == "identity" else f" ({name} scale)")
    if family.categories:
        return f"probability of {response.name}"
    if family.support.kind is Kind.BINARY:
        return f"Pr({family.event(response)})"
    return responses.per_unit(response.name, spec.data)


def _mean_is_mu(posterior: Posterior) -> bool:
    """Whether the link of an observed mean estimates eta, as it does not in a two-part model."""
    slab = Scenario.per_unit(posterior.thinned(4), posterior.spec.design.table.head(20), "own").slab(slice(None))
    return not posterior.spec.family.categories and np.allclose(slab.means()[0], slab.at["mu"].value, 1e-9, 0)


def effect_curves(
    posterior: Posterior, variable: str, scale: str, by: str | None, at: Any, groups: Groups, prob: float
) -> Curves:
    """E[y] or eta along one column, averaged over the rows' other columns."""
    spec, family, link = posterior.spec, posterior.spec.family, scale == "link"
    require_predictor(spec, variable, "variable", groups_too=False)
    require_choice("scale", scale, ("response", "link"))
    if by is not None:
        require_predictor(spec, by, "by")
    held = checked_at(spec, at)
    if by == variable or by in held or any(len(v) > 1 for name, v in held.items() if name != variable):
        raise PmglmError("by= must differ from the variable and from the keys of at=, which take one value each.")
    table, levels, span = spec.design.table, levels_of(spec, variable), held.pop(variable, None)
    x, tensor = posterior.typical_column(variable), variable in spec.tensors
    fixed = {name: values[0] for name, values in held.items()}
    categories = (family.categories[1:] if family.support.kind is Kind.UNORDERED else ()) if link else family.categories
    series, what, comparable = [], "", not link or _mean_is_mu(posterior)
    for level, rows, setting in _subsets(spec, by):
        grid = (span or levels) if levels else grid_over(spec, variable, span or x[rows])
        if not (levels or span) and spec.design.schema.columns[variable].group and groups == "own":
            grid = np.unique(table[variable][rows]).tolist()  # any other value would be a new group
        given = {variable: grid[len(grid) // 2]} | fixed | setting
        sample = Cohort.of(posterior.thinned(DRAWS), table[rows], [], groups, given).setting(given)
        draws, crossed = _curve(_stratified(sample), variable, grid, link)
        warn_of_constraints(family, crossed[:1].map(lambda v: f"with {variable} = {v}"), "The curve stops there.")
        for k, category in enumerate(categories or [""]):
            y = (spec.data["y"] == k) * 1.0 if family.categories else spec.data["y"]
            with np.errstate(all="ignore"):
                points, what = _observed(spec, x, rows, y, link)
            what += f", at the posterior mean of {variable}" * tensor
            shown = comparable and not (fixed or setting or (tensor and levels))
            series.append(Series(level, category, summarise(draws[:, k], grid, prob), points if shown else points[:0]))
    return Curves(variable, _quantity(spec, link), by, bool(levels), what, series)


def grid_over(spec: Spec, variable: str, values: Any) -> list[float]:
    """Even steps across the values; the values themselves if the column is also read as a factor."""
    factor = any(node.calls(*FACTOR_FUNCTIONS) and node.args[0].kind == "name" for node in readers(spec, variable))
    return (np.unique(values) if factor else np.linspace(np.min(values), np.max(values), GRID)).tolist()
