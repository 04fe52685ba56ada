"""The likelihood with the effects of many small groups integrated out. `compiler/quadrature.py` has the mathematics.

NUTS then moves only the rest, which no funnel ties to those effects. They are drawn afterwards, given each draw.
The rule, Gauss and Hermite's or a trapezoid, is chosen by its error against a far finer one.
If the rule that NUTS ran on errs too much at the draws, they are resampled by their weights under one that does not.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.inference.coordinates.approximating import Approximations
from pmglm.inference.coordinates.target import Target
from pmglm.inference.density.shortcut import Completed, Inexact, Shortcut
from pmglm.inference.modes.climb import Objective, summit
from pmglm.inference.modes.mode import Mode, reapproximated
from pmglm.inference.modes.search import rivals
from pmglm.inference.shortcuts.error import most_error, some_of, stated
from pmglm.inference.shortcuts.probes import probes
from pmglm.inference.shortcuts.resampling import resampled
from pmglm.inference.shortcuts.slabs import FINE, Rule, Slabs, hermite, trapezoid
from pmglm.numerics.cores import in_parallel
from pmglm.spec import Part
from pmglm.terms import Hyper, LevelBlock
from pmglm.terms.blocks import Centring

_LEAST_LEVELS = 100
_MOST_ROWS = 40  # in a level, on average. Larger groups' effects are near normal, and NUTS moves them easily.
_NODES = (2, 3, 4, 5, 6, 7, 9, 11, 13, 16, 20, 25, 32, 40, 50)
_AIM = 0.5  # at the probes, as a share of the most error on the draws
_ROUGH = 0.1  # the error, at the probes, of a rule whose draws can still be resampled
_STEPS, _MOST_UNMOVED = 3, 0.03


def _sd(kind: type[LevelBlock], inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [kind.factor(inputs, data)[0][0]], 0.0


class Integral(Shortcut):
    """Its vector is the likelihood's, with the block's sd in place of its effects."""

    integrated: LevelBlock
    measured: Floats  # the vectors at which the error was last measured

    def __init__(self, target: Target, block: LevelBlock, slabs: Slabs, rule: Rule) -> None:
        self.integrated, self.width, self._slabs, self._rule = block, slabs.width, slabs, rule
        variables = target.spec.variables
        self._start = sum(len(v.labels) for v in variables[: variables.index(block.variables[0])])

    def add_to(self, program: Program, coefficients: Ints, hypers: Mapping[Hyper, Ints]) -> Ints:
        own = [hypers[hyper] for hyper in self.integrated.hypers]
        ((sd,),) = program.map(traced(_sd, type(self.integrated), len(own)), own, {})
        vector = self._slabs.vector(coefficients, sd)
        program.rows(self._slabs.stage(program.gather(vector), self._rule))
        return vector

    def completed(self, cells: Floats, vectors: Floats, seeds: np.random.Generator, cores: int) -> Completed:
        flat = vectors.reshape(-1, self.width)
        self.measured = some = some_of(vectors)
        limit = most_error(len(flat))
        rule, error = _first_under(limit, self._slabs, some, cores, first=self._rule)
        if not error < limit:
            raise Inexact
        label = self.integrated.variables[0].label
        how = f"with {label} integrated out on {len(rule.z)} nodes ({stated(error)}) and then drawn"
        taken: Any = slice(None)
        if rule is not self._rule:
            logs = self._slabs.heights(flat, rule, cores) - self._slabs.heights(flat, self._rule, cores)
            taken, _ = resampled(logs.reshape(cells.shape[:2]), seeds)
            cells, vectors = cells[taken], vectors[taken]
        start, end = self._start, self._start + self.integrated.levels
        whole = np.empty((*cells.shape[:2], cells.shape[2] + end - start))
        whole[:, :, :start], whole[:, :, end:] = np.split(cells, [start], axis=2)
        keys = seeds.integers(2**62, size=len(cells))
        for steps in (_STEPS, 4 * _STEPS):
            walks = [(vectors[k], whole[k, :, start:end], steps, int(key)) for k, key in enumerate(keys)]
            if max(in_parallel(lambda walk: self._slabs.draw(*walk), walks, cores)) < _MOST_UNMOVED:
                return Completed(whole, taken, how)
        raise Inexact


def integrals(target: Target, modes: Sequence[Mode], draws: int, cores: int) -> Iterator[tuple[Target, Mode]]:
    """A rule that is good enough at the probes, and then one that is good at the draws that it failed on.

    Laplace's approximation to small groups can have modes that the integral has not. Only one may be left.
    """
    if not (found := _candidate(target)) or not (slabs := Slabs.of(target.likelihood, *found)):
        return
    block = found[1]
    settled = [_settled(target, block, slabs, mode, cores) for mode in modes]
    slabs, mode = max(settled, key=lambda pair: pair[1].peak.log_mass)
    if not mode.peak.settled or any(rivals(target, mode, other) for _, other in settled):
        return
    points, aim = probes(target.through(Integral(target, block, slabs, FINE)), mode, 6), _AIM * most_error(draws)
    for first in (True, False):
        rule, error = _first_under(aim, slabs, points, cores)
        if not error < aim:
            return
        if first and len(target.spec.blocks) > 1:  # or else NUTS needs one gradient a draw, as a weight would
            rough, _ = _first_under(_ROUGH, slabs, points, cores)
            rule = rough if len(rough.z) <= 0.6 * len(rule.z) else rule
        integral = Integral(target, block, slabs, rule)
        yield target.through(integral), mode
        points = integral.measured


def _first_under(aim: float, slabs: Slabs, points: Floats, cores: int, first: Rule | None = None) -> tuple[Rule, float]:
    """The shortest rule whose error at these points is under the aim, after trying `first`; or else the longest."""
    truth, rules = slabs.heights(points, FINE, cores), [kind(n) for n in _NODES for kind in (hermite, trapezoid)]
    for rule in [first, *rules] if first else rules:
        if (error := float(np.std(slabs.heights(points, rule, cores) - truth))) < aim:
            break
    return rule, error


def _candidate(target: Target) -> tuple[Part, LevelBlock] | None:
    """The block with most levels, if it is a scalar effect of many small groups and what is left is much smaller."""
    pairs = [(part, blocks[-1]) for part, blocks in target.blocks.items()]
    if not pairs:
        return None
    part, block = max(pairs, key=lambda pair: pair[1].levels)
    if not (isinstance(block, LevelBlock) and block.independent):
        return None
    scalar = block.width == 1 and not (block.columns or block.data or block.derived)
    alike = block.centring is Centring.PARTIAL and all(hyper.variable.dim is None for hyper in block.hypers)
    small = block.levels >= max(_LEAST_LEVELS, len(target.likelihood.rows) / _MOST_ROWS, len(target.slots) * 0.6)
    return (part, block) if scalar and alike and small else None


def _at_typical_effects(target: Target, approximations: Approximations, cores: int) -> Objective:
    """The mean of the density at two opposite points, at which every z of the other blocks is moved by 1.

    Their information falls as the integrated sd rises. The density at z = 0 does not show that, and peaks too early.
    """
    density, step = target.density(approximations).on_threads(cores), np.zeros(len(target.slots))
    for block in (block.whole for blocks in target.blocks.values() for block in blocks):
        step[target.where[block]] = np.random.default_rng(0).choice([-1, 1], len(target.where[block]))

    def mean(point: Floats) -> tuple[float, Floats]:
        ahead, behind = density(point + step), density(point - step)
        return (ahead[0] + behind[0]) / 2, (ahead[1] + behind[1]) / 2

    return mean if target.blocks else density


def _settled(target: Target, block: LevelBlock, slabs: Slabs, mode: Mode, cores: int) -> tuple[Slabs, Mode]:
    """The mode of the integral, which for small groups is far from Laplace's, and the nodes placed there."""
    point, approximations = mode.peak.point.copy(), mode.approximations
    kept, effects = np.delete(np.arange(len(point)), target.where[block]), probes(target, mode, 0)[0, slabs.positions]

    def route() -> Target:
        return target.through(Integral(target, block, slabs, trapezoid(15)))

    mode = Mode(replace(mode.peak, point=point[kept]), approximations)
    slabs = slabs.about(probes(route(), mode, 0)[0], effects)
    for _ in range(6):
        density = _at_typical_effects(route(), approximations, cores)
        peak = summit(density, mode.peak.point, mode.peak.root)
        gain, point[kept] = peak.height - density(mode.peak.point)[0], peak.point
        if not np.isfinite(gain):
            return slabs, Mode(peak, approximations)
        if route().blocks:
            point, approximations = reapproximated(target, approximations, point)
        mode = Mode(replace(peak, point=point[kept]), approximations)
        slabs = slabs.refined(probes(route(), mode, 0)[0])
        if gain < 2:
            break
    return slabs, mode
