"""The average change in E[y] that a change in one column makes, through every part of a model."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, listing
from pmglm.families.support import Kind
from pmglm.formula.algebra import column_names
from pmglm.formula.factors import label
from pmglm.formula.syntax import Node
from pmglm.links import PROBABILITY
from pmglm.posterior.draws import Posterior
from pmglm.posterior.estimates import Estimates
from pmglm.posterior.predictions.all_rows import over_all_rows
from pmglm.posterior.predictions.averages import Cohort, checked_at, checked_values, require_predictor
from pmglm.posterior.predictions.extrapolation import warn_if_absurd
from pmglm.posterior.predictions.grid import Average, Grid, Target, as_columns, simplified
from pmglm.posterior.predictions.slopes import Slopes
from pmglm.posterior.scenario import Groups, require_choice
from pmglm.spec import Spec

KINDS, CONTRASTS = ("difference", "ratio", "odds_ratio"), ("reference", "pairwise", "sequential")


@dataclass(frozen=True, eq=False)
class Comparison:
    """How two averages of a target are compared, and which pairs of several."""

    target: Target
    kind: str
    contrast: str

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, KINDS)
        require_choice("contrast", self.contrast, CONTRASTS)
        if self.kind == "odds_ratio" and not _is_probability(self.target):
            raise PmglmError(
                f"In the {self.target.spec.family.name} family {self.target.words} is not a probability, so it has no "
                "odds. Use kind='ratio', or name a probability with parameter=, as in parameter='pi'."
            )

    def pairs(self, count: int) -> list[tuple[int, int]]:
        """The places of each earlier and later value to compare."""
        if self.contrast == "pairwise":
            return list(itertools.combinations(range(count), 2))
        return [(k - 1 if self.contrast == "sequential" else 0, k) for k in range(1, count)]

    def words(self, before: Any, after: Any) -> str:
        return f"{label(after)} {'-' if self.kind == 'difference' else '/'} {label(before)}"

    def change(self, before: Floats, after: Floats) -> Floats:
        if self.kind == "difference":
            return after - before
        odds = self.kind == "odds_ratio"
        if ((before <= 0) | (after < 0) | (odds & ((before > 1) | (after >= 1)))).any():
            raise PmglmError(
                f"The average of {self.target.words} is not always {'between 0 and 1' if odds else 'above 0'}, so "
                f"{'an odds' if odds else 'a'} ratio means nothing. Use kind='difference'."
            )
        return after / before * ((1 - before) / (1 - after) if odds else 1)


def _is_probability(target: Target) -> bool:
    family = target.spec.family
    if target.parameter:
        return target.spec.part(target.parameter).parameter.domain == PROBABILITY
    support = family.support
    return bool(family.categories) or support.kind is Kind.TRIALS or (support.low, support.high) == PROBABILITY


def levels_of(spec: Spec, name: str) -> list[Any]:
    """A factor's levels, or 0 and 1 for a column that holds nothing else; empty for other numbers."""
    column = spec.design.schema.columns[name]
    if column.levels:
        return list(column.levels)
    return [0.0, 1.0] if column.indicator or np.isin(spec.design.table[name], (0, 1)).all() else []


def readers(spec: Spec, name: str) -> list[Node]:
    """Every piece of the right-hand sides that reads this column."""
    roots = [node for node, role in spec.design.schema.plan.variables() if role in ("predictor", "group")]
    return [node for root in roots for node in root.walk() if name in column_names([node])]


def _reference_first(spec: Spec, name: str, levels: list[Any]) -> list[Any]:
    """The levels, led by the one that the coefficients are measured from."""
    references = spec.design.schema.references
    chosen = [references[n.text] for n in readers(spec, name) if column_names([n]) == (name,) and n.text in references]
    return sorted(levels, key=lambda level: [label(level)] != chosen[:1])


def _slope(name: str, sample: Cohort, target: Target) -> Iterator[Average]:
    scenario = sample.scenario()
    yield sample.average(Slopes.of(scenario, sample.frame, name, target.parameter), scenario)


def _before_and_after(name: str, change: float, sample: Cohort, target: Target) -> Iterator[Average]:
    """As for a slope, every row stays in its groups, even if the column is a grouping factor too."""
    scenario = sample.scenario()
    moved = sample.stepped(name, change).scenario().in_groups_of(scenario)
    return (sample.average(target, each) for each in (scenario, moved))


def _at_levels(name: str, levels: Sequence[Any], sample: Cohort, target: Target) -> Iterator[Average]:
    return (sample.setting({name: level}).average(target) for level in levels)


def _across(values: Floats, index: pd.MultiIndex, place: int, how: Comparison) -> tuple[Floats, pd.MultiIndex]:
    """Effects compared between the values of one level of their index, wherever the other levels agree."""
    keys, column = pd.DataFrame(dict(enumerate(index.codes))), index.levels[place]
    others = [k for k in keys if k != place]
    pairs = pd.DataFrame(how.pairs(len(column)), columns=["before", "after"], dtype=int).reset_index(names=place)
    before, after = (
        keys.rename(columns={place: side}).reset_index(names=f"row {side}") for side in ("before", "after")
    )
    matched = pairs.merge(before).merge(after, on=[*others, "after"]).sort_values(list(keys))
    if matched.empty:
        raise PmglmError(
            f"No two values of {index.names[place]!r} can be compared. Give it several, within the same values "
            "of the other columns of by=."
        )
    first, second = (values[matched[f"row {side}"]] for side in ("before", "after"))
    names = [how.words(column[i], column[j]) for i, j in how.pairs(len(column))]
    levels = [pd.Index(names) if k == place else level for k, level in enumerate(index.levels)]
    compared = pd.MultiIndex(levels, [matched[k] for k in keys], names=index.names)
    return second - first if how.kind == "difference" else second / first, compared


def _reads(spec: Spec, parameter: str, name: str) -> bool:
    """Whether this parameter's formula reads the column."""
    part = spec.part(parameter)
    return not part.constant and name in column_names(n for term in spec.layout(part).terms for n, _ in term.reads())


def _checked_levels(spec: Spec, name: str, values: Any, step: Any) -> list[Any]:
    """The values of the column to compare; none for a slope or a step."""
    if step is not None:
        if known := spec.design.schema.columns[name].levels:
            raise PmglmError(
                f"step= is for a column of numbers, but the model reads {name!r} as levels ({listing(known, 5)}). Pass "
                "contrast='sequential' for the step up to each level, or values= for the levels to compare."
            )
        if values is not None:
            raise PmglmError("step= cannot be combined with values=. Give one of them.")
        if not isinstance(step, Real) or not 0 < abs(float(step)) < np.inf:
            raise PmglmError(f"step must be a number other than 0, not {step!r}.")
        return []
    if values is None:
        return _reference_first(spec, name, levels_of(spec, name))
    if len(levels := checked_values(spec, name, values)) < 2:
        raise PmglmError(f"values must hold at least two values of {name!r} to compare, not {listing(levels)}.")
    return levels


def effects(
    posterior: Posterior, name: str, how: Comparison, by: Any, at: Any, across: Any, values: Any, step: Any,
    data: Any, weights: Any, groups: Groups,
) -> Estimates:  # fmt: skip
    """What `Fit.effects` reports."""
    spec, parameter = posterior.spec, how.target.parameter
    require_predictor(spec, name, "variable", groups_too=values is not None and groups in ("own", "new"))
    by, at, levels = as_columns(by), checked_at(spec, at), _checked_levels(spec, name, values, step)
    if levels and name in at:
        raise PmglmError(f"{name!r} cannot be both compared and held by at=. Choose its levels with values=.")
    if not isinstance(across, str | None):
        raise PmglmError("across must be the name of one column. Give a column itself to by=, and its name to across=.")
    if how.contrast != "reference" and not (levels or across):
        raise PmglmError(f"contrast={how.contrast!r} needs levels to compare. Give values= of {name!r}, or across=.")
    if across is not None and across not in (*at, *(getattr(each, "name", each) for each in by)):
        by.append(across)
    if levels:
        compute, count = partial(_at_levels, name, levels), len(levels)
        words = [how.words(levels[i], levels[j]) for i, j in how.pairs(count)]
    elif how.kind != "difference" or step is not None:
        compute, count, words = partial(_before_and_after, name, float(step or 1)), 2, [f"{float(step or 1):+g}"]
    else:
        compute, count, words = partial(_slope, name), 1, ["slope"]
    grid = Grid(how.target, by, at, weights, groups, {name: levels[0]} if levels else {}, compute, count)

    def reported(cells: pd.DataFrame, averages: Floats) -> tuple[Floats, pd.MultiIndex]:
        index = grid.index(cells, ("contrast" if name in grid.index(cells).names else name, words))
        changes = averages
        if pairs := how.pairs(count):
            changes = posterior.thinned(averages.shape[-1]).room_for(len(index), "or fewer values to report")
            for change, (i, j) in zip(changes.reshape(len(pairs), *averages.shape[1:]), pairs, strict=True):
                change[:] = how.change(averages[i], averages[j])
        changes = changes.reshape(len(index), -1)
        return (changes, index) if across is None else _across(changes, index, index.names.index(across), how)

    (found, index), note = over_all_rows(grid, posterior, data, reported), grid.note(data is None)
    if levels and how.kind == "difference" and data is None and not parameter:
        warn_if_absurd(spec, {name: levels, **at}, found)
    if parameter and not _reads(spec, parameter, name):
        note = f"The formula of {parameter} does not read {name}, so the model allows it no effect. {note}".strip()
    return Estimates(posterior, how.kind, found, simplified(index), note)
