"""The curves of terms such as `s(x)`, on the scale of their predictor."""

import numpy as np
import pandas as pd

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, listing
from pmglm.formula.algebra import column_names
from pmglm.formula.expressions import numbers
from pmglm.formula.matrices import Span
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node
from pmglm.formula.table import Table
from pmglm.posterior.draws import Posterior
from pmglm.posterior.predictions.curves import Curves, Series, grid_over
from pmglm.posterior.predictions.observed import MOST_POINTS
from pmglm.posterior.scenario import code_predictors
from pmglm.spec import Part, Spec
from pmglm.summaries import summarise
from pmglm.terms import Curve


def smooth_curves(posterior: Posterior, variable: str | None, by: str | None, prob: float) -> list[Curves]:
    """The smooths of this variable and with this `by`, or all of them."""
    spec = posterior.spec
    smooths = [
        (part, curve)
        for part in spec.parts
        if not part.constant
        for owner, term in enumerate(spec.layout(part).terms)
        if (curve := term.curve(spec.layout(part).penalised_by(owner)))
    ]
    chosen = [
        (part, smooth)
        for part, smooth in smooths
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
    return [_smooth(posterior, part, smooth, prob) for part, smooth in chosen]


def _smooth(posterior: Posterior, part: Part, smooth: Curve, prob: float) -> Curves:
    """All that the smooth's column adds to the predictor, alone or with `by`, less its mean over the rows."""
    spec, (variable, *others) = posterior.spec, column_names([smooth.x])
    if others:
        raise PmglmError(f"{smooth.title} reads several columns. Use plot_effect() for each of them.")
    table, layout, fitted = spec.design.table, spec.layout(part), part.predictor(spec.rows).x
    reads = {variable, *column_names([smooth.by] if smooth.by else [])}
    own = [t for t in layout.spans if t.variables and set(t.variables) <= reads]
    series = []
    for level, term in smooth.series:
        rows = fitted[:, term.start : term.stop].any(axis=1) & (spec.weights > 0)
        grid = grid_over(spec, variable, table[variable][rows])
        frame = table.iloc[[rows.argmax()] * len(grid)].assign(**{variable: grid})
        x = part.predictor(code_predictors(spec, frame, "own")).x
        if smooth.by is not None and not level:  # a number multiplies the curve, which is its coefficient
            x = x / _multiplier(spec, frame, smooth.by)[:, None]
            columns = _columns([t for t in own if set(t.variables) != {variable}])
        else:
            x = x - spec.weights[rows] @ fitted[rows] / spec.weights[rows].sum()
            columns = _columns([t for t in own if variable in t.variables])
        curve = summarise(x[:, columns] @ posterior.coefficients(part)[columns], grid, prob)
        seen = np.unique(table[variable][rows])
        points = pd.DataFrame({"x": seen[:: 1 + len(seen) // MOST_POINTS]})
        series.append(Series(level, "", curve, points))
    link = part.parameter.link.name
    target = part.name if link == "identity" else f"{link}({part.name})"
    by = smooth.by.text if smooth.by else None
    return Curves(variable, f"{smooth.title}, added to {target}", by, False, "", series)


def _columns(terms: list[Span]) -> list[int]:
    return [j for term in terms for j in term.columns]


def _multiplier(spec: Spec, frame: pd.DataFrame, by: Node) -> Floats:
    columns = {name: Table(frame).read(name)[0] for name in column_names([by])}
    return numbers(by, Scope(columns, frame.index, spec.design.schema.learnt, fitting=False))
