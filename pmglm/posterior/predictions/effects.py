"""The average change in E[y] that a change in one column makes, through every part of a model."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.design.expressions import FACTOR_FUNCTIONS
from pmglm.design.factors import label
from pmglm.design.syntax import Node
from pmglm.design.terms import column_names
from pmglm.errors import PmglmError, listing
from pmglm.posterior.draws import Posterior
from pmglm.posterior.predictions.averages import Sample, checked_values, require_predictor
from pmglm.posterior.predictions.prediction import CATEGORY
from pmglm.posterior.scenario import Groups, require_choice, warn_of_walls
from pmglm.spec import Spec
from pmglm.tables import summarise, tails

_JUMPING_OPERATORS = ("==", "!=", "<", "<=", ">", ">=", "%in%", "level", "//", "%")
_JUMPING_FUNCTIONS = ("floor", "ceil", "ceiling", "round", "sign", "binary", *FACTOR_FUNCTIONS)

type Contrast = tuple[str, Floats, Bools]  # its name; cells x categories x draws; the rows beyond a wall


def levels_of(spec: Spec, name: str) -> list[Any]:
    """A factor's levels, or 0 and 1 for a column that holds nothing else; empty for other numbers."""
    column = spec.design.schema.columns[name]
    if column.levels:
        return list(column.levels)
    return [0.0, 1.0] if np.isin(spec.design.table[name], (0, 1)).all() else []


def readers(spec: Spec, name: str) -> list[Node]:
    """Every piece of the right-hand sides that reads this column."""
    roots = [node for node, role in spec.design.schema.plan.variables() if role in ("predictor", "group")]
    return [node for root in roots for node in root.walk() if name in column_names([node])]


def _reference_first(spec: Spec, name: str, levels: list[Any]) -> list[Any]:
    """The levels, led by the one that the coefficients are measured from."""
    references = spec.design.schema.references
    chosen = [references[n.text] for n in readers(spec, name) if column_names([n]) == (name,) and n.text in references]
    return sorted(levels, key=lambda level: [label(level)] != chosen[:1])


def _require_slope(spec: Spec, name: str, x: Floats) -> None:
    for node in readers(spec, name):
        root = node.calls("sqrt", "cbrt") or (
            node.kind == "**" and node.args[1].kind == "literal" and 0 < node.args[1].value < 1
        )
        jumps = node.kind in _JUMPING_OPERATORS or node.calls(*_JUMPING_FUNCTIONS)
        if jumps or (root and node.args[0].kind == "name" and (x == 0).any()):
            raise PmglmError(
                f"{node.text} {'jumps' if jumps else 'is infinitely steep at 0'}, so an average slope in "
                f"{name!r} would mislead. Ask for a contrast: step=1 for one unit more, or values=[a, b]."
            )


def _slope(sample: Sample, name: str) -> Contrast:
    """By differences over 1e-4 sd; less near 0, where a log is steep; one-sided at the data's ends."""
    spec = sample.posterior.spec
    x, fitted = sample.numbers(name), spec.design.table[name].to_numpy()
    _require_slope(spec, name, x)
    unit = fitted.std() if np.ptp(fitted) else abs(fitted[0])
    h = np.maximum(np.clip(1e-3 * abs(x), 1e-8 * unit, 1e-4 * unit), 1e-12 * abs(x))
    low, high = x - h, x + h
    if np.ptp(fitted):
        low = np.where(x >= fitted.min(), np.maximum(low, fitted.min()), low)
        high = np.where(x <= fitted.max(), np.minimum(high, fitted.max()), high)
    (before, left), (after, right) = (sample.setting({name: v}).average(1 / (high - low)) for v in (low, high))
    return "slope", after - before, left & right


def _contrasts(sample: Sample, name: str, settings: Sequence[tuple[str, Any]], ratio: bool) -> Iterator[Contrast]:
    """Each later setting of the column against the first."""
    before, crossed = sample.setting({name: settings[0][1]}).average()
    for text, value in settings[1:]:
        after, more = sample.setting({name: value}).average()
        if ratio and ((before <= 0) | (after < 0)).any():
            raise PmglmError(
                "The average of E[y] is not always above 0, so a ratio means nothing. Use kind='difference'."
            )
        words = f"{text} {'/' if ratio else '-'} {settings[0][0]}" if settings[0][0] else text
        yield words, after / before if ratio else after - before, crossed | more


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
    whole = Sample.of(posterior, data, by, groups, given)
    categories: list[tuple[str, ...]] = [(category,) for category in family.categories] or [()]
    tables, keys, beyond = [], [], np.zeros(len(whole.frame), bool)
    for held in itertools.product(*at.values()):
        sample = whole.setting(dict(zip(at, held, strict=True)))
        if levels:
            found = list(_contrasts(sample, name, [(label(level), level) for level in levels], ratio))
        elif ratio or step is not None:
            x, change = sample.numbers(name), float(step or 1)
            found = list(_contrasts(sample, name, [("", x), (f"{change:+g}", x + change)], ratio))
        else:
            found = [_slope(sample, name)]
        for words, draws, crossed in found:
            flat = draws.reshape(-1, posterior.size)
            table = summarise(flat, range(len(flat)), prob)
            tables.append(table.assign(p_increase=(flat > (1 if ratio else 0)).mean(axis=1)))
            keys += [(words, *held, *cell, *last) for cell in _tuples(whole.names) for last in categories]
            beyond |= crossed
    outcome = "The effect extends the model's formula to them, and is no longer one between valid predictions."
    warn_of_walls(family, whole.frame.index[beyond], outcome)
    names = [*at, *by, *[CATEGORY][: len(family.categories)]]
    return _indexed(pd.concat(tables), keys, ["contrast" if name in names else name, *names])


def _indexed(table: pd.DataFrame, keys: list[tuple[Any, ...]], names: list[str]) -> pd.DataFrame:
    """Sorted, so that `.loc` takes the first levels alone, with each level's values in their own order."""
    codes, levels = zip(*(pd.Index(column).factorize() for column in zip(*keys, strict=True)), strict=True)
    index = pd.MultiIndex(levels, codes, names=names)
    return table.set_axis(index if len(names) > 1 else index.get_level_values(0)).iloc[np.lexsort(codes[::-1])]


def _tuples(names: pd.DataFrame) -> list[tuple[Any, ...]]:
    return list(names.itertuples(index=False, name=None)) or [()]
