"""Whether fits are of one model, and their draws under one meaning for each label.

What a formula learns from its table, such as the centre of `scale(x)` or a spline's knots, differs between imputed
tables. Where a fit's columns are a linear function of the first fit's, X = X1 M, its coefficients b become M b, which
predict the same. Where they are not, the labels have no common meaning, and are withheld.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats
from pmglm.design import Predictor
from pmglm.errors import PmglmError, PmglmWarning, listing
from pmglm.formula.matrices import Span
from pmglm.posterior.draws import Posterior
from pmglm.spec import Part, Spec
from pmglm.terms import Variable

_ROUNDING = 1e-8  # of a column's size


def require_one_model(posteriors: Sequence[Posterior]) -> None:
    """Refuse fits that differ in more than the values in their tables."""
    first, *others = map(_facts, posteriors)
    for k, other in enumerate(others, 1):
        for (what, way_out), ours in first.items():
            if (theirs := other.get((what, way_out))) != ours:
                if isinstance(ours, list) and isinstance(theirs, list) and set(ours) != set(theirs):
                    ours, theirs = ([x for x in a if x not in b] for a, b in ((ours, theirs), (theirs, ours)))
                ours, theirs = ((listing(x) or "no others") if isinstance(x, list) else x for x in (ours, theirs))
                raise PmglmError(f"Fits 0 and {k} differ in {what}: {ours} against {theirs}. {way_out}")
        if (family := posteriors[k].spec.family) != posteriors[0].spec.family:
            raise PmglmError(
                f"Fits 0 and {k} differ in the settings of their {family.name} families, or in what those learnt from "
                "the response. Give every fit the same settings, such as the times of knots=."
            )


def _facts(posterior: Posterior) -> dict[tuple[str, str], Any]:
    """What must agree, by its name and the way out."""
    spec, schema = posterior.spec, posterior.spec.design.schema
    basis = {label for variable in _approximate(spec) for label in variable.labels}
    same = "Fit one model to each table, as with model.replace(data=table)."
    merge = "Merge or drop a level that only some imputations have, and give every table the same order of levels."
    return {
        ("their formulas", same): ["".join(f"{key}:{text}".split()) for key, text in _formulas(spec)],
        ("their weights or precision", same): (schema.weights, schema.precision),
        ("their families", same): (spec.family.name, str(spec.family.link)),
        ("the priors that you gave", same): dict(spec.chosen),
        ("their rows", "Each table must be a completed copy of the same one."): len(spec.rows),
        ("their chains and draws", "Give each the same number, so that they count equally."): posterior.shape,
        **{(f"the levels of {name!r}", merge): list(c.levels) for name, c in schema.columns.items()},
        ("their labels", "Set whatever the formula learns from the table, as with knots=."): [
            label for label in spec.labels if label not in basis
        ],
    }


def _approximate(spec: Spec) -> list[Variable]:
    """The coefficients of the bases whose size each fit chooses for itself."""
    return [variable for block in spec.blocks if block.approximate for variable in block.variables]


def _formulas(spec: Spec) -> list[tuple[str, str]]:
    return [("", spec.design.schema.formula), *sorted(spec.design.schema.formulas.items())]


def aligned(first: Spec, posterior: Posterior) -> tuple[dict[str, Floats], set[str]]:
    """A fit's draws in the first fit's coding, and the labels that cannot be put in it."""
    spec, values = posterior.spec, dict(posterior.values)
    withheld = set(_centred_on_other_rows(first, spec))
    if spec.learnt != first.learnt:  # such as the place at which a group term's priors apply
        hypers = (hyper.variable for block in spec.blocks for hyper in block.hypers)
        withheld.update(label for variable in hypers if not variable.summarised for label in variable.labels)
    if spec.design.schema.learnt == first.design.schema.learnt:
        return values, withheld
    if spec.uncertain:
        raise PmglmError(
            "Fits with mi() or me() can be pooled only if their formulas learn nothing from the imputed columns. "
            "Replace scale(), poly() and splines of those by fixed numbers, as in I((x - 50) / 10)."
        )
    table = pd.concat([first.design.table, spec.design.table], ignore_index=True)
    with warnings.catch_warnings(action="ignore", category=PmglmWarning):  # of rows beyond the other table's range
        ours, theirs = (each.design.schema.evaluate(table) for each in (first, spec))
    if not _same(ours.response.values, theirs.response.values):
        raise PmglmError(
            f"The response {ours.response.name} is on another scale in each table, so the fits cannot be pooled. "
            "Transform it by fixed numbers, as in I((y - 50) / 10)."
        )
    for variable, own in zip(_approximate(first), _approximate(spec), strict=True):
        if variable.labels != own.labels:
            values[variable.name] = np.full((*posterior.shape, len(variable.labels)), np.nan)
    for part, own_part in zip(first.parts, spec.parts, strict=True):
        if not part.constant:
            source = _in_places(own_part.predictor(theirs), spec.layout(own_part).spans, first.layout(part).spans)
            withheld.update(_recode(first, part, part.predictor(ours), source, values))
    return values, withheld


def _same(a: Floats | None, b: Floats | None) -> bool:
    return a is None or b is None or bool(np.all(abs(a - b) <= _ROUNDING * abs(b).max()))


def _intercepts(spec: Spec, part: Part) -> list[str]:
    """The labels that take up a shift in a part's predictor. If it has no intercept, any may."""
    return [other.labels[0] for other in spec.intercepts_of(part)] or list(spec.labels)


def _centred_on_other_rows(first: Spec, spec: Spec) -> Iterator[str]:
    """Effects that are no sample of groups may be measured from their mean over the rows, as those of `mo(x)` are."""
    for (part, block, levels, rows), (*_, others) in zip(spec.looked_up(), first.looked_up(), strict=True):
        ours, theirs = (np.bincount(r.codes, s.weights, block.levels) for r, s in ((rows, spec), (others, first)))
        if not levels.population and not np.array_equal(ours, theirs):
            yield from _intercepts(spec, part)
            yield from (label for variable in block.variables for label in variable.labels)


def _in_places(source: Predictor, spans: Sequence[Span], places: Sequence[Span]) -> Predictor:
    """The same with its terms in these places. A basis of another size becomes NaN, which matches nothing."""
    x = np.full((len(source.x), sum(len(place.columns) for place in places)), np.nan)
    for span, place in zip(spans, places, strict=True):
        if len(span.columns) == len(place.columns):
            x[:, place.columns] = source.x[:, span.columns]
    return replace(source, x=x)


def _recode(spec: Spec, part: Part, target: Predictor, source: Predictor, values: dict[str, Floats]) -> Iterator[str]:
    """Put a part's coefficients in the first fit's coding, in `values`, and yield the labels that have none."""
    takers, spans = spec.intercepts_of(part), spec.layout(part).spans
    reads = [set(span.variables) for span in spans for _ in span.columns]
    # The last row and column are for a constant, which cutpoints take up in a formula that has no intercept.
    x, mapping = np.column_stack([target.x, np.ones(len(target.x))]), np.eye(len(reads) + 1)
    constant = [len(reads)] * bool(takers and not part.intercept)
    lost: list[set[str]] = [] if _same(target.offset, source.offset) else [set()]
    for j in (j for j in range(len(reads)) if not _same(target.x[:, j], source.x[:, j])):
        margins = [k for k in part.shown if reads[k] <= reads[j]] + constant
        if j in part.shown and (weights := _combination(x[:, margins], source.x[:, j])) is not None:
            mapping[j, j], mapping[margins, j] = 0.0, weights
        else:
            lost.append(reads[j])
    yield from (label for j, label in enumerate(part.labels) if any(reads[j] <= columns for columns in lost))
    yield from _intercepts(spec, part) if lost else ()
    for block in part.blocks:
        if (k := block.lookup) is not None and not _same(target.lookups[k].x, source.lookups[k].x):
            variables = (*block.variables, *block.whole.derived, *(hyper.variable for hyper in block.whole.hypers))
            yield from (label for variable in variables for label in variable.labels)
    if part.shown:
        moved = values[part.variable.name] @ mapping[np.ix_([*part.shown, -1], part.shown)].T
        values[part.variable.name] = moved[..., :-1]
        for cutpoint in takers if constant else ():
            (sign,) = (intercept.sign for intercept in cutpoint.intercepts if intercept.source == part.name)
            values[cutpoint.variable.name] = values[cutpoint.variable.name] + sign * moved[..., -1]


def _combination(columns: Floats, column: Floats) -> Floats | None:
    """The weights that make the one column of the others, if there are any."""
    lengths = np.linalg.norm(columns, axis=0)
    weights = np.linalg.lstsq(columns / lengths, column)[0] / lengths
    return weights if _same(columns @ weights, column) else None
