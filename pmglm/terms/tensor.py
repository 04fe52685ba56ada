"""Tensor product smooths, `te(x, z)`, with a penalty along each input (Wood 2006, Biometrics 62, 1025-1036).

The coefficients are the heights of the surface on a grid of knots, and the penalties are S_x (x) 1 and 1 (x) S_z. With
S = U diag(d) U' for each margin, both are diagonal in the basis U_x (x) U_z. So the coefficients there are independent,
with the precisions d_x / sd_x^2 + d_z / sd_z^2.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError
from pmglm.formula import bases
from pmglm.formula.algebra import Algebra, Product
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind, whole_number
from pmglm.numerics import ops
from pmglm.numerics.triangles import Triangle
from pmglm.terms.base import Site
from pmglm.terms.blocks import Block, Centring, LevelBlock
from pmglm.terms.curved import SIZE, Curved, Piece, Wiggles, one_of, place_of, ranges, split_inputs
from pmglm.terms.smooth import knots_of_curve, knots_of_cycle

_DEFAULT_KNOTS, _MOST_KNOTS = 5, 20  # of a margin


@dataclass(frozen=True)
class Margin:
    k: int | None
    cyclic: bool
    ends: tuple[float, float] | None


@dataclass(frozen=True)
class Tensor(Curved):
    margins: tuple[Margin, ...]

    syntax = ("te",)
    word = "te"
    way_out = "; for a surface per level write te(x, z, by=g)"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        if len(split_inputs(node)) < 2:
            raise PmglmError(f"{node.text} needs two inputs, as in te(x, z). For one, write s(x).")
        x, z, k, by, bs, ends = bind(node, "x", "z", "k", "by", "bs", "range", required=2)
        cyclic = [bool(each and one_of(each, node, ["cr", "cc"]) == "cc") for each in _for_each_margin(bs, node)]
        if ends and not any(cyclic):
            raise PmglmError(f"In {node.text}, range gives the ends of a cycle. Add bs=['cc', 'cr'], or leave it out.")
        given = iter(ranges(ends, node, sum(cyclic)) if ends else ())
        margins = [
            Margin(
                size and whole_number(size, node, 3 + cycle, _MOST_KNOTS), cycle, next(given, None) if cycle else None
            )
            for size, cycle in zip(_for_each_margin(k, node), cyclic, strict=True)
        ]
        return [cls(node, (x, z), by, tuple(margins))]

    def lines(self) -> Iterable[Product]:
        straight = tuple(node for node, margin in zip(self.inputs, self.margins, strict=True) if not margin.cyclic)
        return [*((node,) for node in straight), *[straight] * (len(straight) == 2)]

    def wiggles(self, piece: Piece, scope: Scope) -> Wiggles:
        learnt = scope.learn(piece.key, partial(self._learn, piece))
        penalties, shift = np.array(learnt["penalties"]), np.array(learnt["shift"])
        free = ~penalties.any(axis=0)

        def at(by: int | None) -> Floats:
            products = self._products(piece.x, learnt["margins"], by)
            return products[:, ~free] + products[:, free] @ shift

        return Wiggles(shift.shape[1], at, penalties[:, ~free])

    def _products(self, x: Floats, margins: Sequence[Any], by: int | None) -> Floats:
        first, second = (
            (bases.cyclic_splines if self.margins[k].cyclic else bases.natural_splines)(
                x[:, k], np.array(knots), np.array(heights), int(by == k)
            )
            for k, (knots, heights) in enumerate(margins)
        )
        return (first[:, :, None] * second[:, None, :]).reshape(len(x), first.shape[1] * second.shape[1])

    def _learn(self, piece: Piece) -> dict[str, Any]:
        """Each penalty is scaled so that its sd is that of `s(x)`, for the part with no bend along the other input."""
        margins, sizes = [], []
        for place, margin in enumerate(self.margins):
            if margin.cyclic:
                knots = knots_of_cycle(piece, place, margin.ends, margin.k, _DEFAULT_KNOTS)
            else:
                text = f"{self.inputs[place].text} in {piece.name}"
                knots = knots_of_curve(piece.seen[place], margin.k, _DEFAULT_KNOTS, text)
            size, heights = bases.roughness(knots, margin.cyclic)
            margins.append([knots.tolist(), heights.tolist()])
            sizes.append(size)
        penalties = np.reshape(np.meshgrid(*sizes, indexing="ij"), (2, -1))
        free, products = ~penalties.any(axis=0), self._products(piece.x, margins, None)
        shift, root = bases.apart_from(products[:, free], products[:, ~free], piece.weights)
        squares = (root**2).sum(axis=0) / piece.rows
        scales = [np.sum(squares[other == 0] / own[other == 0]) for own, other in _both_ways(penalties[:, ~free])]
        if not min(scales) > 0:
            raise PmglmError(f"{piece.name} has too few distinct points for a surface. Use its inputs as they are.")
        return {"margins": margins, "penalties": (penalties * np.c_[scales]).tolist(), "shift": shift.tolist()}

    def blocks(self, site: Site) -> Iterable[Block]:
        for span in site.spans:
            sds = tuple(site.sd(f"sd({site.prefix}{span.name}, {x.text})", SIZE * site.unit) for x in self.inputs)
            yield _TwoPenalties(hypers=sds, penalties=span.notes, **place_of(span, site))


def _both_ways(pair: Floats) -> list[Floats]:
    return [pair, pair[::-1]]


def _for_each_margin(node: Node | None, call: Node) -> Sequence[Any]:
    if node is None or not node.calls("c"):
        return [node, node]
    if len(node.args) != 2:
        raise PmglmError(f"In {call.text}, {node.text} must have one entry for each input.")
    return node.args


@dataclass(frozen=True, eq=False, kw_only=True)
class _TwoPenalties(LevelBlock):
    penalties: Floats  # 2 x columns

    centring = Centring.JOINT

    @property
    def data(self) -> Mapping[str, Floats]:
        return {"first": self.penalties[0], "second": self.penalties[1]}

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return [[1 / ops.sqrt(data["first"] / hypers[0] ** 2 + data["second"] / hypers[1] ** 2)]]
