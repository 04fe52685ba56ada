"""Gaussian processes, `gp(x)` and `gp(x, z)`, less their mean over the rows. `formula/waves.py` has the basis."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError
from pmglm.formula import limits
from pmglm.formula.algebra import Algebra
from pmglm.formula.expressions import distinct_values
from pmglm.formula.matrices import Span
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind, constant
from pmglm.formula.waves import COVARIANCES, Axis, Covariance, Demands, Waves, log_shape
from pmglm.numerics import ops
from pmglm.numerics.triangles import Triangle
from pmglm.priors import Prior
from pmglm.terms.base import Fitted, Review, Site
from pmglm.terms.blocks import Block, Centring, LevelBlock
from pmglm.terms.curved import SIZE, Curved, Piece, Wiggles, one_of, place_of, ranges, split_inputs

# By the number of inputs. Lengths are in units of the data's range.
_MARGIN = {1: 0.25, 2: 0.1}  # how far beyond the data it predicts
_LENGTH = {1: (0.25, 1.0), 2: (0.5, 0.7)}  # the prior's median and log sd. A surface's short lengths take many waves
_FIRST = {1: Axis(2.0, 0.02, 120.0), 2: Axis(1.6, 0.13, 24.0)}
_SPARE = {1: 5, 2: 2}  # an enlarged basis aims at the limit on its error divided by this
_COSTLY = 300  # columns, from which a basis that is larger than it need be is cut down
_FLOOR = 1e-12  # of a coefficient's sd, relative to the process's


@dataclass(frozen=True, eq=False)
class _Basis:
    centres: Floats  # by input
    units: Floats
    ends: Floats  # inputs x 2: where it predicts
    waves: Waves

    def scaled(self, x: Floats) -> Floats:
        return (x - self.centres) / self.units


@dataclass(frozen=True)
class Process(Curved):
    cov: str
    iso: bool  # the inputs share one length scale
    ends: tuple[tuple[float, float], ...]  # between which it must predict, if the user has said
    centred: bool = field(default=True, compare=False)  # formulas that differ only in this share the basis

    syntax = ("gp",)
    word = "gp"
    needs_every_row = "It sizes its basis by many fits. Write s() or te()."
    way_out = "; for a process per level write gp(x, by=g)"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        if chosen := [arg.value for arg in node.args if arg.kind == "keyword" and arg.value in ("k", "m", "c")]:
            raise PmglmError(f"In {node.text}, leave out {chosen[0]}=: pmglm chooses the basis, and checks it.")
        *inputs, by, cov, iso, ends = bind(node, *split_inputs(node), "by", "cov", "iso", "range")
        if iso and not isinstance(constant(iso), bool):
            raise PmglmError(f"In {node.text}, iso must be True or False.")
        name = one_of(cov, node, COVARIANCES) if cov else "exp_quad"
        given = ranges(ends, node, len(inputs)) if ends else ()
        return [cls(node, tuple(inputs), by, name, bool(iso and constant(iso)), given)]

    @property
    def most_levels(self) -> int:
        return limits.PROCESSES[len(self.inputs)]

    def without_plain_terms(self) -> Self:
        """As in `y ~ 0 + gp(x)`. Nothing else could give the mean level, so the process does."""
        return replace(self, centred=False)

    def _basis(self, piece: Piece, scope: Scope) -> _Basis:
        centres, units, ends = map(np.array, scope.learn(f"{piece.key} extent", partial(self._extent, piece)))
        basis = _Basis(centres, units, ends, Waves([]))
        axes = scope.learn(f"{piece.key} waves", partial(self._first_axes, piece, basis))
        return replace(basis, waves=Waves([Axis(*axis) for axis in axes]))

    def _extent(self, piece: Piece) -> list[Any]:
        """That of all rows, so that every level predicts wherever another has data."""
        for node, seen in zip(self.inputs, piece.seen, strict=True):
            distinct_values(seen, 2, f"{node.text} in {piece.name}")
        used = piece.x[piece.frequencies > 0]
        low, high = used.min(axis=0), used.max(axis=0)
        margin = _MARGIN[len(low)] * (high - low)
        wanted = np.vstack([low - margin, high + margin, piece.x, *np.transpose(self.ends)])
        units = np.full(len(low), max(high - low)) if self.iso else high - low
        return [((low + high) / 2).tolist(), units.tolist(), np.c_[wanted.min(axis=0), wanted.max(axis=0)].tolist()]

    def _reaches(self, piece: Piece, basis: _Basis) -> Floats:
        """By input, the longest distance from the data to a prediction."""
        used, ends = piece.x[piece.frequencies > 0], basis.ends
        return np.maximum(ends[:, 1] - used.min(axis=0), used.max(axis=0) - ends[:, 0]) / basis.units

    def _first_axes(self, piece: Piece, basis: _Basis) -> list[Any]:
        first, usual = _FIRST[len(self.inputs)], 1 + _MARGIN[len(self.inputs)]
        axes = [first._replace(period=float(first.period * reach / usual)) for reach in self._reaches(piece, basis)]
        if (width := Waves(axes).width) > self._most_columns(piece):
            raise PmglmError(
                f"{self.call.text} needs {width:,} basis functions on {len(piece.x):,} rows. The limits are "
                f"{limits.PROCESS_SIZE:,} functions, and {limits.PROCESS_CELLS:,} functions times rows. Narrow any "
                "range=, merge rows with weights=, or use s() or te()."
            )
        return [list(axis) for axis in axes]

    def _most_columns(self, piece: Piece) -> int:
        return min(limits.PROCESS_SIZE, limits.PROCESS_CELLS // len(piece.x))

    def wiggles(self, piece: Piece, scope: Scope) -> Wiggles:
        basis = self._basis(piece, scope)
        for node, x, (low, high) in zip(self.inputs, piece.x.T, basis.ends, strict=True):
            scope.refuse(
                (x < low) | (x > high),
                f"{self.call.text} predicts for {node.text} from {low:.10g} to {high:.10g}, and it is beyond that",
                "To go further, fit again with a wider range=, as in gp(x, range=[0, 100]).",
            )
        x = basis.scaled(piece.x)
        values = basis.waves.at(x)
        means = scope.learn(f"{piece.key} means", lambda: piece.weights @ values / piece.weights.sum())
        if self.centred:
            values -= means

        def at(by: int | None) -> Floats:
            return values if by is None else basis.waves.at(x, by) / basis.units[by]

        return Wiggles(values.shape[1], at, basis, basis.waves.names)

    def blocks(self, site: Site) -> Iterable[Block]:
        """The sd has a heavy tail, since a nearly straight function takes a long length scale with a large sd."""
        for span in site.spans:
            name, basis = site.prefix + span.name, span.notes
            hypers = [site.hyper(f"sd({name})", Prior("StudentT", nu=3, mu=0, sigma=SIZE * site.unit), site.unit)]
            alone = self.iso or len(self.inputs) == 1
            labels = [name] if alone else [f"{name}, {node.text}" for node in self.inputs]
            for label, unit, axis in zip(labels, basis.units.tolist(), basis.waves.axes, strict=False):
                median, spread = _LENGTH[len(self.inputs)]
                prior = Prior("LogNormal", mu=math.log(median * unit), sigma=spread)
                hypers.append(replace(site.hyper(f"lengthscale({label})", prior, 6 * unit / axis.top), idle_above=unit))
            place = place_of(span, site, basis.waves.names)
            yield _Spectral(hypers=tuple(hypers), basis=basis, covariance=COVARIANCES[self.cov], **place)

    def review(self, span: Span, fits: Sequence[Fitted], scope: Scope, limit: float) -> Review:
        (piece,) = (piece for piece in self.pieces(scope) if piece.name == span.name)
        basis, used, most = span.notes, np.flatnonzero(piece.weights), self._most_columns(piece)
        waves, x = basis.waves, basis.scaled(piece.x[used])
        some = waves.at(x[:: 1 + len(x) // 300]) - scope.learnt[f"{piece.key} means"]
        lengths, stakes = (np.hstack(each) for each in zip(*(_scales(fit, basis, some) for fit in fits), strict=True))
        demands = Demands(COVARIANCES[self.cov], lengths, stakes * len(fits), self._reaches(piece, basis))

        def with_any_missed(waves: Waves) -> Waves:
            """A wave that is left out has no say in the length scale, so the residuals are searched for one."""
            for fit in fits:
                waves = waves.with_any_missed(x, (fit.scores * piece.by)[used], fit.weights[used])
            return waves

        measured, missed = demands.error(waves), with_any_missed(waves) is not waves
        error = math.inf if missed else measured
        if error <= limit and waves.width < _COSTLY:
            return Review(error, {})
        enough = demands.widened().waves(waves.tops, limit / _SPARE[len(self.inputs)], most)
        wider = with_any_missed(enough)
        better = wider if wider.width <= most else enough
        needed = (missed and better is wider) or (measured > limit and demands.error(better) < 0.8 * measured)
        if not (needed or (better is wider and better.width < 0.9 * waves.width)):
            return Review(error, {})
        return Review(error, {f"{piece.key} waves": list(map(list, better.axes)), f"{piece.key} means": None}, needed)


def _scales(fit: Fitted, basis: _Basis, columns: Floats) -> tuple[Floats, Floats]:
    """The `lengths` and `stakes` of `Demands`, for some draws."""
    taken = slice(None, None, 1 + fit.draws.size // 1001)
    sd, *lengths = (fit.draws.flat(hyper.variable)[0, taken] for hyper in fit.block.hypers)
    variance = np.median(np.var(columns @ fit.draws.flat(fit.block.variables[0])[:, taken], axis=1))
    return np.array(lengths) / basis.units[:, None], sd**2 / (2 * variance)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Spectral(LevelBlock):
    """A coefficient's variance is sd^2 times its weight times the density of its frequency."""

    basis: _Basis
    covariance: Covariance

    centring = Centring.JOINT
    approximate = True

    @property
    def data(self) -> Mapping[str, Floats]:
        (frequencies, weights), units = self.basis.waves.spectrum(), self.basis.units
        found = {f"frequency {k}": frequencies[k] / unit for k, unit in enumerate(units)}
        constant = self.covariance.log_constant(len(units)) - np.log(units).sum()
        return {**found, "log weight": np.log(weights) + constant, "nu": np.full(len(weights), self.covariance.nu)}

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        lengths = [hypers[1], hypers[-1]][: 1 + ("frequency 1" in data)]
        squared_radius = sum((length * data[f"frequency {k}"]) ** 2 for k, length in enumerate(lengths))
        log_share = (
            data["log weight"] + sum(map(ops.log, lengths)) + log_shape(squared_radius, data["nu"], len(lengths))
        )
        return [[hypers[0] * (ops.exp(log_share / 2) + _FLOOR)]]
