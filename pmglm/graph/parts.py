"""Each part's variables, and the linear predictor that they give."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.design import responses
from pmglm.design.varying import Varying
from pmglm.geometry.ranges import Range, inside
from pmglm.graph.blocks import add_block, add_factor
from pmglm.graph.coefficients import add_coefficients, column_information
from pmglm.graph.columns import added_by_tensors
from pmglm.graph.guesses import Guess
from pmglm.graph.ordered import Tail, tails
from pmglm.graph.scalars import add_scalar, add_users_scalar, constant, dim_of, given_value, is_users
from pmglm.links import IDENTITY, REAL, intersect
from pmglm.numerics.triangles import Triangle
from pmglm.priors import Prior, from_pymc
from pmglm.priors.common import normal
from pmglm.spec import Part, Spec
from pmglm.spec.intercepts import Intercept
from pmglm.terms import Block, LevelBlock, Lookup, Variable

type Piece = tuple[list[int], Real]
"""Some columns, and their coefficients."""


@dataclass(frozen=True, eq=False)
class Parts:
    """Adds parts to the current model, in order, and keeps what later ones read of earlier ones."""

    spec: Spec
    guesses: Mapping[str, Guess]
    tensors: Mapping[str, Real]  # the columns that are tensors
    _tensor_means: dict[str, Real] = field(default_factory=dict)  # by part, what those add to an average row
    _pieces: dict[str, list[Piece]] = field(default_factory=dict)
    _effects: dict[Block, list[Real]] = field(default_factory=dict)
    _constants: dict[str, tuple[Real, float]] = field(default_factory=dict)  # each value, and its start

    def add(self, part: Part) -> Real:
        """Add the part's variables, and return its predictor: a scalar if it is constant."""
        if not part.constant:
            return self._formula(part)
        value, link = self._value_of(part.name), part.parameter.link
        if link == IDENTITY:
            return value
        low, high = link.values
        return pt.log(value - low) - (pt.log(high - value) if math.isfinite(high) else 0.0)

    def coefficient(self, part: Part, j: int) -> Real:
        """That of a column of a formula that has been added."""
        return next(x[columns.index(j)] for columns, x in self._pieces[part.name] if j in columns)

    def _at_means(self, intercept: Intercept, pieces: list[Piece]) -> Real:
        """What these coefficients add to the intercept, at their columns' means; a tensor's are those of each draw."""
        start = intercept.sign * self._tensor_means.get(intercept.source, pt.zeros(()))
        return sum(((constant(intercept.to_means[columns]) * x).sum() for columns, x in pieces), start)

    def rescaling(self) -> Real:
        """What the log density gains when the normal priors of `Spec.relative` apply in the scale's units."""
        scale, total = self.spec.scale, pt.zeros(())
        assert scale is not None
        log_unit = constant(scale.means) @ _in_order(self._pieces[scale.name])
        for part in self.spec.parts:
            if not (relative := self.spec.relative(part)):
                continue
            values = (
                pt.atleast_1d(self._constants[part.name][0]) if part.constant else _in_order(self._pieces[part.name])
            )
            values += sum(self._at_means(own, self._pieces[own.source]) for own in part.intercepts)
            if part.joint:
                values = constant(part.joint.over(list(range(len(part.labels))))[0]) @ values
            priors: list[Any] = [part.priors[j] for j in relative]
            mu, sigma = (constant(np.array([prior.values[key] for prior in priors])) for key in ("mu", "sigma"))
            plain = values[relative]
            total += (normal(plain * pt.exp(-log_unit), mu, sigma) - log_unit - normal(plain, mu, sigma)).sum()
        return total

    # ---- a parameter with no formula

    def _value_of(self, name: str) -> Real:
        """It is added when it is first asked for, which a block of an earlier part may do."""
        return self._constants[name][0] if name in self._constants else self._constant(self.spec.part(name))

    def _constant(self, part: Part) -> Real:
        (prior,), parameter, guess = part.priors, part.parameter, self.guesses[part.name]
        start = float(parameter.link.inverse(guess.coefficients[0]))
        if given_value(prior) is not None or (is_users(prior) and not part.intercept):
            self._constants[part.name] = add_users_scalar(part.variable, prior, parameter.domain), start
            return self._constants[part.name][0]
        assert isinstance(prior, Prior)
        bounds, parents, offset = intersect(prior.support, parameter.domain), {}, 0.0
        if below := self._below(part):
            parents["floor"], lowest = self._constants[below]
            bounds = intersect(bounds, (lowest, math.inf))
        if (intercept := part.intercept) and (intercept.prior_at_means or bounds == REAL):
            moved = -sum(self._at_means(own, self._pieces[own.source]) for own in part.intercepts)
            parents["shift" if intercept.prior_at_means else "drift"] = moved
            offset = sum(float(own.to_means @ self.guesses[own.source].coefficients) for own in part.intercepts)
        start = inside(start, bounds, 0.5 * part.default.unit if parameter.link == IDENTITY else start / 2)
        centre = Range.of((bounds[0] + offset, bounds[1] + offset)).to_line(start + offset)
        step = 1 / math.sqrt(guess.information.sum() + part.default.unit**-2)
        if bounds != REAL and parameter.link == IDENTITY:
            step = min(1.0, step / min(start - bounds[0], bounds[1] - start))
        value = add_scalar(part.variable, prior, parameter.domain, centre, step, self.ordered.get(part.name), **parents)
        self._constants[part.name] = value, start
        return value

    @cached_property
    def ordered(self) -> dict[str, Tail]:
        """The cutpoints' tails, if their order is the family's only constraint and their own laws can keep it.

        That needs proper priors of plain numbers, which all apply at the same place.
        """
        cutpoints = [part for part in self.spec.parts if part.parameter.cutpoint]
        priors: list[Any] = [part.priors[0] for part in cutpoints]
        if not 0 < len(self.spec.family.constraints) == len(cutpoints) - 1 or not all(
            self.spec.part(name).constant for limit in self.spec.family.constraints for name, _ in limit.weights
        ):
            return {}
        if any(is_users(prior) or not prior.proper for prior in priors):
            return {}
        if len({part.intercept.prior_at_means for part in cutpoints if part.intercept}) > 1:
            return {}
        return {part.name: tail for part, tail in zip(cutpoints, tails(priors), strict=True)}

    def _below(self, part: Part) -> str | None:
        """The earlier constant parameter that a constraint keeps this one above."""
        for constraint in self.spec.family.constraints:
            for name in self._constants:
                if constraint.constant == 0 and dict(constraint.weights) == {part.name: 1.0, name: -1.0}:
                    return name
        return None

    # ---- a parameter with a formula

    def _formula(self, part: Part) -> Real:
        rows, guess = part.predictor(self.spec.rows), self.guesses[part.name]
        penalised: list[Piece] = []
        sds: list[Piece] = []  # of the columns in `beta` whose prior is a block
        effects: dict[Block, list[Real]] = {}
        for block in part.blocks:
            if block.lookup is not None:
                effects[block] = self._looked_up(block.whole)[block.places]
            elif block.variables:
                information = [[column_information(self.spec, part, guess, list(block.columns))]]
                penalised.append((list(block.columns), add_block(block, information, guess.near, self._value_of)[0]))
            else:
                assert isinstance(block, LevelBlock)
                sds.append((list(block.columns), add_factor(block, guess.near, self._value_of)[0][0]))

        def at_levels(block: Block, lookup: Lookup) -> list[Real]:
            codes = constant(lookup.codes)
            return [effect[codes] for effect in effects[block]]

        theirs = list(self._users(part))
        added = self._by_tensors(part, rows.varying, theirs) if rows.varying else None
        shown = [(list(part.shown), self._shown(part, theirs, penalised, sds))] if part.shown else []
        pieces = self._pieces[part.name] = shown + penalised
        eta = part.eta(rows, _in_order(pieces) if pieces else pt.zeros(0), at_levels, constant)
        return eta if added is None else eta + added

    def _looked_up(self, whole: Block) -> list[Real]:
        """A block's effects, which are added with the first part that has a share of them."""
        if whole not in self._effects:
            information: Triangle = []
            for part, share in self.spec.shares(whole):
                assert share.lookup is not None
                rows, guess = part.predictor(self.spec.rows).lookups[share.lookup], self.guesses[part.name]
                x, between = rows.x.T[list(share.effects)], [np.zeros(whole.levels)] * len(information)
                information += [
                    between + [np.bincount(rows.codes, guess.information * a * b, whole.levels) for b in x[: i + 1]]
                    for i, a in enumerate(x)
                ]
            self._effects[whole] = add_block(whole, information, guess.near, self._value_of)
        return self._effects[whole]

    def _by_tensors(self, part: Part, varying: Varying, theirs: list[Piece]) -> Real:
        """What the terms that read a tensor add to each row. Their coefficients are among `theirs`."""
        order = sorted(j for columns, _ in theirs for j in columns)
        added = added_by_tensors(varying, lambda j: _in_order(theirs)[np.searchsorted(order, j)], self.tensors)
        weights = self.spec.weights * responses.units(self.spec.data)
        self._tensor_means[part.name] = (added * (weights / weights.sum())).sum()
        return added

    def _shown(self, part: Part, theirs: list[Piece], penalised: list[Piece], sds: list[Piece]) -> Real:
        """The part's own variable: a random vector, or a deterministic one if the user's are in it."""
        taken = {j for columns, _ in theirs for j in columns}
        ours = [j for j in part.shown if j not in taken]
        pieces = list(theirs)
        if ours:
            parents = {"sd": _in_order(sds)} if sds else {}
            if part.intercept and (theirs or penalised or part.name in self._tensor_means):
                parents["others"] = self._at_means(part.intercept, theirs + penalised)
            variable = _subset(part, ours, "rest") if theirs else part.variable
            arguments = (self.spec, part, ours, self.guesses[part.name])
            pieces.append((ours, add_coefficients(variable.name, dim_of(variable), *arguments, **parents)))
        if not theirs:
            return pieces[0][1]
        return pm.Deterministic(part.variable.name, _in_order(pieces), dims=dim_of(part.variable))

    def _users(self, part: Part) -> Iterator[Piece]:
        """The coefficients that are the user's variables, or are independent given those, or multiply a tensor."""
        varying = part.predictor(self.spec.rows).varying
        chosen: dict[int, list[int]] = defaultdict(list)
        for j in part.shown:
            if is_users(part.priors[j]) or (varying and j in varying.columns):
                chosen[id(part.priors[j])].append(j)
        numbering = itertools.count(1)
        for columns in chosen.values():
            prior: Real = part.priors[columns[0]]
            if (value := given_value(prior)) is None:
                variable = _subset(part, columns, str(next(numbering)))
                yield (columns, from_pymc.find(prior.name)(variable.name, **prior.values, dims=dim_of(variable)))
            else:
                yield columns, pt.broadcast_to(value, (len(columns),))


def _subset(part: Part, columns: list[int], suffix: str) -> Variable:
    labels, whole = tuple(part.labels[j] for j in columns), part.variable
    return Variable(f"{whole.label}_{suffix}", labels, f"{whole.dim}_{suffix}", labels)


def _in_order(pieces: list[Piece]) -> Real:
    """One vector, by column."""
    if len(pieces) == 1:
        return pieces[0][1]
    return pt.concatenate([x for _, x in pieces])[np.argsort(np.concatenate([c for c, _ in pieces]))]
