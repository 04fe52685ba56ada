"""Rows to predict, with a choice of what their group effects are."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design import Matrices, Predictor, responses
from pmglm.design.partitioned.passes import is_partitioned
from pmglm.design.partitioned.whole import refusal
from pmglm.errors import PmglmError, did_you_mean, listing, name_rows, warn
from pmglm.families.at import At, Linked
from pmglm.families.base import Family
from pmglm.families.kernels import evaluate
from pmglm.formula.factors import Factor
from pmglm.formula.table import Table
from pmglm.numerics.distinct import distinct
from pmglm.posterior.draws import BATCH, Batch, Posterior
from pmglm.posterior.population import Covariance, Loadings, among_groups, factorised, in_random_groups, integrate
from pmglm.spec import Spec
from pmglm.terms import Levels, Lookup

type Groups = Literal["own", "new", "typical", "average"]
GROUPS: tuple[str, ...] = get_args(Groups.__value__)


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse an argument that is not one of these words."""
    if not isinstance(value, str) or value not in choices:
        raise PmglmError(
            f"{name} must be one of {listing([repr(choice) for choice in choices], 20)}, not {value!r}."
            + did_you_mean(str(value), choices)
        )


def as_frame(data: Any) -> pd.DataFrame:
    """The user's table in pandas, with its columns named as formulas name them, and no wholly empty rows."""
    if is_partitioned(data):
        raise refusal("This call's data=", "Only predict(), latent(), means() and effects() take one.")
    table = Table(data)
    frame = table.frame()
    empty = table.empty_rows(np.full(len(frame), frame.shape[1] > 1))
    return frame[~empty] if empty.any() and not empty.all() else frame


def code_rows(spec: Spec, frame: pd.DataFrame, groups: Groups, observed: bool = False) -> Matrices:
    """New rows as matrices. Unless they are `observed`, whatever their response holds is not read."""
    schema = spec.design.schema
    if not observed:
        known = schema.plan.outcome.known_columns()
        unread = [
            name
            for name, column in schema.columns.items()
            if column.response and not (column.predictor or column.group or column.weight or name in known)
        ]
        # Renamed and not dropped, so that a row with nothing but a response is not taken for an empty one.
        frame = frame.rename(columns={name: f"{name} (response)" for name in unread})
    return schema.evaluate(with_groups(spec, frame, groups))


def code_predictors(spec: Spec, frame: pd.DataFrame, groups: Groups) -> Matrices:
    """New rows as matrices, with no response, trials or weights."""
    return spec.design.schema.evaluate(with_groups(spec, frame, groups), predictors_only=True)


def with_groups(spec: Spec, frame: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """The table, with some level in each grouping column if it does not matter which."""
    if groups in ("typical", "average"):
        for name, column in spec.design.schema.columns.items():
            if column.group and not (column.predictor or column.response or column.weight):
                frame = frame.copy(deep=False)
                frame[name] = spec.design.table[name].array.take(np.zeros(len(frame), int))
    return frame


def expected(family: Family, at: At) -> list[Floats]:
    """E[y], or the probability of each category."""
    if not family.traced_mean:
        return [family.mean(at) + np.zeros(at.shape)]
    return evaluate(family, "probabilities" if family.categories else "mean", at)


def beyond_constraints(family: Family, at: At) -> Bools:
    """Where the predictors give no valid parameter. It broadcasts to `at.shape`."""
    beyond = np.zeros((1, 1), bool)
    for constraint in family.constraints:
        beyond = beyond | (constraint.slack(at) < 0)
    return beyond


def warn_of_constraints(family: Family, rows: pd.Index, outcome: str) -> None:
    """Warn, if there are any such rows, that they are beyond the family's constraints."""
    if len(rows):
        where, way_out = family.beyond_constraints
        warn(f"Some draws put {name_rows(rows)} {where}. {outcome} Stay nearer the fitted rows, or {way_out}.")


@dataclass(frozen=True, eq=False)
class Slab:
    """A few rows of a scenario under every draw."""

    posterior: Posterior
    at: At  # for the typical group, if there is a `covariance`
    covariance: Covariance  # of the etas among groups, if groups are averaged over
    positions: slice | Ints  # among the scenario's rows

    @cached_property
    def spreads(self) -> Loadings:
        return factorised(self.covariance)

    def means(self) -> list[Floats]:
        """E[y], or the probability of each category, as rows x draws."""
        family = self.posterior.spec.family
        return integrate(lambda at: expected(family, at), self.at, self.spreads)

    def value(self, name: str) -> Floats:
        """A parameter on its own scale."""
        spread = factorised({pair: value for pair, value in self.covariance.items() if pair == (name, name)})
        return integrate(lambda at: [at[name].value], self.at, spread)[0]

    @cached_property
    def member(self) -> At:
        """The family's argument; if groups are averaged over, in one random group for each draw."""
        rng, size = self.posterior.rng, self.posterior.size
        return in_random_groups(self.at, self.spreads, lambda name: rng("member", name).standard_normal(size))

    def beyond(self) -> Bools:
        """Rows x draws: where there is no valid distribution."""
        return np.broadcast_to(beyond_constraints(self.posterior.spec.family, self.member), self.at.shape)

    def rows_beyond(self) -> Bools:
        """The rows for which some draw gives no valid distribution."""
        beyond = beyond_constraints(self.posterior.spec.family, self.member).any(axis=1)
        return np.broadcast_to(beyond, self.at.shape[:1])


@dataclass(frozen=True, eq=False)
class Scenario:
    """Rows, the draws under which to predict them, and the family's data columns."""

    posterior: Posterior
    rows: Matrices
    data: Mapping[str, Floats]
    groups: Groups

    @classmethod
    def of(cls, posterior: Posterior, data: Any, groups: Groups, observed: bool = False) -> "Scenario":
        """For the user's table, or else the fitted rows. Only `observed` rows keep their response, if they have one."""
        require_choice("groups", groups, GROUPS)
        spec = posterior.spec
        rows = spec.rows if data is None else code_rows(spec, as_frame(data), groups, observed)
        response = rows.response if observed else replace(rows.response, values=None)
        return cls(posterior, rows, spec.family.observe(response), groups)

    @classmethod
    def as_they_are(cls, posterior: Posterior, rows: Matrices | None = None) -> "Scenario":
        """For these rows, or else the fitted rows, in their own groups and with any response."""
        return cls(posterior, posterior.spec.rows if rows is None else rows, posterior.observe(rows), "own")

    @classmethod
    def per_unit(cls, posterior: Posterior, frame: pd.DataFrame, groups: Groups) -> "Scenario":
        """For a table's rows, each taken as a single unit, such as one trial."""
        spec, rows = posterior.spec, code_predictors(posterior.spec, frame, groups)
        data = responses.unit_rows(spec.data, len(frame))
        return cls(
            posterior, rows, data | (spec.family.observe(rows.response) if responses.staying(spec.data) else {}), groups
        )

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: slice | Ints) -> "Scenario":
        data = {name: column[positions] for name, column in self.data.items()}
        return replace(self, rows=self.rows.take(positions), data=data)

    def in_groups_of(self, other: "Scenario") -> "Scenario":
        """The same rows, each in the groups of the other scenario's row."""
        predictors = {}
        for key, own in self.rows.predictors.items():
            layout = self.posterior.spec.design.schema.layouts[key]
            terms = zip(layout.lookups, own.lookups, other.rows.predictors[key].lookups, strict=True)
            lookups = (replace(theirs, x=ours.x) if levels.population else ours for levels, ours, theirs in terms)
            predictors[key] = replace(own, lookups=tuple(lookups))
        return replace(self, rows=replace(self.rows, predictors=predictors))

    def distinct(self) -> tuple[Ints, Ints]:
        """See `distinct`: rows are equal if their predictions must be. Those of one group come together."""
        columns = [column for predictor in self.predictors.values() for column in predictor.columns()]
        first, which = distinct([*self.data.values(), *columns], len(self))
        order = np.argsort(self.locality()[first], kind="stable")
        return first[order], np.argsort(order)[which]

    def locality(self) -> Ints:
        """Each row's level of the factor that has most. In this order the draws of effects are read most quickly."""
        codes = [rows.codes for p in self.predictors.values() for rows in p.lookups if not rows.typical]
        return max(codes, key=lambda some: some.max(initial=0), default=np.zeros(len(self), int))

    def slices(self, slabs: int = 1) -> Iterator[slice]:
        """The rows, in runs of this many slabs that each stay in a core's cache."""
        step = slabs * max(1, BATCH // self.posterior.size)
        return (slice(start, start + step) for start in range(0, len(self), step))

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        """Each formula's matrices, with the group terms as `groups` has them."""

        def each(predictors: Mapping[str, Predictor], groups: Groups) -> dict[str, Predictor]:
            found = {}
            for key, predictor in predictors.items():
                pairs = zip(self.posterior.spec.design.schema.layouts[key].lookups, predictor.lookups, strict=True)
                found[key] = replace(predictor, lookups=tuple(self._regrouped(*pair, groups) for pair in pairs))
            return found

        drawn: Groups = "new" if self.groups == "average" else self.groups  # true predictors are never averaged over
        rows = self.rows.with_readings(lambda readings: replace(readings, models=each(readings.models, drawn)))
        return each(rows.predictors, self.groups)

    @staticmethod
    def _regrouped(levels: Levels, rows: Lookup, groups: Groups) -> Lookup:
        if groups == "own" or not levels.population:
            return rows
        if groups == "new":
            codes, used = pd.factorize(rows.codes)
            names = map(Factor(rows.codes, levels.levels, "declared", rows.new_levels).name, used.tolist())
            return replace(rows, codes=codes + len(levels.levels), new_levels=tuple(names), fresh=True)
        return replace(rows, typical=True)

    def regrouped(self) -> Matrices:
        """The rows, with those predictors."""
        return replace(self.rows, predictors=self.predictors)

    def map[T](self, function: Callable[[Batch], T], purpose: object = "") -> Iterator[T]:
        """`Posterior.map` on those rows."""
        return self.posterior.map(function, self.regrouped(), purpose, self.data)

    def slab(self, positions: slice | Ints) -> Slab:
        """These rows under every draw."""
        posterior, parameters, averaged = self.posterior, {}, {}
        for part in posterior.spec.parts:
            if part.formula is None:
                eta = posterior.coefficients(part)
            else:
                rows = self.predictors[part.formula].take(positions)
                eta = posterior.eta(part, rows)
                if self.groups == "average" and any(lookup.typical for lookup in rows.lookups):
                    averaged[part.name] = part, rows
            parameters[part.name] = Linked(eta, part.parameter.link)
        data = {name: column[positions, None] for name, column in self.data.items()}
        return Slab(posterior, At(parameters, data), among_groups(posterior, averaged), positions)
