"""The kinds of fault that `check` looks for in a model's terms.

A kind is a function in `KINDS`. It yields a `Suspect` for each place where the fault could lie, and a few words for
whatever it cannot test. The search, the false alarms, the table and the pictures follow from those.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.errors import listing
from pmglm.families.base import Family, Parameter
from pmglm.families.follow_up import FollowUp
from pmglm.families.proportional_hazards import HAZARD_RATIO
from pmglm.families.support import Kind
from pmglm.formula.bases import natural_splines
from pmglm.formula.factors import quoted
from pmglm.links import POSITIVE, PROBABILITY
from pmglm.posterior.checks import features, profiles, scores, subjects
from pmglm.posterior.checks.alternatives import Alternative, Columns, Serial, Varying
from pmglm.posterior.checks.hazards import OverTime
from pmglm.posterior.checks.inflation import Inflated
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.checks.subjects import Column, Formula, Grouping
from pmglm.posterior.checks.working import Working

_SHORTLIST = 30  # pairs of one formula that are tested in full
_FEWEST_GROUPS = 5  # fewer levels are better served by an ordinary factor
_FADING = tuple(0.7**lag for lag in range(5))  # a slow process under noise shows weakly at each of several lags


@dataclass(frozen=True, eq=False)
class Suspect:
    label: str  # of its row, should it fail
    fault: str
    remedy: str
    alternative: Alternative
    profile: Callable[[profiles.Residuals], profiles.Profile]
    feature: features.Feature | OverTime | None = None  # what it is a fault in, if not the likelihood's scores
    column: str | None = None  # along which that feature changes
    stands_for: float = 1.0  # the tests that it counts as, if it was picked from several


@dataclass(frozen=True, eq=False)
class Inquiry:
    """A fit and the user's questions."""

    observations: Observations
    by: pd.Series | None  # for each fitted row: categories, or numbers that are not whole
    order: pd.Series | None

    @cached_property
    def working(self) -> Working:
        return scores.of_likelihood(self.observations)

    @cached_property
    def formulas(self) -> list[Formula]:
        return subjects.formulas(self.observations)

    @cached_property
    def columns(self) -> list[Column]:
        """The predictors of all the formulas."""
        return list({c.name: c for formula in reversed(self.formulas) for c in formula.columns}.values())

    @cached_property
    def asked(self) -> Column | None:
        return None if self.by is None else Column.of(self.by, self.observations.positions)

    @cached_property
    def left_out(self) -> Grouping | None:
        """The groups of `by`, unless the main formula has them."""
        by = self.asked
        if by is None or not by.levels or any(_same(by.values, own.codes) for own in self.formulas[0].groupings):
            return None
        return Grouping(by.written, by.values, by.levels)

    def widest(self, formula: Formula) -> int:
        """The most columns to test at once, for the sake of both power and memory."""
        return max(int(np.clip(20_000_000 // self.working.scores.size, 6, 60)) // len(formula.parts), 2)


type Suspects = Iterator[Suspect | str]


def _same(a: Ints, b: Ints) -> bool:
    return len(np.unique(a * (b.max() + 1) + b)) == len(np.unique(a)) == len(np.unique(b))


def _in(formula: Formula, label: str, fault: str, term: str) -> tuple[str, str, str]:
    """A suspect's words, which name the parameter unless the formula is the main one."""
    if formula.parameter is None:
        return label, fault, term
    return f"{label}, for {formula.parameter}", fault, f"{term} in the formula for {formula.parameter}"


# ---- the mean


def curves(inquiry: Inquiry) -> Suspects:
    """A parabola and, where the rows allow, a natural spline with up to four bends."""
    for formula in inquiry.formulas:
        for column in formula.columns:
            if column.levels or column.name in formula.curved or (distinct := len(np.unique(column.coded))) < 3:
                continue
            words = _in(formula, f"curve in {column.name}", "the shape is missed", f"s({column.written})")
            knots = min(6, max(len(column.values) // 15, 4), inquiry.widest(formula) + 1, distinct)
            for basis in [partial(_powers, column, 2), *[partial(_spline, column, knots)] * (knots > 3)]:
                alternative = Columns(formula.parts, basis, partial(_any_curve, column, knots))
                yield Suspect(*words, alternative, partial(profiles.along, column))
        if formula.curved:
            yield f"whether the smooth of {listing(sorted(formula.curved))} is supple enough"


def _powers(column: Column, degree: int) -> Floats:
    return column.coded ** np.arange(1, degree + 1)[:, None]


def _spline(column: Column, count: int) -> Floats:
    """Its knots are at quantiles of the rows or, where those coincide, of the distinct values."""
    x, shares = column.coded[0], np.linspace(0.05, 0.95, count)
    knots = np.quantile(x, shares)
    if np.diff(knots).min() <= 1e-3 * np.ptp(knots):
        knots = np.quantile(np.unique(x), shares)
    return natural_splines(x, knots, np.eye(count)[:, 1:]).T


def _any_curve(column: Column, knots: int) -> Floats:
    return np.vstack([_spline(column, knots), _powers(column, 4)])


def interactions(inquiry: Inquiry) -> Suspects:
    """The product of each pair of predictors that share no term."""
    for formula in inquiry.formulas:
        columns = formula.columns
        joined = {frozenset(pair) for names in formula.together for pair in combinations(names, 2)}
        pairs = [
            (i, j)
            for i, j in combinations(range(len(columns)), 2)
            if frozenset((columns[i].name, columns[j].name)) not in joined
        ]
        chosen = pairs if len(pairs) <= _SHORTLIST else _shortlist(inquiry.working, formula, pairs)
        for a, b in ((columns[i], columns[j]) for i, j in chosen):
            term = f"{a.tested}:{b.tested}"
            words = _in(formula, f"interaction of {a.name} and {b.name}", "one's effect depends on the other", term)
            x, lines = sorted((a, b), key=lambda c: (bool(c.levels), -len(np.unique(c.values[:1000]))))
            yield Suspect(
                *words,
                Columns(formula.parts, partial(_products, a, b, inquiry.widest(formula))),
                partial(profiles.along, x, within=lines),
                stands_for=len(pairs) / len(chosen),
            )


def _shortlist(working: Working, formula: Formula, pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The likeliest pairs. X' diag(r) X holds every product's efficient score, and X^2' diag(W) X^2 bounds their
    variances."""
    coded = [column.coded for column in formula.columns]
    x, widths = np.vstack(coded), np.array([len(own) for own in coded])
    squares, starts = x**2, np.cumsum(widths) - widths
    total = sum(
        ((x * working.residuals[k]) @ x.T) ** 2 / ((squares * working.information[k, k]) @ squares.T + 1e-300)
        for k in formula.parts
    )
    total = np.add.reduceat(np.add.reduceat(total, starts, axis=0), starts, axis=1)
    df = np.outer(widths, widths) * len(formula.parts)
    promise = (np.sqrt(total) - np.sqrt(df))[tuple(np.transpose(pairs))]
    return [pairs[k] for k in np.argsort(-promise)[:_SHORTLIST]]


def _products(a: Column, b: Column, most: int) -> Floats:
    few, many = sorted((a.coded, b.coded), key=len)
    few = few[: int(most**0.5)]
    return (few[:, None] * many[: most // len(few)]).reshape(-1, few.shape[1])


def proportional_odds(inquiry: Inquiry) -> Suspects:
    """Each predictor of an ordinal model, with a coefficient for each cutpoint: the score test of `cs`."""
    cutpoints = tuple(k for k, parameter in enumerate(inquiry.observations.family.parameters) if parameter.cutpoint)
    main = inquiry.formulas[0]
    for column in main.columns if len(cutpoints) > 1 else ():
        yield Suspect(
            f"proportional odds in {column.name}",
            "its effect differs between cutpoints",
            f"cs({column.tested})",
            Columns(cutpoints, partial(_first_coded, column, max(inquiry.widest(main) // len(cutpoints), 1))),
            partial(profiles.along, column),
        )


def _first_coded(column: Column, count: int) -> Floats:
    return column.coded[:count]


# ---- the spread and the zeros


def spreads(inquiry: Inquiry) -> Suspects:
    """Through the family's parameter for the spread or, if it has none, the size of the Pearson residuals."""
    family, words = inquiry.observations.family, ("spread", "uneven spread")
    if own := [(k, p.name) for k, p in enumerate(family.parameters) if not p.main and p.domain == POSITIVE]:
        k, name = own[0]
        yield from _by_column(_lacking(inquiry, k), *words, 0, features.TemperedScore(f"log({name})", k))
    elif family.support.kind is not Kind.BINARY and not family.categories and not family.hazards_vary_by:
        wider = family.advice.get("over-dispersed", "a family with a parameter for the spread")
        remedies = {column: f"{wider}, with {column.tested} in a formula for its spread" for column in inquiry.columns}
        yield from _by_column(remedies, *words, 0, features.Distance("the spread"))


def zeros(inquiry: Inquiry) -> Suspects:
    """Through the family's parameter for the zeros or, if it has none, the zeros themselves."""
    family, words = inquiry.observations.family, ("zeros", "uneven share of zeros")
    if family.categories or family.support.kind is Kind.BINARY or not family.support.holds(np.zeros(1)).all():
        return
    if own := [k for k, p in enumerate(family.parameters) if not p.main and _sets_zeros(family, p)]:
        first = f"{family.name}, with " * isinstance(inquiry.observations, Inflated)
        remedies = {column: first + remedy for column, remedy in _lacking(inquiry, own[0]).items()}
        yield from _by_column(remedies, *words, own[0])
    elif family.support.has_mass(np.zeros(1)).all() and np.any(inquiry.observations.rows.response.values == 0):
        wider = family.advice.get("excess zeros", "a zero-inflated family").split(" or ")[0]
        remedies = {column: f"{wider}, with {_formulas('pi', column)}" for column in inquiry.columns}
        yield from _by_column(remedies, *words, 0, features.Zero("logit(Pr(0))"))


def _sets_zeros(family: Family, parameter: Parameter) -> bool:
    return parameter.domain == PROBABILITY or parameter.name == family.zeros_parameter


def hazards(inquiry: Inquiry) -> Suspects:
    """Whether each predictor's hazard ratio changes with time, in a model of times that says it does not."""
    observations, name = inquiry.observations, inquiry.observations.family.hazards_vary_by
    spec = observations.posterior.spec
    if name is None or not (observations.censored or spec.parts[0].parameter.ratio == HAZARD_RATIO):
        return
    if len(FollowUp.of(spec.data, spec.weights).times) < 3:
        yield "proportional hazards (too few times of events)"
        return
    remedies = {column: f"proportional_hazards, with {_formulas('trend', column)}" for column in inquiry.columns}
    yield from _by_column(
        _lacking(inquiry, 1) if name else remedies, "hazard ratio", "hazards are not proportional", 0, OverTime()
    )


def _formulas(parameter: str, column: Column) -> str:
    return f'formulas={{"{parameter}": "~ {column.tested}"}}'


def _lacking(inquiry: Inquiry, part: int) -> dict[Column, str]:
    """The predictors that a further parameter does not follow, each with how to add it."""
    name = inquiry.observations.family.parameters[part].name
    formula = next((formula for formula in inquiry.formulas if formula.parts == (part,)), None)
    if formula is None:
        return {column: _formulas(name, column) for column in inquiry.columns}
    has = {column.name for column in formula.columns}
    return {c: f"{c.tested} in the formula for {name}" for c in inquiry.columns if c.name not in has}


def _by_column(
    remedies: Mapping[Column, str], noun: str, fault: str, part: int, feature: features.Feature | OverTime | None = None
) -> Suspects:
    for column, remedy in remedies.items():
        alternative = Columns((part,), partial(getattr, column, "coded"), guarded=not isinstance(feature, OverTime))
        profile = partial(profiles.along, column)
        yield Suspect(f"{noun} by {column.name}", fault, remedy, alternative, profile, feature, column.name)


# ---- groups and order


def slopes(inquiry: Inquiry) -> Suspects:
    """Each predictor's slope within the groups of each group term, and of `by`."""
    asked = [by] if (by := inquiry.left_out) and len(by.levels) >= _FEWEST_GROUPS else []
    for formula in inquiry.formulas:
        for grouping in (*formula.groupings, *asked * (formula.parameter is None)):
            for column in formula.columns:
                if column.name in grouping.slopes:
                    continue
                term = f"({0 if grouping.slopes else 1} + {column.tested}|{grouping.name})"
                words = _in(formula, f"slope of {column.name} by {grouping.name}", "differs between groups", term)
                alternative = Varying(formula.parts, grouping.codes, partial(_within, column, grouping.codes))
                yield Suspect(*words, alternative, partial(profiles.by_group, grouping, column.name, alternative))


def _within(column: Column, codes: Ints) -> Floats:
    """Less each group's mean, so that no difference between intercepts passes for one between slopes."""
    counts = np.maximum(np.bincount(codes), 1)
    x = np.array([x - (np.bincount(codes, x) / counts)[codes] for x in column.coded[:_FEWEST_GROUPS]])
    return np.where(abs(x) > 1e-9, x, 0.0)


def groups(inquiry: Inquiry) -> Suspects:
    """An intercept for each level of `by` or, if it measures something, a curve in it."""
    by, main = inquiry.asked, inquiry.formulas[0]
    if by is None:
        yield "a group or a column left out (by=)"
    elif not by.levels:
        if by.varies and all(by.name != column.name for column in main.columns):
            words = f"{by.name} left out", "the mean depends on it", f"{by.written} or s({by.written})"
            yield Suspect(*words, Columns(main.parts, partial(_spline, by, 4)), partial(profiles.along, by))
    elif (grouping := inquiry.left_out) and by.varies:
        label, fault = f"{by.name} left out", "its groups differ"
        if len(by.levels) < _FEWEST_GROUPS:
            factor = Columns(main.parts, partial(getattr, by, "coded"))
            yield Suspect(label, fault, f"C({by.written})", factor, partial(profiles.along, by))
        else:
            varying = Varying(main.parts, grouping.codes, partial(np.ones, (1, len(by.values))))
            profile = partial(profiles.by_group, grouping, None, varying)
            yield Suspect(label, fault, f"(1|{by.written})", varying, profile)


def serial(inquiry: Inquiry) -> Suspects:
    """Along the whole table, within each group, and within the levels of a factor that has one row at each time."""
    if inquiry.order is None:
        yield "serial correlation (order=)"
        return
    main, name = inquiry.formulas[0], str(inquiry.order.name)
    times = pd.factorize(inquiry.order, sort=True)[0][inquiry.observations.positions]
    length, rows = times.max() + 1, len(np.unique(inquiry.observations.positions))
    series = {"": np.zeros_like(times)}
    series |= {g.name: g.codes for g in (*main.groupings, inquiry.left_out) if g is not None}
    if length < rows:
        factors = (column for column in main.columns if column.levels)
        series |= {c.name: c.values for c in factors if len(np.unique(c.values * length + times)) == rows}
    fitted = {levels.text for _, _, levels, _ in inquiry.observations.posterior.spec.looked_up()}
    for within, codes in series.items():
        distinct, cells = np.unique(codes * length + times, return_inverse=True)
        label = f"serial correlation along {name}" + f" within {within}" * bool(within)
        trend = f"a slope in {name} for each group" if within else f"a smooth of {name}"
        process = f"ar({quoted(name)}{f', by={within}' * bool(within)})"
        lagged = "the previous response as a predictor" if process in fitted else process
        alike = "neighbours are alike", f"{lagged}, or {trend}"
        for weights, fault, remedy in (((1.0,), *alike), (_FADING, *alike), ((-1.0,), "neighbours alternate", lagged)):
            alternative = Serial(main.parts, cells, distinct // length, weights)
            yield Suspect(label, fault, remedy, alternative, partial(profiles.by_lag, name, alternative))


KINDS: dict[str, Callable[[Inquiry], Suspects]] = {
    "curves": curves,
    "interactions": interactions,
    "proportional odds": proportional_odds,
    "spread by predictor": spreads,
    "zeros by predictor": zeros,
    "proportional hazards": hazards,
    "slopes by group": slopes,
    "group left out": groups,
    "serial correlation": serial,
}
"""By the label of its row when nothing of the kind fails."""
