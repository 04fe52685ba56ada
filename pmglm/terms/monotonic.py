"""Monotonic effects, `mo(x)` (Bürkner and Charpentier 2020, "Modelling monotonic effects of ordinal predictors").

With D steps between the levels, level k adds

    total * (share_1 + ... + share_k),    shares ~ Dirichlet(alpha),

less the mean of that over the fitted rows.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError, listing
from pmglm.formula import limits
from pmglm.formula.algebra import Algebra, column_names
from pmglm.formula.coding import Coder
from pmglm.formula.expressions import FACTOR_FUNCTIONS, as_factor
from pmglm.formula.factors import PLAIN_NUMBER, Factor
from pmglm.formula.matrices import Span
from pmglm.formula.syntax import Node, bind, make_node
from pmglm.links import IDENTITY, LOGIT
from pmglm.numerics import ops
from pmglm.priors import Dirichlet, Prior
from pmglm.priors.fixed import stated
from pmglm.terms.base import Levels, Lookup, Site, Term
from pmglm.terms.blocks import Block, ComputedBlock, Draws, Hyper
from pmglm.terms.computed import Computed, each, linear
from pmglm.terms.variables import Variable, safe

_SIZE = 2.5  # the prior sd over the rows of an effect with equal steps, in units: that of a plain column
_NEARLY_ALL = 0.97  # of a run's share


@dataclass(frozen=True)
class Monotonic(Term):
    x: Node

    syntax = ("mo",)
    way_out = "; for a linear departure from it, write mo(x) + g + x:g"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        return [cls(*bind(node, "x"))]

    @classmethod
    def withheld(cls, node: Node) -> Iterable[Node]:
        return node.args[-1:]

    def reads(self) -> Iterable[tuple[Node, str]]:
        return [(self.x, "group")]

    def covariates(self) -> Iterable[Node]:
        return [make_node("call", "C", (self.x,), f"C({self.x.text})")]

    @property
    def _text(self) -> str:
        return f"mo({self.x.text})"

    def lookup(self, coder: Coder) -> tuple[Levels, Lookup]:
        factor = as_factor(self.x, coder.scope, allow_unseen=True)
        if coder.scope.fitting:
            self._check_fitted(factor)
        self._check_unseen(factor)
        spans = (Span(self._text, 0, 1, column_names([self.x])),)
        levels = Levels(self._text, self.x.text, factor.levels, spans=spans)
        return levels, Lookup(factor.codes, np.ones((len(factor.codes), 1)), factor.unseen)

    def _check_fitted(self, factor: Factor) -> None:
        x, count, shown = self.x.text, len(factor.levels), listing(map(repr, factor.levels), 5)
        if count < 3:
            raise PmglmError(f"{self._text} needs at least 3 levels, and {x} has only {shown}. Write {x} itself.")
        if count > limits.MONOTONIC_LEVELS:
            raise PmglmError(
                f"{self._text} has {count:,} levels; the limit is {limits.MONOTONIC_LEVELS}. "
                f"Merge neighbouring levels, or write s({x})."
            )
        if factor.order == "text":
            raise PmglmError(
                f"{self._text} needs an order, and {x} is text ({shown}). Make it a pd.Categorical with its categories "
                f"in order, or write mo(C({x}, levels=[...]))."
            )
        if factor.only_alphabetical:
            raise PmglmError(
                f"{self._text} needs an order, and the categories of {x} are unordered and alphabetical ({shown}). "
                f"Give one with pd.Categorical(values, categories=[...], ordered=True), or mo(C({x}, levels=[...]))."
            )
        numbers = np.array(factor.levels if factor.order == "numbers" else [], dtype=float)
        if len(fractions := numbers[numbers % 1 != 0]) and not self.x.calls(*FACTOR_FUNCTIONS):
            raise PmglmError(
                f"{self._text} needs whole numbers or an ordered factor, and {x} holds {fractions[0]:g}. "
                f"For a level at each of its values write mo(C({x})), and for a curve s({x})."
            )
        if (np.diff(numbers) < 0).any():
            raise PmglmError(f"{self._text} puts the numbers out of order ({shown}). Leave out the reference level.")

    def _check_unseen(self, factor: Factor) -> None:
        """Only a number between two fitted ones has a place."""
        first, last, numeric = factor.levels[0], factor.levels[-1], factor.order == "numbers"
        if outside := [
            repr(level)
            for level in factor.unseen
            if not (numeric and PLAIN_NUMBER.fullmatch(level) and float(first) < float(level) < float(last))
        ]:
            fitted = f"values from {first} to {last}" if numeric else f"the levels {listing(factor.levels, 12)}"
            raise PmglmError(
                f"{self._text} was fitted to {fitted}, and says nothing of {listing(outside)}. "
                "Leave those rows out, or give them the nearest fitted level."
            )

    def blocks(self, site: Site) -> Iterable[Block]:
        levels, rows = site.looked_up
        name, steps = site.prefix + levels.text, levels.levels[1:]
        key = f"share({name})"
        prior = site.choices.find(key, also=Dirichlet) or Dirichlet()
        frequencies = np.bincount(rows.codes, site.weights, len(levels.levels)) / site.weights.sum()
        if np.count_nonzero(frequencies) < 2:
            raise PmglmError(f"Every row that has any weight is at one level of {name}. Remove it from the formula.")
        splits, simplex = _simplex(name, prior.concentrations(key, len(steps)), frequencies)

        climbed = np.tri(len(levels.levels), len(steps), -1)
        centred = climbed - frequencies @ climbed
        shares = Hyper.computed(f"{name}_simplex", simplex)
        heights = linear(centred, shares)
        # The data measure the effect's sd over the rows far better than its total, if an end has few rows.
        unit = each(_inverse_root, linear(frequencies[None] / site.unit**2, each(_square, heights)))
        even = float(np.sqrt(frequencies @ centred.mean(axis=1) ** 2))
        total = site.hyper(name, Prior("Normal", mu=0, sigma=_SIZE * site.unit / even), 0.1, IDENTITY, unit)
        effects = Variable.by_level(f"{name}_effect", f"{name}_level", levels.levels)
        shown = Variable(key, tuple(f"{key}[{level}]" for level in steps), safe(f"{name}_step"), steps)
        hypers = (
            *splits,
            shares,
            total,
            Hyper(shown, linear(np.eye(len(steps)), shares), 0.0),  # the summary has them below the total
            Hyper.computed(effects.label, each(_times, total, heights)),
        )
        own: dict[str, Any] = {
            "prior": prior,
            "total": total,
            "shares": shown,
            "tree": dict(zip(splits, _halves(frequencies), strict=True)),
        }
        return [_Steps(hypers=hypers, variables=(effects,), lookup=site.lookup, **own)]


def _halves(frequencies: Floats) -> Iterator[tuple[range, range]]:
    """Pairs of neighbouring runs of steps, which form a binary tree.

    The levels are placed commonest first. Each one cuts a run between two that are placed, or adds a run at an end.
    """
    placed = np.argsort(-frequencies, kind="stable")
    for count in range(3, len(placed) + 1):
        known = np.sort(placed[:count]).tolist()
        k = known.index(placed[count - 1])
        if k == 0:
            low, middle, high = known[0], known[1], known[-1]
        elif k == count - 1:
            low, middle, high = known[0], known[-2], known[-1]
        else:
            low, middle, high = known[k - 1 : k + 2]
        yield range(low, middle), range(middle, high)


def _simplex(name: str, alpha: Floats, frequencies: Floats) -> tuple[list[Hyper], Computed]:
    """Independent fractions, and the Dirichlet shares that they give.

    In any binary tree over the steps, the fraction of a run's share that goes to its lower half is Beta(the sum of
    alpha over that half, the sum over the other), and a share is the product of the fractions on the way to its step.
    In the tree of `_halves`, a rare level has one fraction of its own, which hardly moves any commoner level. With a
    softmax or with sticks broken in order, such a level makes a sharply bent ridge.
    """
    splits, paths = [], np.zeros((len(alpha), 2, len(alpha) - 1))
    for k, (lower, upper) in enumerate(_halves(frequencies)):
        a, b = alpha[lower].sum(), alpha[upper].sum()
        paths[lower, 0, k] = paths[upper, 1, k] = 1.0
        variable = Variable.scalar(f"{name}_split{k}")
        splits.append(Hyper(variable, Prior("Beta", alpha=a, beta=b), a / (a + b), LOGIT, reported=False))
    fractions = linear(np.eye(len(splits)), *splits)
    return splits, each(_exp, linear(paths.reshape(len(alpha), -1), each(_log, fractions), each(_log1m, fractions)))


def _exp(x: Real) -> Real:
    return ops.exp(x)


def _log(x: Real) -> Real:
    return ops.log(x)


def _log1m(x: Real) -> Real:
    return ops.log1p(-x)


def _square(x: Real) -> Real:
    return x * x


def _inverse_root(x: Real) -> Real:
    return 1 / ops.sqrt(x)


def _times(x: Real, y: Real) -> Real:
    return x * y


@dataclass(frozen=True, eq=False, kw_only=True)
class _Steps(ComputedBlock):
    prior: Dirichlet
    total: Hyper
    shares: Variable
    tree: Mapping[Hyper, tuple[range, range]]  # the runs of steps between which each fraction divides a share

    @property
    def corners(self) -> Sequence[Mapping[Hyper, float]]:
        """Each step with nearly all of the total."""
        return [
            {
                split: _NEARLY_ALL if step in lower else 1 - _NEARLY_ALL
                for split, (lower, upper) in self.tree.items()
                if step in lower or step in upper
            }
            for step in range(self.levels - 1)
        ]

    @property
    def contrasts(self) -> tuple[str, ...]:
        return (self.total.key,)

    @property
    def priors(self) -> dict[str, Any]:
        return super().priors | {self.shares.label: self.prior}

    def described(self) -> list[tuple[str, str]]:
        total, levels = self.total, self.variables[0].coords
        order = " < ".join(levels if len(levels) <= 12 else [*levels[:3], "...", levels[-1]])
        return [
            (total.key, f"{stated(total.prior)}, from {levels[0]} to {levels[-1]}"),
            (self.shares.label, f"{stated(self.prior)}, of the steps in {order}"),
        ]

    def log_priors(self, draws: Draws) -> dict[str, Floats]:
        alpha = self.prior.concentrations(self.shares.label, self.levels - 1)
        density = special.xlogy(alpha[:, None] - 1, draws.flat(self.shares)).sum(axis=0)
        return super().log_priors(draws) | {self.shares.label: density}

    def unseen(self, draws: Draws, level: str, rng: Callable[[object], np.random.Generator]) -> Floats:
        """A number that is a fraction t of the way between two fitted ones takes Beta(2t, 2 - 2t) of their step.

        That is uniform at the midpoint. Numbers within one step share the quantile, so every draw stays monotonic.
        """
        fitted, effects = np.array(self.variables[0].coords, dtype=float), draws.flat(self.variables[0])
        k = int(np.searchsorted(fitted, float(level))) - 1
        t = (float(level) - fitted[k]) / (fitted[k + 1] - fitted[k])
        part = special.betaincinv(2 * t, 2 - 2 * t, rng(k).random(draws.size)) if t < 1 else 1.0
        return (effects[k] + part * (effects[k + 1] - effects[k]))[None]
