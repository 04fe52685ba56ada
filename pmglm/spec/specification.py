"""The specification and its parts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints, Real
from pmglm.design import Design, Layout, Matrices, Predictor, Readings, responses
from pmglm.design.excerpt import Excerpt
from pmglm.design.partitioned.whole import Totals, refusal
from pmglm.errors import PmglmError, name_rows
from pmglm.families.at import At, Linked
from pmglm.families.base import Family, Parameter
from pmglm.families.defaults import Default
from pmglm.families.explicit.units import UNIT, Units
from pmglm.families.support import Kind
from pmglm.numerics import ops
from pmglm.numerics.thinning import is_kept
from pmglm.priors import Fixed, Prior
from pmglm.spec.default_normal import WIDTH, Joint
from pmglm.spec.intercepts import Intercept
from pmglm.terms import ROW, Block, Levels, Lookup, Variable, safe


@dataclass(frozen=True, eq=False)
class Part:
    """One parameter's linear predictor. A parameter with no formula has a single column of ones."""

    parameter: Parameter
    formula: str | None  # the key of its layout and its predictor; None if it is constant
    labels: tuple[str, ...]  # by column
    priors: tuple[
        Prior | Fixed | Any | None, ...
    ]  # by column: None where a block gives it; in a plugin, maybe a tensor
    variable: Variable  # the coefficients of the `shown` columns or, if constant, the parameter's own value
    shown: tuple[int, ...]  # all columns but the penalised ones
    default: Default
    means: Floats  # of the columns, as the default priors weigh the rows
    spreads: Floats  # their sds, or the size of one that is constant
    intercept: Intercept | None = None  # if column 0 is one, or stands in for one
    joint: Joint | None = None  # how the default priors of its other columns depend on each other
    blocks: tuple[Block, ...] = ()
    separated: tuple[str, ...] = ()  # labels along which the likelihood rises for ever, so that only priors bound them
    width: float = WIDTH  # of a default intercept's prior, in units

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def constant(self) -> bool:
        return self.formula is None

    def predictor(self, rows: Matrices) -> Predictor:
        """Its matrices on these rows."""
        if self.formula is None:
            return Predictor(np.broadcast_to(1.0, (len(rows), 1)))
        return rows.predictors[self.formula]

    @property
    def intercepts(self) -> list[Intercept]:
        """Its `intercept`, if it has one, once for each source."""
        return self.intercept.by_source() if self.intercept else []

    @property
    def slopes(self) -> tuple[int, ...]:
        """The shown columns of a formula, but for its intercept."""
        return () if self.constant else self.shown[self.intercept is not None :]

    @property
    def slope_labels(self) -> list[str]:
        """The labels of those, and of whatever its blocks show beside them."""
        return [*(self.labels[j] for j in self.slopes), *(label for b in self.blocks for label in b.contrasts)]

    @property
    def fixed(self) -> dict[int, float]:
        """By column, the values that the user has fixed, as they are reported."""
        return {j: prior.value for j, prior in enumerate(self.priors) if isinstance(prior, Fixed)}

    @property
    def free(self) -> list[int]:
        """The other columns."""
        return [j for j, prior in enumerate(self.priors) if not isinstance(prior, Fixed)]

    @property
    def fixed_coefficients(self) -> Floats:
        """By column, on the link's scale, with 0 for those that are free."""
        found = np.zeros(len(self.labels))
        for j, value in self.fixed.items():
            found[j] = self.parameter.link.forward(value) if self.constant else value
        return found

    def eta(
        self,
        rows: Predictor,
        coefficients: Real,
        effects: Callable[[Block, Lookup], Sequence[Real]] | None = None,
        numbers: Callable[[Floats], Real] = np.asarray,
    ) -> Real:
        """The linear predictor: of arrays, which may have a last axis of draws, or of tensors.

        `effects` gives each of a block's effects at the rows' levels; without it they are 0. `numbers` turns the
        rows' arrays into whatever the coefficients are.
        """

        def column(values: Floats) -> Real:
            return numbers(values[:, None] if coefficients.ndim > 1 else values)

        eta = numbers(rows.x) @ coefficients
        for block in self.blocks:
            if effects and block.lookup is not None and not (lookup := rows.lookups[block.lookup]).typical:
                for effect, k in zip(effects(block, lookup), block.effects, strict=True):
                    eta += effect if (lookup.x[:, k] == 1).all() else effect * column(lookup.x[:, k])
        if rows.offset is not None:
            eta += column(rows.offset)
        return eta


@dataclass(frozen=True, eq=False)
class Uncertain:
    """An uncertain predictor's own model: its true value is Normal(mean, sd)."""

    mean: Part
    sd: Part
    variable: Variable  # the true values that are not known
    rows: Ints  # their positions

    @property
    def name(self) -> str:
        return self.mean.name


@dataclass(frozen=True, eq=False)
class Spec:
    """Everything that defines a posterior."""

    design: Design
    family: Family
    parts: tuple[Part, ...]
    data: Mapping[str, Floats]  # the family's checked columns on the fitted rows
    weights: Floats  # frequency weights, all 1 if none were given
    chosen: Mapping[str, Any]  # the priors that the user gave, by label
    learnt: Mapping[str, Any]  # see `Choices.learn`
    borrowed: tuple[str, ...] = ()  # of an imported fit: the keys whose priors were variables, and are placeholders
    uncertain: tuple[Uncertain, ...] = ()  # in the order of the readings' names

    @property
    def rows(self) -> Matrices:
        return self.design.matrices

    @property
    def tensors(self) -> list[str]:
        """The columns that are tensors of the user's own PyMC model."""
        return [name for name, column in self.design.schema.columns.items() if column.tensor]

    @property
    def symbolic(self) -> tuple[str, ...]:
        """The keys of the priors that are, or rest on, variables of the user's own PyMC model."""
        return tuple(key for key, p in self.chosen.items() if ops.is_tensor(p) or getattr(p, "symbolic", False))

    @property
    def least_squares_weights(self) -> Floats:
        """What multiplies each row's squared residual, if the family is one of `least_squares`."""
        return self.weights * self.family.precisions(self.data)

    @property
    def readings(self) -> Readings:
        """Of the uncertain predictors, on the fitted rows."""
        assert self.rows.readings is not None
        return self.rows.readings

    @property
    def latent_names(self) -> list[str]:
        """The family's latent variables, and then the uncertain predictors."""
        return [latent.name for latent in self.family.latents] + [each.name for each in self.uncertain]

    def uncertain_columns(self, part: Part) -> dict[int, int]:
        """By the place of each uncertain predictor that the part reads, its column."""
        columns = {} if part.constant or not self.uncertain else self.layout(part).uncertain
        return {k: columns[each.name] for k, each in enumerate(self.uncertain) if each.name in columns}

    @property
    def every_part(self) -> tuple[Part, ...]:
        """The family's `parts`, and then those of the uncertain predictors' own models."""
        return *self.parts, *(part for each in self.uncertain for part in (each.mean, each.sd))

    def with_parts(self, change: Callable[[Part], Part]) -> "Spec":
        """The same with this change to every part."""
        uncertain = tuple(replace(each, mean=change(each.mean), sd=change(each.sd)) for each in self.uncertain)
        return replace(self, parts=tuple(map(change, self.parts)), uncertain=uncertain)

    def part(self, name: str) -> Part:
        return next(part for part in self.every_part if part.name == name)

    def layout(self, part: Part) -> Layout:
        assert part.formula is not None
        return self.design.schema.layouts[part.formula]

    @property
    def blocks(self) -> tuple[Block, ...]:
        """One that several parts share is here once, as a whole."""
        return tuple(dict.fromkeys(block.whole for part in self.every_part for block in part.blocks))

    def shares(self, whole: Block) -> list[tuple[Part, Block]]:
        """The parts that hold one of `blocks`, each with its share, in the order of its effects."""
        return [(part, block) for part in self.every_part for block in part.blocks if block.whole is whole]

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The variables of the posterior, in the order of the summary."""
        found = [part.variable for part in self.every_part]
        for block in self.blocks:
            found += [*(hyper.variable for hyper in block.hypers if hyper.reported), *block.derived]
        found += [variable for block in self.blocks for variable in block.variables]
        found += [each.variable for each in self.uncertain]
        return tuple(variable for variable in found if variable.labels)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The label of every element of every variable, in order."""
        return tuple(label for variable in self.variables for label in variable.labels)

    @cached_property
    def fixed(self) -> dict[str, float]:
        """By label, the values that the user has fixed. Every draw holds them."""
        found = {part.labels[j]: value for part in self.every_part for j, value in part.fixed.items()}
        return found | {label: value for block in self.blocks for label, value in block.fixed.items()}

    @property
    def free_labels(self) -> tuple[str, ...]:
        """Those of the labels that are not fixed."""
        return tuple(label for label in self.labels if label not in self.fixed)

    @property
    def summary_labels(self) -> list[str]:
        """Those of the labels that have a row in `Fit.summary`."""
        return [label for variable in self.variables if variable.summarised for label in variable.labels]

    @property
    def observed(self) -> str:
        """The name of the observed variable: the response's, unless something else has that name."""
        name = safe(self.rows.response.name)
        taken = {"chain", "draw", ROW, UNIT, *"uezwp", *(word for v in self.variables for word in (v.name, v.dim))}
        return f"{name}_observed" if name in taken else name

    @cached_property
    def latent_units(self) -> Units:
        """The observations or trials along which explicit latent variables run."""
        return Units.of(self.family, self.data, self.weights)

    @property
    def ratio_kinds(self) -> dict[str, str]:
        """By the label of each slope whose exponential is a ratio, what that ratio is called."""
        return {label: p.parameter.ratio for p in self.parts if p.parameter.ratio for label in p.slope_labels}

    def looked_up(self, parts: Sequence[Part] | None = None) -> Iterator[tuple[Part, Block, Levels, Lookup]]:
        """Each block of looked-up effects, with its part, its levels and its fitted rows. By default, the family's."""
        for part in parts or self.parts:
            for block in part.blocks:
                if (k := block.lookup) is not None:
                    yield part, block, self.layout(part).lookups[k], part.predictor(self.rows).lookups[k]

    @property
    def compiled(self) -> bool:
        """Whether every term has a compiled form, so that the fused sampler can serve."""
        return all(block.compiled for block in self.blocks)

    @property
    def priors(self) -> dict[str, Any]:
        """Every prior, under the key that would set it."""
        found: dict[str, Any] = {}
        for part in self.every_part:
            found |= {label: p for label, p in zip(part.labels, part.priors, strict=True) if p is not None}
            for block in part.blocks:
                found |= block.priors
        return found

    def intercepts_of(self, part: Part) -> list[Part]:
        """The parts that hold this formula's intercept: itself, an ordinal model's cutpoints, or none."""
        return [other for other in self.every_part if any(own.source == part.name for own in other.intercepts)]

    @cached_property
    def scale(self) -> Part | None:
        """The part in whose units the main predictors and the cutpoints count, if it has any columns."""
        return next((part for part in self.parts if part.parameter.scales and part.labels), None)

    def relative(self, part: Part) -> list[int]:
        """The columns whose default priors apply in units of `scale` at its predictors' means.

        It is 1 where they are 0. Priors in those units would favour whichever slopes make it large on the rows.
        """
        if self.scale is None or not (part.parameter.main or part.parameter.cutpoint):
            return []
        return [j for j, prior in enumerate(part.priors) if prior is not None and part.labels[j] not in self.chosen]

    def under_priors(self, part: Part, columns: Callable[[Part], Floats]) -> Floats:
        """The quantities that follow the part's priors independently. `columns` gives any part's coefficients,
        as they are reported, by column along the first axis."""
        found = columns(part).copy()
        for intercept in part.intercepts:
            found[0] += intercept.to_prior @ columns(self.part(intercept.source))
        if joint := part.joint:
            found[list(joint.columns)] = joint.independent(found[list(joint.columns)])
        if self.scale and (relative := self.relative(part)):
            found[relative] /= np.exp(self.scale.means @ columns(self.scale))
        return found

    def from_priors(self, quantities: Mapping[Part, Floats]) -> dict[Part, Floats]:
        """The inverse of `under_priors`, for every part."""
        found = {part: values.copy() for part, values in quantities.items()}
        for part in sorted(found, key=lambda part: part is not self.scale):  # a cutpoint comes after its sources
            values = found[part]
            if self.scale and (relative := self.relative(part)):
                values[relative] *= np.exp(self.scale.means @ found[self.scale])
            if joint := part.joint:
                values[list(joint.columns)] = joint.dependent(values[list(joint.columns)])
            for intercept in part.intercepts:
                values[0] -= intercept.to_prior @ found[self.part(intercept.source)]
        return found

    def at(self, etas: Mapping[str, Real], data: Mapping[str, Real]) -> At:
        """The family's argument, from each part's linear predictor."""
        return At({part.name: Linked(etas[part.name], part.parameter.link) for part in self.parts}, data)

    @property
    def as_written(self) -> Mapping[str, Floats]:
        """`data`, but with any tied times that the family reads as intervals as they were recorded."""
        if not responses.hides_values(self.data):
            return self.data
        response = self.rows.response
        written = {**self.data, **responses.seen_exactly(self.data, response.values), **response.columns}
        written = {name: np.broadcast_to(written[name], len(self.weights)) for name in self.data}
        return self.data if (responses.exact(written) == responses.exact(self.data)).all() else written

    def reweighted(self, weights: Floats) -> "Spec":
        """The same priors with other weights on the rows. A weight of 0 leaves a row out of the likelihood."""
        return replace(self, weights=weights)

    def on(self, design: Design) -> "Spec":
        """The same parameters and priors on the rows of another design of its schema."""
        rows = design.matrices
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        return replace(self, design=design, data=self.family.observe(rows.response), weights=weights)

    def take(self, rows: slice | Ints) -> "Spec":
        """The same on the rows at these positions; a slice copies nothing."""
        data = {name: column[rows] for name, column in self.data.items()}
        return replace(self, design=self.design.take(rows), data=data, weights=self.weights[rows])

    def excerpt(self, keys: Ints, copies: Floats) -> Excerpt:
        """The rows that are kept, given each row's key and the rows that it would stand for."""
        kept = np.flatnonzero(is_kept(keys, copies))
        columns = {name: column[kept] for name, column in self.design.scope.columns.items()}
        return Excerpt(keys[kept], copies[kept], self.weights[kept], columns)

    def standing_in(self, rows: Excerpt) -> "Spec":
        """The same on these rows, weighted so that they stand for all."""
        return self.on(self.design.on(pd.Index(rows.keys), rows.columns)).reweighted(rows.weights * rows.copies)

    @cached_property
    def totals(self) -> Totals:
        """Of the fitted rows, and not only of those that stand for a partitioned table."""
        if (whole := self.design.whole) and whole.totals:
            return whole.totals
        columns, weights = self.as_written, self.weights
        outcomes = responses.tallies(columns, weights)
        if self.family.support.kind in (Kind.BINARY, Kind.TRIALS):
            outcomes = {"Events": float(weights @ columns["y"])}
        looked_up = self.looked_up(self.every_part)
        levels = {term.text: np.bincount(rows.codes, weights, len(term.levels)) for *_, term, rows in looked_up}
        return Totals(
            len(weights), float(weights.sum()), float(np.sum(weights * responses.units(columns))), outcomes, levels
        )

    def require_same_observations(self, other: "Spec", what: str) -> None:
        """Refuse unless both likelihoods are on one measure: of the same events on the same rows with the same
        weights, and on each row either both probabilities or both densities."""
        if self.design.whole or other.design.whole:
            raise refusal(what, "Use pmglm.compare on fits that are all of the one partitioned table.")
        if not self.rows.index.equals(other.rows.index):
            raise PmglmError(
                f"{what} needs models of the same rows in the same order, but these differ ({len(self.rows):,} and "
                f"{len(other.rows):,} rows). Drop incomplete rows from the table first, and give it to each model."
            )
        levels = [set(spec.rows.response.levels or ()) for spec in (self, other)]
        ours, theirs = (spec._events(named=bool(levels[0]) and levels[0] == levels[1]) for spec in (self, other))
        if ours.keys() != theirs.keys() or not all(np.array_equal(ours[name], theirs[name]) for name in ours):
            raise PmglmError(
                f"{what} needs models of the same response with the same weights, but {self.rows.response.name!r} "
                f"and {other.rows.response.name!r} differ. For a response on the log scale, use family='lognormal'."
            )
        if (responses.exact(self.data) != responses.exact(other.data)).any():
            raise PmglmError(
                f"{what} cannot weigh probabilities against densities, and only one of these models takes tied times "
                "as intervals. Give both the intervals, with censored(lower, upper, status), or take the times as "
                "exact, with pmglm.families.ProportionalHazards(ties='exact')."
            )
        first, second = (s.family.support.has_mass(s.data["y"]) | ~responses.exact(s.data) for s in (self, other))
        if (unlike := (first != second) & (self.weights > 0)).any():
            raise PmglmError(
                f"{what} cannot weigh the probabilities of the one family against the densities of the other "
                f"({self.family.name} and {other.family.name}, in {name_rows(self.rows.index[unlike])}): the units of "
                "the response would pick the winner. Use two discrete families, two continuous ones, or two that "
                "give the same values a probability, as tweedie and hurdle_gamma do for 0."
            )

    def _events(self, named: bool) -> dict[str, Real]:
        """What each row was seen to be, before any family coded it, and its weight. Categories may be `named`."""
        response = self.rows.response
        assert response.values is not None
        y = np.array(response.levels)[response.values.astype(int)] if named else response.values
        return {"y": y, "weight": self.weights, **responses.event_columns({**response.columns, "y": response.values})}

    @property
    def separated(self) -> tuple[str, ...]:
        """The labels of coefficients along which the likelihood rises for ever, so that only priors bound them."""
        return tuple(label for part in self.parts for label in part.separated)
