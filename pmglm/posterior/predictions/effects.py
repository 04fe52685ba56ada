"""The average change in E[y] that a change in one column makes, through every part of a model."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, listing
from pmglm.formula.algebra import column_names
from pmglm.formula.factors import label
from pmglm.formula.syntax import Node
from pmglm.posterior.draws import Posterior
from pmglm.posterior.predictions.averages import Cohort, checked_values, require_predictor
from pmglm.posterior.predictions.prediction import CATEGORY
from pmglm.posterior.predictions.slopes import Slopes
from pmglm.posterior.scenario import Groups, require_choice, warn_of_constraints
from pmglm.spec import Spec
from pmglm.summaries import summarise, tails

type Contrast = tuple[str, Floats, Bools]  # its name; cells x categories x draws; the rows beyond a constraint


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


def _slope(sample: Cohort, name: str) -> Contrast:
    scenario = sample.scenario()
    return "slope", *sample.average(Slopes.of(scenario, sample.frame, name), scenario)


def _step(sample: Cohort, name: str, change: float, ratio: bool) -> Contrast:
    """As for a slope, every row stays in its groups, even if the column is a grouping factor too."""
    scenario = sample.scenario()
    moved = sample.setting({name: sample.numbers(name) + change}).scenario().in_groups_of(scenario)
    (before, crossed), (after, more) = (sample.average(scenario=each) for each in (scenario, moved))
    return f"{change:+g}", _change(before, after, ratio), crossed | more


def _contrasts(sample: Cohort, name: str, levels: Sequence[Any], ratio: bool) -> Iterator[Contrast]:
    """Each later level of the column against the first."""
    before, crossed = sample.setting({name: levels[0]}).average()
    for level in levels[1:]:
        after, more = sample.setting({name: level}).average()
        yield (
            f"{label(level)} {'/' if ratio else '-'} {label(levels[0])}",
            _change(before, after, ratio),
            crossed | more,
        )


def _change(before: Floats, after: Floats, ratio: bool) -> Floats:
    if ratio and ((before <= 0) | (after < 0)).any():
        raise PmglmError("The average of E[y] is not always above 0, so a ratio means nothing. Use kind='difference'.")
    return after / before if ratio else after - before


def checked_at(spec: Spec, at: Any) -> dict[str, list[Any]]:
    """The values at which to hold each of some columns."""
    if not isinstance(at, Mapping | None):
        raise PmglmError(f"at must be a dict from a column to its values, as in {{'x': [0, 1]}}, not {at!r}.")
    for name in at or {}:
        require_predictor(spec, name, "Each key of at")
    return {name: checked_values(spec, name, values) for name, values in (at or {}).items()}


def _checked_levels(spec: Spec, name: str, values: Any, step: Any) -> list[Any]:
    """The values of the column to compare; none for a slope or a step."""
    if step is not None:
        if values is not None or spec.design.schema.columns[name].levels:
            raise PmglmError("step= is for a column of numbers, and cannot be combined with values=.")
        if not isinstance(step, Real) or not 0 < abs(float(step)) < np.inf:
            raise PmglmError(f"step must be a number other than 0, not {step!r}.")
        return []
    if values is None:
        return _reference_first(spec, name, levels_of(spec, name))
    if len(levels := checked_values(spec, name, values)) < 2:
        raise PmglmError(f"values must hold at least two values of {name!r} to compare, not {listing(levels)}.")
    return levels


def effects(
    posterior: Posterior, name: str, kind: str, by: Any, at: Any, values: Any, step: Any, data: Any,
    groups: Groups, prob: float,
) -> pd.DataFrame:  # fmt: skip
    """The table of `Fit.effects`."""
    spec, family, ratio = posterior.spec, posterior.spec.family, kind == "ratio"
    require_predictor(spec, name, "variable", groups_too=values is not None and groups in ("own", "new"))
    require_choice("kind", kind, ("difference", "ratio"))
    tails(prob)
    by = [] if by is None else list(dict.fromkeys(by)) if pd.api.types.is_list_like(by) else [by]
    at, levels = checked_at(spec, at), _checked_levels(spec, name, values, step)
    if levels and name in at:
        raise PmglmError(f"{name!r} cannot be both compared and held by at=. Choose its levels with values=.")
    if both := [key for key in at if key in by]:
        raise PmglmError(f"{listing(both)} cannot be in both by= and at=. Keep one of them.")
    given = {key: chosen[0] for key, chosen in at.items()} | ({name: levels[0]} if levels else {})
    whole = Cohort.of(posterior, data, by, groups, given)
    categories: list[tuple[str, ...]] = [(category,) for category in family.categories] or [()]
    tables, keys, beyond = [], [], np.zeros(len(whole.frame), bool)
    for held in itertools.product(*at.values()):
        sample = whole.setting(dict(zip(at, held, strict=True)))
        if levels:
            found = list(_contrasts(sample, name, levels, ratio))
        elif ratio or step is not None:
            found = [_step(sample, name, float(step or 1), ratio)]
        else:
            found = [_slope(sample, name)]
        for words, draws, crossed in found:
            flat = draws.reshape(-1, posterior.size)
            table = summarise(flat, range(len(flat)), prob)
            tables.append(table.assign(p_increase=(flat > (1 if ratio else 0)).mean(axis=1)))
            keys += [(words, *held, *cell, *last) for cell in _tuples(whole.names) for last in categories]
            beyond |= crossed
    outcome = "The effect extends the model's formula to them, and is no longer one between valid predictions."
    warn_of_constraints(family, whole.frame.index[beyond], outcome)
    names = [*at, *by, *[CATEGORY][: len(family.categories)]]
    return _indexed(pd.concat(tables), keys, ["contrast" if name in names else name, *names])


def _indexed(table: pd.DataFrame, keys: list[tuple[Any, ...]], names: list[str]) -> pd.DataFrame:
    """Sorted, so that `.loc` takes the first levels alone, with each level's values in their own order."""
    codes, levels = zip(*(pd.Index(column).factorize() for column in zip(*keys, strict=True)), strict=True)
    index = pd.MultiIndex(levels, codes, names=names)
    return table.set_axis(index if len(names) > 1 else index.get_level_values(0)).iloc[np.lexsort(codes[::-1])]


def _tuples(names: pd.DataFrame) -> list[tuple[Any, ...]]:
    return list(names.itertuples(index=False, name=None)) or [()]
