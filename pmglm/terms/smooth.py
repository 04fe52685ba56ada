"""Smooths, `s(x)` and `s(x, z)`, in mixed-model form: ordinary straight lines, and penalised columns with one sd."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.formula import bases, limits
from pmglm.formula.algebra import Algebra, Product
from pmglm.formula.distribution import Distribution
from pmglm.formula.expressions import distinct_values
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind, whole_number
from pmglm.formula.thin_plate import ThinPlate
from pmglm.terms.base import Site
from pmglm.terms.blocks import Block, LevelBlock
from pmglm.terms.curved import SIZE, Curved, Piece, Wiggles, one_of, place_of, ranges, split_inputs

DEFAULT_KNOTS = 10
_SURFACE_SIZE = 30  # by default


@dataclass(frozen=True)
class Smooth(Curved):
    k: int | None
    cyclic: bool
    ends: tuple[float, float] | None  # of a cycle, if they are not those of the data

    syntax = ("s",)
    way_out = "; for a curve per level write s(x, by=g)"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        *inputs, k, by, bs, ends = bind(node, *split_inputs(node), "k", "by", "bs", "range")
        surface = len(inputs) > 1
        if bs and bs.value == "tp" and not surface:
            raise PmglmError(
                f"In {node.text}, a thin plate spline needs two inputs. "
                "Leave out bs for a cubic regression spline, which has the same penalty on another basis."
            )
        cyclic = bs is not None and one_of(bs, node, ["tp"] if surface else ["cr", "cc"]) == "cc"
        if ends and not cyclic:
            raise PmglmError(f"In {node.text}, range gives the ends of a cycle. Add bs='cc', or leave it out.")
        size = k and whole_number(
            k, node, 3 + (cyclic or surface), limits.SURFACE_SIZE if surface else limits.BASIS_SIZE
        )
        return [cls(node, tuple(inputs), by, size, cyclic, ends and ranges(ends, node, 1)[0])]

    @property
    def name(self) -> str:
        """A cycle has a name of its own, so that it can stand beside a trend in the same input."""
        return f"s({self.inputs[0].text}, cc)" if self.cyclic else super().name

    def lines(self) -> Iterable[Product]:
        return [] if self.cyclic else [(node,) for node in self.inputs]

    def wiggles(self, piece: Piece, scope: Scope) -> Wiggles:
        if len(self.inputs) > 1:
            plate = ThinPlate.of(scope.learn(piece.key, partial(self._learn_surface, piece)))
            return Wiggles(plate.mixing.shape[1], partial(plate.at, piece.x))
        if self.cyclic:
            knots, heights = map(np.array, scope.learn(piece.key, partial(self._learn_cycle, piece)))
        else:
            spline = np.array(scope.learn(piece.key, partial(self._learn_curve, piece)))
            knots, heights = spline[:, 0], spline[:, 1:]
        splines = bases.cyclic_splines if self.cyclic else bases.natural_splines
        return Wiggles(heights.shape[1], lambda by: splines(piece.x[:, 0], knots, heights, int(by is not None)))

    def _learn_curve(self, piece: Piece) -> Floats:
        knots = knots_of_curve(piece.seen[0], self.k, DEFAULT_KNOTS, piece.name)
        return bases.learn_wiggles(*piece.seen[0].tabulated, knots, piece.rows)

    def _learn_cycle(self, piece: Piece) -> list[Any]:
        knots = knots_of_cycle(piece, 0, self.ends, self.k, DEFAULT_KNOTS)
        heights = bases.learn_cycle(*piece.seen[0].tabulated, knots, piece.rows)
        return [knots.tolist(), heights.tolist()]

    def _learn_surface(self, piece: Piece) -> dict[str, Any]:
        for node, seen in zip(self.inputs, piece.seen, strict=True):
            distinct_values(seen, 2, f"{node.text} in {piece.name}")
        points, weights = distinct_values(Distribution(piece.x @ [1, 1j], piece.weights), self.k or 4, piece.name)
        k = self.k or min(_SURFACE_SIZE, len(points))
        return ThinPlate.learn(np.column_stack([points.real, points.imag]), weights, k, piece.rows)

    def blocks(self, site: Site) -> Iterable[Block]:
        """Each function has independent coefficients with one sd."""
        for span in site.spans:
            yield LevelBlock(
                hypers=(site.sd(f"sd({site.prefix}{span.name})", SIZE * site.unit),), **place_of(span, site)
            )


def knots_of_curve(seen: Distribution, k: int | None, default: int, text: str) -> Floats:
    """At quantiles of the distinct values."""
    values, _ = distinct_values(seen, k or 3, text)
    return np.quantile(seen.distinct, np.linspace(0, 1, k or min(default, len(values))))


def knots_of_cycle(piece: Piece, place: int, ends: tuple[float, float] | None, k: int | None, default: int) -> Floats:
    """For the input at this place. By default the ends are those of all rows, so that levels share their period."""
    x, seen = piece.x[:, place], piece.seen[place]
    distinct_values(seen, 2, piece.name)
    low, high = ends or (x[piece.frequencies > 0].min(), x[piece.frequencies > 0].max())
    phases = Distribution(((seen.distinct - low) / (high - low)).round(9) % 1 // 1e-8)
    count = len(distinct_values(phases, (k or 4) - 1, piece.name)[0])
    return bases.cyclic_knots(seen.distinct, (low, high), k or min(default, count + 1))
