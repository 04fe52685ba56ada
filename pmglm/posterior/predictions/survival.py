"""The probability of lasting beyond each time, and the hazard there, for single rows and for averages over rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats
from pmglm.design import responses
from pmglm.errors import PmglmError, listing
from pmglm.families import Family, registry, ties
from pmglm.families.at import At
from pmglm.families.kernels import evaluate
from pmglm.formula.factors import label
from pmglm.numerics.cores import in_parallel
from pmglm.posterior.checks.survival import kaplan_meier
from pmglm.posterior.draws import Posterior, sharing
from pmglm.posterior.estimates import Estimates, groups_note
from pmglm.posterior.labels import row_labels
from pmglm.posterior.population import integrate
from pmglm.posterior.predictions.averages import Cohort, stratified
from pmglm.posterior.scenario import GROUPS, Groups, Scenario, Slab, as_frame, code_predictors, require_choice
from pmglm.spec import Spec
from pmglm.summaries import summarise

_MOST_CURVES = 12
_TABLE_TIMES, _PLOT_TIMES = 10, 100
_PLOT_DRAWS = 400


@dataclass(frozen=True, eq=False)
class Question:
    """What is asked of the time before any censoring or truncation."""

    family: Family
    times: Floats
    given: float | None  # a time that is known to have been survived
    hazard: bool

    @classmethod
    def of(cls, spec: Spec, times: Any, given: Any, kind: str, count: int) -> "Question":
        """Without `times`, this many in even steps up to the last that was seen."""
        require_choice("kind", kind, ("survival", "hazard"))
        family = registry.unwrapped(spec.family)
        if family.support.discrete:
            raise PmglmError(
                f"survival() needs a family of times, such as proportional_hazards or weibull, not {family.name}."
            )
        if given is not None:
            if np.ndim(given):
                raise PmglmError(f"given must be one time, not {given!r}.")
            given = float(_checked("given", given, family.support.low)[0])
        if times is None:
            y = spec.as_written["y"][spec.weights > 0]
            first = given if given is not None else max(min(y.min(), 0.0), family.support.low)
            times = np.linspace(first, max(y.max(), first), count + 1)[count < _PLOT_TIMES or kind == "hazard" :]
        return cls(
            family, _checked("times", times, family.support.low if given is None else given), given, kind == "hazard"
        )

    def _survival(self, at: At, time: float) -> Floats:
        support = self.family.support
        if time >= support.high or (time <= support.low and not support.closed):
            return np.full(at.shape, float(time < support.high))
        if hasattr(self.family, "log_tails"):
            return np.exp(evaluate(self.family, "log_tails", at.given(y=time))[1])
        return 1 - self.family.cdf(at.given(y=time)) + np.zeros(at.shape)

    def parts(self, slab: Slab) -> list[Floats]:
        """The numerator and the denominator at each time in turn. Averages are taken of these, and not of ratios."""

        def on(at: At) -> list[Floats]:
            start = np.ones(at.shape) if self.given is None else self._survival(at, self.given)
            if not self.hazard:
                return [part for time in self.times for part in (self._survival(at, time), start)]
            densities = (np.exp(self.family.compiled("log_density", at.given(y=time))) for time in self.times)
            return [part for t, f in zip(self.times, densities, strict=True) for part in (f, self._survival(at, t))]

        at = At(slab.at.parameters, {})
        return [np.broadcast_to(part, slab.at.shape) for part in integrate(on, at, slab.spreads)]


def _checked(name: str, times: Any, least: float) -> Floats:
    values = np.atleast_1d(np.asarray(times))
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not len(values) or not np.isfinite(values).all():
        raise PmglmError(f"{name} must be finite numbers in the units of the response, not {times!r}.")
    if (early := values[values < least]).size:
        raise PmglmError(f"{name} cannot be before {least:g}, but holds {listing(early.tolist())}.")
    return values.astype(float)


def _by_row(posterior: Posterior, frame: pd.DataFrame | None, question: Question, groups: Groups) -> Floats:
    """Rows x times x draws."""
    require_choice("groups", groups, GROUPS)
    rows = posterior.spec.rows if frame is None else code_predictors(posterior.spec, frame, groups)
    scenario, count = Scenario(posterior, rows, {}, groups), len(question.times)
    found = posterior.room_for(len(rows) * count, "or fewer rows or times").reshape(len(rows), count, posterior.size)

    @np.errstate(all="ignore")
    def fill(positions: slice) -> None:
        slab = scenario.slab(positions)
        parts = np.stack(question.parts(slab), axis=1)
        found[positions] = np.where(slab.beyond()[:, None], np.nan, parts[:, ::2] / parts[:, 1::2])

    list(in_parallel(fill, list(scenario.slices())))
    return found


def _note(spec: Spec, question: Question, groups: Groups, other_rows: bool) -> str:
    used, notes = spec.weights > 0, [groups_note(spec, groups, other_rows)]
    first, last = responses.floor(spec.data)[used].min(), spec.data.get("upper", spec.data["y"])[used].max()
    start = question.times.min() if question.hazard else question.given
    if first > (question.family.support.low if start is None else start):
        notes.append(f"No row was followed before {first:g}, so that part rests on the family alone. See given=.")
    if question.times.max() > last:
        notes.append(f"No row was followed beyond {last:g}, so later times rest on the family alone.")
    if ties.coarse(tied := ties.exact_events(spec.data, spec.weights).tabulated[1]):
        notes.append(
            f"Up to {tied.max():,.0f} events share one time, and are taken as exact. If times were rounded, give each "
            "event its interval: censored(lower, upper, status)."
        )
    if responses.staying(spec.data):
        notes.append("This is of the response before truncation.")
    return " ".join(filter(None, notes))


def survival(posterior: Posterior, data: Any, times: Any, given: Any, kind: str, groups: Groups) -> Estimates:
    """What `Fit.survival` reports."""
    spec, frame = posterior.spec, None if data is None else as_frame(data)
    question = Question.of(spec, times, given, kind, _TABLE_TIMES)
    values = _by_row(posterior, frame, question, groups).reshape(-1, posterior.size)
    rows = spec.rows.index if frame is None else frame.index
    name = "row" if rows.name in (None, "time") else rows.name
    index = pd.MultiIndex.from_product([rows.to_flat_index(), question.times], names=[name, "time"])
    return Estimates(posterior, kind, values, index, _note(spec, question, groups, data is not None))


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    table: pd.DataFrame  # `summarise`'s, by time
    observed: tuple[Floats, Floats] | None = None  # Kaplan and Meier's times and estimates


def curves(
    posteriors: Sequence[Posterior], data: Any, times: Any, by: Any, given: Any, kind: str, groups: Groups, prob: float
) -> list[Curve]:
    """For each of the user's rows; or else averaged over the fitted rows, within each level of `by`."""
    spec, few = posteriors[0].spec, sharing(posteriors, _PLOT_DRAWS)
    question = Question.of(spec, times, given, kind, _PLOT_TIMES)
    question = replace(question, times=np.unique(question.times))
    if data is not None:
        if by is not None:
            raise PmglmError("by= groups the fitted rows, and data= draws a curve for each new row. Give one of them.")
        frame = as_frame(data)
        _require_few(len(frame), "data has", "rows")
        values = np.concatenate([_by_row(each, frame, question, groups) for each in few], axis=-1)
        return [Curve(n, summarise(v, question.times, prob)) for n, v in zip(_names(spec, frame), values, strict=True)]
    each, found = [_averaged(posterior, by, question, groups) for posterior in few], []
    if any(other.keys() != each[0].keys() for other in each):
        raise PmglmError("The levels of by= differ between the tables. Give it a column that was not imputed.")
    for name in each[0]:
        draws, (seen, *others) = zip(*(one[name] for one in each), strict=True)
        imputed = seen is not None and not all(np.array_equal(seen, other) for other in others)
        found.append(Curve(name, summarise(np.hstack(draws), question.times, prob), None if imputed else seen))
    return found


def _averaged(
    posterior: Posterior, by: Any, question: Question, groups: Groups
) -> dict[str, tuple[Floats, tuple[Floats, Floats] | None]]:
    """By each curve's name: times x draws, and what `_observed` gives."""
    spec = posterior.spec
    levels = None if by is None else row_labels(spec, by, "by", _MOST_CURVES).set_axis(spec.rows.index)
    cohort = Cohort.of(posterior, None, [] if levels is None else [levels], groups, {})
    _require_few(len(cohort.names), "by has", "levels")
    found = {}
    for k in range(len(cohort.names)):
        own = np.flatnonzero(cohort.cells == k)
        cell = replace(cohort.take(own, cohort.weights[own]), cells=0 * own, names=cohort.names.iloc[[k]])
        (parts,), _ = stratified(cell, lambda slab: [slab.at["mu"].eta]).average(question.parts)
        name, rows = "", np.full(len(spec.rows), True)
        if levels is not None:
            name, rows = f"{levels.name} = {cohort.names.iloc[k, 0]}", (levels == cohort.names.iloc[k, 0]).to_numpy()
        found[name] = parts[::2] / parts[1::2], _observed(spec, rows * spec.weights, question)
    return found


def _require_few(count: int, subject: str, things: str) -> None:
    if not 0 < count <= _MOST_CURVES:
        raise PmglmError(f"A plot takes 1 to {_MOST_CURVES} curves, but {subject} {count:,} {things}. Use survival().")


def _names(spec: Spec, frame: pd.DataFrame) -> list[str]:
    """Each row's values in the model's columns that differ among the rows, if those are few; or else its label."""
    read = [name for name, column in spec.design.schema.columns.items() if column.predictor or column.group]
    differing = [name for name in read if name in frame and frame[name].nunique() > 1]
    if not 0 < len(differing) <= 3:
        return [f"row {row}" * (len(frame) > 1) for row in frame.index]
    return [", ".join(f"{name} = {label(frame[name].iloc[k])}" for name in differing) for k in range(len(frame))]


def _observed(spec: Spec, weights: Floats, question: Question) -> tuple[Floats, Floats] | None:
    """Only where the estimate is of the same thing as the average: for rows that were all followed from the start."""
    data = spec.as_written
    y, exact, start = data["y"], responses.exact(data), question.given
    on_the_right = (exact | (responses.position(data) == np.inf)).all()
    cut = (responses.floor(spec.data) > question.family.support.low).any() or responses.staying(spec.data)
    if question.hazard or cut or not on_the_right:
        return None
    return kaplan_meier(y, exact, weights if start is None else weights * (y > start))
