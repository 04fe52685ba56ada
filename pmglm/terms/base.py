"""What every kind of term declares.

A term adds to a linear predictor in up to three ways: by columns of the dense matrix, by an offset, or by effects
that each row looks up by its level. Ordinary columns get the formula's default priors. Penalised columns and looked-up
effects get theirs from the term's `Block`s.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pmglm.arrays import Floats, Ints
from pmglm.formula.algebra import Algebra, Product, column_names
from pmglm.formula.coding import CodedTerm, Coder
from pmglm.formula.matrices import Span
from pmglm.formula.relations import Relation
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node
from pmglm.links import LOG, REAL, Interval, Link, intersect
from pmglm.priors import JointPrior, Prior
from pmglm.priors.choices import Choices
from pmglm.terms.blocks import Block, Draws, Hyper, LevelBlock
from pmglm.terms.computed import Computed
from pmglm.terms.measurements import Measurement
from pmglm.terms.variables import Variable


@dataclass(frozen=True)
class Levels:
    """The meaning of a term's looked-up effects, which is the same on any rows."""

    text: str  # in the printed model: "(1 + x | g)"
    factor: str  # what a level is a level of: "g", or "a:b" for the inner factor of (1 | a/b)
    levels: tuple[str, ...]  # the fitted ones
    effects: tuple[str, ...] = ("1",)  # each level has one of each: "1", "1 at year=2005", "x", "f[b]"
    population: bool = False  # the levels are a sample of groups, so that `groups=` can ask for others
    spans: tuple[Span, ...] = ()  # of `effects`
    relation: Relation | None = None  # the matrix that relates them, if there is one
    noun: str = "group"  # what notes and legends call a level of a population


@dataclass(frozen=True, eq=False)
class Lookup:
    """A term's looked-up effects on some rows. Row i adds `x[i] @ effects[codes[i]]`."""

    codes: Ints  # into Levels.levels; len(levels) + i stands for new_levels[i]
    x: Floats  # rows x effects
    new_levels: tuple[str, ...] = ()
    typical: bool = False  # the rows are in the typical group, whose effects are 0
    fresh: bool = False  # the new levels are groups from the population, unrelated to the fitted ones


@dataclass(frozen=True, eq=False)
class Site:
    """A term's place in one parameter's formula, on the fitted rows: all that its priors may depend on."""

    prefix: str  # put before every label, as "pi_" is
    unit: float  # a substantial change in the predictor
    weights: Floats  # of the rows
    choices: Choices  # the user's priors
    labels: tuple[str, ...]  # of the formula's columns
    spreads: Floats  # their sds
    spans: tuple[Span, ...] = ()  # the term's own penalised columns
    lookups: Sequence[tuple[Levels, Lookup]] = ()  # the formula's
    lookup: int | None = None  # the place among them of the term's own
    noise: str | float | None = None  # see `spec.parts.noise_of`

    @property
    def looked_up(self) -> tuple[Levels, Lookup]:
        """What the term's `lookup` gave on the fitted rows."""
        assert self.lookup is not None
        return self.lookups[self.lookup]

    def hyper(
        self,
        label: str,
        default: Prior,
        start: float,
        link: Link = LOG,
        unit: Computed | None = None,
        bounds: Interval = REAL,
    ) -> Hyper:
        """A scalar hyperparameter, under the user's prior for this label if there is one."""
        given = self.choices.find(label, domain=intersect(link.values, bounds))
        return Hyper(
            Variable.scalar(label),
            default if given is None else given,
            start,
            link,
            key=label,
            unit=unit,
            bounds=bounds,
        )

    def sd(self, label: str, size: float) -> Hyper:
        """An sd, by default exponential with this mean."""
        return self.hyper(label, Prior("Exponential", lam=1 / size), size / 2)


@dataclass(frozen=True)
class Curve:
    """What `Fit.plot_smooth` draws of a term: all that x, or x and z, add to the predictor. Each reads one column."""

    title: str
    names: tuple[str, ...]  # by which the user may ask for it
    x: Node
    by: Node | None
    series: tuple[tuple[str, Span], ...]  # each level of `by`, or else one empty name, with its penalised columns
    z: Node | None = None  # makes it a surface


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a run has found of one block of penalised columns."""

    block: Block
    draws: Draws
    scores: Floats  # for one observation of each row, the log-likelihood's slope by the block's predictor
    weights: Floats  # of the rows in this run, which are 0 for those that it held out


@dataclass(frozen=True, eq=False)
class Review:
    """How well a basis served for something that it only approximates."""

    error: float  # relative to the posterior's sd; infinite if the residuals hold what the basis lacks altogether
    changes: Mapping[str, Any]  # to what was learnt, by key, which would make it serve better. None forgets
    needed: bool = False  # if not, the changes would only make it smaller


class Term(ABC):
    """One term of a formula, as it is written. It holds no data.

    What it learns from the fitted rows goes through `Scope.learn`, so that new rows and saved fits get the same.
    """

    syntax: ClassVar[tuple[str, ...]] = ()  # the functions, or the bars, that write it
    way_out: ClassVar[str] = ""  # what to write in place of an interaction with it
    needs_every_row: ClassVar[str] = ""  # if it cannot be fitted to a partitioned table, what to write instead

    @classmethod
    @abstractmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        """The terms that a node with this syntax stands for."""

    @classmethod
    def withheld(cls, node: Node) -> Iterable[Node]:
        """The expressions in such a node whose columns `.` does not stand for."""
        return ()

    @abstractmethod
    def reads(self) -> Iterable[tuple[Node, str]]:
        """Its expressions, each with its role: "predictor"; "group" if its values choose a row's level; or
        "auxiliary" if they only say something of another."""

    @property
    def level_columns(self) -> tuple[str, ...]:
        """The table's columns that choose a row's level."""
        return column_names(node for node, role in self.reads() if role == "group")

    @property
    def relations(self) -> tuple[str, ...]:
        """The keys of `matrices=` that it names."""
        return ()

    @property
    def own_names(self) -> tuple[Node, ...]:
        """Any other words in it that name no column."""
        return ()

    def needs(self) -> Iterable[Product]:
        """Plain terms that the formula gains, unless it has them."""
        return ()

    def by_cutpoint(self) -> Iterable[Product]:
        """Those of `needs` that have a coefficient for each of an ordinal model's cutpoints."""
        return ()

    @property
    def measurement(self) -> Measurement | None:
        """If its column is only a reading of a true value, how that was measured."""
        return None

    @property
    def plain(self) -> Product:
        """The product that it is, if it is no more than that."""
        return ()

    def covariates(self) -> Iterable[Node]:
        """What stands for it in an uncertain predictor's default formula, unless a plain term reads the same."""
        return (node for node, role in self.reads() if role == "predictor")

    @property
    def grouping(self) -> Product:
        """The factor, if any, whose levels it takes for a sample of groups."""
        return ()

    # ---- on any rows

    @property
    def precedence(self) -> int:
        """Ordinary columns are coded in this order, each term's beside those before it."""
        return 1

    def columns(self, coder: Coder) -> Iterable[CodedTerm]:
        """Its ordinary columns."""
        return ()

    def penalised(self, scope: Scope) -> Iterable[CodedTerm]:
        """Its columns whose coefficients are a block's."""
        return ()

    @property
    def offset(self) -> Node | None:
        """An expression that it adds as it is."""
        return None

    def lookup(self, coder: Coder) -> tuple[Levels, Lookup] | None:
        """Its looked-up effects."""
        return None

    def lookup_slopes(self, rows: Lookup, column: str, scope: Scope) -> Floats:
        """The derivative of `rows.x` by a column of the table. Every row stays at its level."""
        return 0 * rows.x

    # ---- priors and pictures

    def blocks(self, site: Site) -> Iterable[Block]:
        """The blocks that give its penalised coefficients and its looked-up effects."""
        return ()

    def without_plain_terms(self) -> Self:
        """Itself in a formula that has no intercept and no other plain term."""
        return self

    def review(self, span: Span, fits: Sequence[Fitted], scope: Scope, limit: float) -> Review:
        """If its blocks are `approximate`: these columns' error, over every parameter whose formula has them."""
        raise NotImplementedError

    def curve(self, spans: Sequence[Span]) -> Curve | None:
        """Its picture, given its penalised columns."""
        return None


class Shrinkage(JointPrior, ABC):
    """A prior that makes a block of ordinary columns. Those of one formula with equal priors share a block."""

    suits = "slopes"

    @abstractmethod
    def block(self, site: Site, columns: tuple[int, ...], suffix: str) -> LevelBlock:
        """The block of these columns. `suffix` tells its labels from those of the formula's other blocks."""
