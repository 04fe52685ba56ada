"""`car(area, W)`: the BYM2 model (Riebler, Sorbye, Simpson and Rue 2016) on the neighbours in W.

An area's effect is sd (sqrt(1 - share) v + sqrt(share) u), where v is independent noise and u is the field of
`fields.py`. Both have a variance of about 1, so sd is an area's typical sd, and share is the field's part of sd^2.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.errors import PmglmError
from pmglm.formula import limits
from pmglm.formula.algebra import Algebra
from pmglm.formula.coding import Coder
from pmglm.formula.grouping import grouping_factor
from pmglm.formula.relations import Relation, relation_name
from pmglm.formula.syntax import Node, bind
from pmglm.links import LOGIT
from pmglm.numerics import ops
from pmglm.numerics.sparse import work_to_factor
from pmglm.priors import Prior
from pmglm.terms.base import Levels, Lookup, Site, Term
from pmglm.terms.blocks import Block, Draws, Streams
from pmglm.terms.fields import Field, FieldBlock
from pmglm.terms.variables import Variable

_ISLANDS = ", with no neighbours for an island. In a table of pairs, pair an island with itself"


@dataclass(frozen=True)
class Neighbours(Term):
    area: Node
    matrix: str

    syntax = ("car",)

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        area, matrix = bind(node, "area", "W", required=2)
        return [cls(area, relation_name(matrix, node))]

    @classmethod
    def withheld(cls, node: Node) -> Iterable[Node]:
        return node.args

    def reads(self) -> Iterable[tuple[Node, str]]:
        return [(self.area, "group")]

    @property
    def relations(self) -> tuple[str, ...]:
        return (self.matrix,)

    def lookup(self, coder: Coder) -> tuple[Levels, Lookup]:
        """Every area of the matrix is a level, whether or not it has rows."""
        relation, factor = coder.scope.relations[self.matrix], grouping_factor((self.area,), coder.scope)
        name = f"car({self.area.text})"
        if not coder.take(name):
            raise PmglmError(f"{name} is given twice. Join the neighbours of both in one matrix.")
        if coder.scope.fitting:
            relation.positions(factor.levels, self.area.text, _ISLANDS)
        factor, x = factor.recoded(relation.labels), np.tile([1.0, 0.0], (len(factor.codes), 1))
        text = f"car({self.area.text}, {self.matrix})"
        levels = Levels(
            text, self.area.text, factor.levels, ("1", "spatial"), population=True, relation=relation, noun="area"
        )
        return levels, Lookup(factor.codes, x, factor.unseen)

    def blocks(self, site: Site) -> Iterable[Block]:
        levels, name = site.looked_up[0], f"car({self.area.text})"
        assert levels.relation is not None
        variables = (site.prefix + name, f"{site.prefix}spatial({name})")
        yield _Bym2(
            hypers=(
                site.sd(f"{site.prefix}sd({name})", site.unit),
                site.hyper(f"{site.prefix}share({name})", Prior("Beta", alpha=1, beta=1), 0.5, LOGIT),
            ),
            variables=tuple(Variable.by_level(each, f"{self.matrix}_level", levels.levels) for each in variables),
            lookup=site.lookup,
            field=Field(_pairs(levels.relation)),
            relation=levels.relation,
        )


def _pairs(relation: Relation) -> sparse.coo_array:
    """The entries below the diagonal, checked."""
    name, pairs = relation.name, sparse.coo_array(sparse.tril(relation.lower, -1))
    if len(relation.labels) > limits.AREAS:
        raise PmglmError(f"{name} has {len(relation.labels):,} areas, and the limit is {limits.AREAS:,}. Merge some.")
    if len(bad := np.flatnonzero(pairs.data != 1)):
        raise PmglmError(
            f"car() takes 1 for neighbours and 0 for others, but {name} has other entries, at "
            f"{relation.pairs(pairs.row[bad], pairs.col[bad])}. For weights pass {name} > 0, and for distances "
            f"{name} < a limit of your choice."
        )
    if not pairs.nnz:
        raise PmglmError(f"No two areas are neighbours in {name}. For independent areas, write (1 | area).")
    if work_to_factor(sparse.csr_array(pairs + pairs.T)) > limits.AREA_WORK:
        raise PmglmError(
            f"The areas of {name} are linked far more widely than those of a map, and past the limit of car(). Keep "
            "only near neighbours, or use fewer areas."
        )
    return pairs


@dataclass(frozen=True, eq=False, kw_only=True)
class _Bym2(FieldBlock):
    """The hyperparameters are sd and share."""

    relation: Relation

    @classmethod
    def sds(cls, hypers: Sequence[Real]) -> tuple[Real, Real]:
        sd, share = hypers
        return sd * ops.sqrt(1 - share), sd * ops.sqrt(share)

    @classmethod
    def beside_noise(cls, x: Sequence[Real]) -> list[Real]:
        """From the log sd of both noises together, the field's log sd, and the logit of sigma's share of the noise."""
        sigma, noise = x[0] - 0.5 * ops.softplus(-x[2]), x[0] - 0.5 * ops.softplus(x[2])
        return [sigma, noise + 0.5 * ops.softplus(2 * (x[1] - noise)), 2 * (x[1] - noise)]

    def population_root(self, draws: Draws) -> Floats:
        sd, share = (draws.flat(hyper.variable)[0] for hyper in self.hypers)
        return np.moveaxis(sd * np.array([[1 + 0 * sd, 0 * sd], [share, np.sqrt(share * (1 - share))]]), -1, 0)

    def given_others(self, draws: Draws, codes: Ints) -> tuple[Sequence[Real], Real]:
        """Given the other areas' totals b, and the field s up to one move, which keeps its sum at 0.

        In a set of n areas the move adds d to this area's s, and takes d / n from every s. Under the prior, d is normal
        with the precision Q[i, i] / size^2 + (n - 1) / (n noise)^2. Its pull is -(Qs)[i] / size^2, less the sum of the
        others' b - s over n noise^2. On an island it is only added.
        """
        hypers, field = [draws.flat(hyper.variable) for hyper in self.hypers], self.field
        (noise, size), (b, s) = self.sds(hypers), (draws.flat(variable) for variable in self.variables)
        rows, taken = field.precision[codes], (field.linked / field.sizes)[codes, None]
        near, own = np.unique(rows.indices), s[codes]
        others = draws.once((self, "sums"), lambda: field.sums @ b)[field.sets[codes]] - (b[codes] - own)
        precision = field.precision.diagonal()[codes, None] / size**2 + taken * (1 - taken) / noise**2
        pull = -(rows[:, near] @ s[near]) / size**2 - taken * others / noise**2
        mean = own + (1 - taken) * pull / precision
        return [mean, mean], (noise**2 + (1 - taken) ** 2 / precision) / hypers[0] ** 2

    def unseen(self, draws: Draws, level: str, rng: Streams) -> Floats:
        raise PmglmError(
            f"The matrix {self.relation.name} lacks the area {level!r}. Add it to the matrix and fit again: an area "
            "needs no rows. For an area that is unrelated to these, pass groups='new'."
        )
