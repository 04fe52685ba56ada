"""The curves and surfaces of terms such as `s(x)`, on the scale of their predictor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, listing
from pmglm.formula.algebra import column_names
from pmglm.formula.expressions import numbers
from pmglm.formula.matrices import Span
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node
from pmglm.formula.table import Table
from pmglm.posterior.draws import Posterior, sharing
from pmglm.posterior.predictions.curves import DRAWS, Curves, Series, grid_over, shared
from pmglm.posterior.predictions.observed import MOST_POINTS, never_imputed
from pmglm.spec import Part, Spec
from pmglm.summaries import summarise
from pmglm.terms import Curve

_LONG = 28  # letters of a title, from which an axis's label takes two lines
_NEAR = 0.1  # of a side of the picture: the farthest from any row that a surface is drawn


@dataclass(frozen=True, eq=False)
class Surface:
    variables: tuple[str, ...]
    quantity: str
    title: str
    axes: list[Floats]
    heights: pd.DataFrame  # summaries over the grid, with the first axis quickest. Missing far from the data
    points: Floats  # some of the rows x 2


def _smooths(spec: Spec) -> list[tuple[Part, Curve]]:
    return [
        (part, curve)
        for part in spec.every_part
        if not part.constant
        for owner, term in enumerate(spec.layout(part).terms)
        if (curve := term.curve(spec.layout(part).penalised_by(owner)))
    ]


def smooth_curves(
    posteriors: Sequence[Posterior], variable: str | None, by: str | None, prob: float
) -> list[Curves | Surface]:
    """The smooths of this variable and with this `by`, or all of them."""
    smooths = _smooths(posteriors[0].spec)
    chosen = [
        place
        for place, (_, smooth) in enumerate(smooths)
        if variable in (None, *smooth.names)
        and (by is None or (smooth.by is not None and by in (smooth.by.text, *column_names([smooth.by]))))
    ]
    if not chosen:
        names = listing(dict.fromkeys(smooth.title for _, smooth in smooths))
        raise PmglmError(
            f"No smooth has variable={variable!r} and by={by!r}. The smooths are {names}."
            if smooths
            else "The model has no smooth. Write s(x) in its formula, or use plot_effect()."
        )
    return [picture for place in chosen for picture in _smooth(posteriors, place, prob)]


def _smooth(posteriors: Sequence[Posterior], place: int, prob: float) -> list[Curves | Surface]:
    """One picture for all levels of a curve, or one for each level of a surface."""
    spec = posteriors[0].spec
    part, smooth = _smooths(spec)[place]
    inputs = [smooth.x, *([smooth.z] if smooth.z else [])]
    names = column_names(inputs)
    if len(names) != len(inputs) or any(len(column_names([node])) != 1 for node in inputs):
        raise PmglmError(f"{smooth.title} reads several columns. Use plot_effect() for each of them.")
    link, by = part.parameter.link.name, smooth.by.text if smooth.by else None
    gap = "\n" if len(smooth.title) > _LONG else " "
    quantity = f"{smooth.title},{gap}added to {part.name if link == 'identity' else f'{link}({part.name})'}"
    series, surfaces, complete = [], list[Curves | Surface](), never_imputed(posteriors)
    for k, (level, _) in enumerate(smooth.series):
        tables = [each.spec.design.table[list(names)][_rows(each.spec, place, k)].astype(float) for each in posteriors]
        seen = tables[0].drop_duplicates()
        axes = [np.array(grid_over(spec, name, shared([table[name] for table in tables]))) for name in names]
        grid = pd.DataFrame({name: x.ravel() for name, x in zip(names, np.meshgrid(*axes), strict=True)})
        data = tables[0][complete[_rows(spec, place, k)]].drop_duplicates().sort_values(list(names))
        shown = data[:: 1 + len(data) // MOST_POINTS].to_numpy()
        if smooth.z is None:
            curve = summarise(np.hstack([_added(each, place, k, grid) for each in posteriors]), axes[0], prob)
            series.append(Series(level, "", curve, pd.DataFrame({"x": shown[:, 0]})))
            continue
        sides = np.ptp(seen, axis=0)
        near = grid[KDTree(seen / sides).query(grid / sides)[0] < _NEAR]
        draws = np.hstack([_added(each, place, k, near) for each in sharing(posteriors, DRAWS)])
        heights = summarise(draws, near.index, prob)
        title = f"{by} = {level}" if level else ""
        surfaces.append(Surface(names, quantity, title, axes, heights.reindex(grid.index), shown))
    return surfaces or [Curves(names[0], quantity, by, False, "", series)]


def _rows(spec: Spec, place: int, series: int) -> Bools:
    """The rows on which one series of a smooth is fitted."""
    part, smooth = _smooths(spec)[place]
    _, span = smooth.series[series]
    return part.predictor(spec.rows).x[:, span.start : span.stop].any(axis=1) & (spec.weights > 0)


def _added(posterior: Posterior, place: int, series: int, grid: pd.DataFrame) -> Floats:
    """Points x draws of all that the grid's columns add, alone or with `by`, less its mean over the series' rows."""
    spec, names = posterior.spec, set(grid)
    (part, smooth), rows = _smooths(spec)[place], _rows(spec, place, series)
    level, _ = smooth.series[series]
    reads = {*names, *column_names([smooth.by] if smooth.by else [])}
    own = [span for span in spec.layout(part).spans if span.variables and set(span.variables) <= reads]
    frame = spec.design.table.iloc[[rows.argmax()] * len(grid)].assign(**{name: grid[name].to_numpy() for name in grid})
    assert part.formula is not None
    x = spec.design.schema.dense(frame, part.formula)
    if smooth.by is not None and not level:  # a number multiplies the function, which is its coefficient
        x = x / _multiplier(spec, frame, smooth.by)[:, None]
        columns = _columns([span for span in own if not set(span.variables) <= names])
    else:
        x = x - spec.weights[rows] @ part.predictor(spec.rows).x[rows] / spec.weights[rows].sum()
        columns = _columns([span for span in own if names & set(span.variables)])
    return x[:, columns] @ posterior.coefficients(part)[columns]


def _columns(terms: list[Span]) -> list[int]:
    return [j for term in terms for j in term.columns]


def _multiplier(spec: Spec, frame: pd.DataFrame, by: Node) -> Floats:
    columns = {name: Table(frame).read(name)[0] for name in column_names([by])}
    return numbers(by, Scope(columns, frame.index, spec.design.schema.learnt, fitting=False))
