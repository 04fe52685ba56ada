"""The log posterior, or the log-likelihood alone, as a program over free coordinates."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints
from pmglm.compiler.density import Density
from pmglm.compiler.program import Program, traced
from pmglm.geometry.start import starting_coefficients
from pmglm.inference.coordinates.centring import Approximation, Wide, add_block, stacked
from pmglm.inference.coordinates.joint import JointApproximation, add_joint_block
from pmglm.inference.coordinates.noise import imitators, straightened
from pmglm.inference.coordinates.true_values import TrueValues
from pmglm.inference.coordinates.walls import Walls
from pmglm.inference.coordinates.whitening import Whitening
from pmglm.inference.density.computed import OnCells
from pmglm.inference.density.likelihood import Coding
from pmglm.inference.density.quadratic import Quadratic
from pmglm.inference.density.shortcut import Shortcut
from pmglm.inference.density.stages import Freed, add_priors, in_units
from pmglm.inference.density.uncertain import likelihood_of
from pmglm.links import IDENTITY, REAL, Interval, Link
from pmglm.priors import Fixed, Prior
from pmglm.spec import Part, Spec
from pmglm.terms import Block, ComputedBlock, Hyper
from pmglm.terms.blocks import NormalBlock
from pmglm.terms.computed import Computed

_DENSE_BLOCKS = 64  # small blocks are whitened with the head while they add no more coordinates than this
_WIDE_FROM = 0.25  # coefficients per row
_SPARE = Prior("Normal", sigma=(2 * np.pi) ** -0.5)  # of a coordinate that nothing reads; its peak is at log density 0

type Key = Hyper | Block | tuple[Part, int]


@dataclass(frozen=True)
class Slot:
    """One scalar among the coordinates."""

    label: str
    freed: Freed
    start: float
    step: float  # about one posterior sd
    size: float = 1.0  # a substantial change


@dataclass(frozen=True, eq=False)
class Cells:
    """Where a program holds what."""

    point: Ints  # x
    coefficients: Ints  # the likelihood's vector
    vector: Ints  # a shortcut's, or else the same
    hypers: Mapping[Hyper, Ints]
    variables: Mapping[str, Ints]  # those of the specification, by name


class Target:
    """The coordinates of a specification, and programs over them.

    The head of x has the hyperparameters, the coefficients with priors of their own, and the z of small
    blocks. The tail has what is too long to whiten jointly: large blocks' z, and a horseshoe's local scales.
    A column or a hyperparameter that is `Fixed` has no coordinate, and is not in `where`.
    """

    def __init__(
        self, spec: Spec, priors: bool = True, coding: Coding | None = None, remainder: Quadratic | None = None
    ) -> None:
        self.spec, self.priors = spec, priors
        self.likelihood = likelihood_of(spec, coding)
        self.likelihood.remainder = remainder
        self.shortcut: Shortcut | None = None
        self.walls: dict[NormalBlock, Walls] = {}
        self.slots: list[Slot] = []
        self.where: dict[Key, Ints] = {}
        self.fixed: dict[Key, tuple[float, float]] = {}  # on the link's scale, and on its own
        wide = _wide(spec) if priors else []
        self.dispersion, self.dispersion_power = (
            self._dispersion() if wide or spec.blocks or spec.uncertain else (0, 0.0)
        )
        self.true_values = TrueValues.of(self.likelihood, self.dispersion_power)
        wide = wide if self.dispersion_power else []
        # Each block is conditioned on those before it: columns first, and then groups by their number.
        self.blocks: dict[Part, list[NormalBlock]] = {}
        for part in spec.every_part:
            own = [block for block in part.blocks if isinstance(block, NormalBlock)]
            ordered = sorted(own, key=self._turn)
            if blocks := [*(wide if part is spec.parts[0] else []), *ordered]:
                self.blocks[part] = blocks
        hypers = [(block, hyper) for block in spec.blocks for hyper in block.hypers]
        for _, hyper in hypers:
            if hyper.variable.dim is None:
                self._add_hyper(hyper)
        for part in sorted(spec.every_part, key=lambda part: not part.constant):
            start = starting_coefficients(spec, part, priors)
            if part.intercept and not part.constant:
                start[0] += part.intercept.toward(self.likelihood.centres[part.name]) @ start
            for j, prior in enumerate(part.priors):
                if prior is not None and not (wide and part is spec.parts[0] and j in wide[0].columns):
                    self._add_column(part, j, prior, start[j])
        self._spare = self._add(Slot("", Freed(), 0.0, 1.0), int(not self.slots))  # the head is never empty
        self.head = self.named = len(self.slots)
        for block in sorted([*wide, *spec.blocks], key=lambda block: block.levels * block.width):
            if not block.normals:
                continue
            self.where[block] = self._add(Slot("", Freed(), 0.0, 1.0), sum(block.normals))
            self.head = len(self.slots) if len(self.slots) <= self.named + _DENSE_BLOCKS else self.head
        for block, hyper in hypers:
            if hyper.variable.dim is not None:
                self._add_hyper(hyper, block.levels)
        if self.true_values:
            self.where[self.true_values] = self._add(Slot("", Freed(), 0.0, 1.0), self.true_values.levels)
        self.start = np.array([slot.start for slot in self.slots])
        self.sizes = np.array([slot.size for slot in self.slots[: self.head]])
        self.steps = np.array([slot.step for slot in self.slots[: self.head]])

    def _turn(self, block: Block) -> tuple[int, bool, int]:
        """Blocks that parts share come in the same order in each."""
        shared = 0 if block.whole is block else 1 + self.spec.blocks.index(block.whole)
        return 0 if block.columns else block.levels, block.independent, shared

    def _in_turn(self) -> dict[Any, list[tuple[Part, NormalBlock]]]:
        """Each whole block with its shares, after all that are before any of those.

        Where there is a choice the main part's come last, since they read the dispersion.
        """
        pairs = [(part, block) for part, blocks in self.blocks.items() for block in blocks]
        found: dict[Block, list[tuple[Part, NormalBlock]]] = {}

        def add(blocks: Sequence[NormalBlock]) -> None:
            for whole in (block.whole for block in blocks if block.whole not in found):
                shares = [(part, block) for part, block in pairs if block.whole is whole]
                for part, block in shares:
                    add(self.blocks[part][: self.blocks[part].index(block)])
                found[whole] = shares

        for blocks in reversed(self.blocks.values()):
            add(blocks)
        return found

    @property
    def grouped_dispersion(self) -> Part | None:
        """The dispersion's part, if it has looked-up effects. They can undo any move of its intercept."""
        part = (dispersion := self.spec.family.dispersion) and self.spec.part(dispersion.parameter)
        return part if part and any(block.lookup is not None for block in part.blocks) else None

    def through(self, shortcut: Shortcut) -> "Target":
        """The same with a shortcut for its likelihood, and no coordinates for a block that it integrates out."""
        other, gone = copy.copy(self), shortcut.integrated
        other.shortcut = shortcut
        if gone:
            kept = np.delete(np.arange(len(self.slots)), self.where[gone])
            other.slots, other.start = [self.slots[k] for k in kept], self.start[kept]
            other.where = {key: np.searchsorted(kept, slots) for key, slots in self.where.items() if key is not gone}
            left = {part: [block for block in blocks if block is not gone] for part, blocks in self.blocks.items()}
            other.blocks = {part: blocks for part, blocks in left.items() if blocks}
        return other

    def walled(self, approximations: Mapping[NormalBlock, Approximation], point: Floats) -> "Target":
        """The same with each part's last block kept inside its link's limits, by the rows nearest at this point."""
        if not (self.blocks and self.spec.family.constraints) or self.true_values:
            return self
        other, (program, cells) = copy.copy(self), self.program(approximations)
        coefficients = program.finish(cells.coefficients).report(point)
        found = {last: Walls.of(self.likelihood, part, last, coefficients) for part, (*_, last) in self.blocks.items()}
        other.walls = {block: walls for block, walls in found.items() if walls}
        return other

    def _dispersion(self) -> tuple[int, float]:
        """Where the coefficient is that can take the response's variance to 0, and the precision's power of it."""
        if dispersion := self.spec.family.dispersion:
            part = self.spec.part(dispersion.parameter)
            if part.constant or (part.intercept and not self.grouped_dispersion):
                return self.likelihood.spans[part.name].start, dispersion.power
        return 0, 0.0

    def dispersion_of(self, part: Part) -> tuple[int, float]:
        """The same for the noise about any part's predictor. That of an uncertain predictor's model is its own sd."""
        for each in self.spec.uncertain:
            if part is each.mean:
                return self.likelihood.spans[each.sd.name].start, -2.0
        return self.dispersion, self.dispersion_power * part.parameter.main

    def _add(self, slot: Slot, count: int = 1) -> Ints:
        self.slots += [slot] * count
        return np.arange(len(self.slots) - count, len(self.slots))

    def _freed(self, link: Link, prior: Prior, bounds: Interval = REAL) -> Freed:
        return Freed.under(link, prior, bounds) if self.priors else Freed(link)

    def _add_hyper(self, hyper: Hyper, count: int = 1) -> None:
        if isinstance(hyper.prior, Computed):
            return
        if isinstance(hyper.prior, Fixed):
            self.fixed[hyper] = float(hyper.link.forward(hyper.prior.value)), hyper.prior.value
            return
        freed = self._freed(hyper.link, hyper.prior, hyper.bounds)
        start = freed.start(float(hyper.link.forward(hyper.start)), 0.5)
        self.where[hyper] = self._add(Slot(hyper.variable.name, freed, start, 0.3), count)

    def _add_column(self, part: Part, j: int, prior: Prior | Fixed, start: float) -> None:
        if isinstance(prior, Fixed):
            self.fixed[part, j] = start, prior.value
            return
        freed = self._freed(part.parameter.link if part.constant else IDENTITY, prior)
        size = part.default.unit / part.spreads[j]
        start = freed.start(start, 0.01 * size)
        step, size = (size / np.sqrt(1 + self.spec.weights.sum()), size) if freed.bounds == REAL else (0.1, 1.0)
        self.where[part, j] = self._add(Slot(part.labels[j], freed, start, step, size))

    def program(
        self,
        approximations: Mapping[NormalBlock, Approximation],
        whitening: Whitening | None = None,
        barrier: float = 0.0,
    ) -> tuple[Program, Cells]:
        """The log density over x, or over z if whitened. `barrier` weighs a log barrier at the family's constraints."""
        program = Program(len(self.slots))
        point = np.arange(program.size) if whitening is None else whitening.add_to(program)
        etas, values = self._scalars(program, self._straightened(program, point))
        coefficients = np.zeros(self.likelihood.size, dtype=np.int64)
        variables: dict[str, Ints] = {}
        priors: list[tuple[Prior | Fixed | Computed, Ints]] = []
        hypers = self._hypers(program, values)
        for hyper, cells in hypers.items():
            priors.append((hyper.prior, cells))
            variables[hyper.variable.name] = cells
        for part, computed in ((p, b) for p in self.spec.every_part for b in p.blocks if isinstance(b, ComputedBlock)):
            cells = variables[computed.variables[0].name] = hypers[computed.hypers[-1]]
            coefficients[self.likelihood.positions(part, computed)[:, 0]] = cells
        for key, cells in etas.items():
            if isinstance(key, tuple):
                coefficients[self.likelihood.spans[key[0].name][key[1]]] = cells[0]
        waiting = {b.whole for b in grouped.blocks if b.normals} if (grouped := self.grouped_dispersion) else set()
        for block, shares in self._in_turn().items():
            own, z = [hypers[hyper] for hyper in block.hypers], point[self.where[block]]
            positions = np.hstack([self.likelihood.positions(*pair) for pair in shares])
            approximation = stacked([approximations[share] for _, share in shares], positions)
            waiting.discard(block)
            if waiting and approximation.by_level is not None:  # the levels' dispersions are not yet known
                approximation = replace(approximation, power=0.0, by_level=None, moving=None)
            add: Any = add_joint_block if isinstance(approximation, JointApproximation) else add_block
            dispersion = coefficients[self.dispersion_of(shares[0][0])[0]]
            outputs = add(program, block, approximation, own, z, coefficients, dispersion)
            coefficients[positions] = outputs[: block.width].T
            for walls in (self.walls[share] for _, share in shares if share in self.walls):
                free, k = outputs[: block.width], walls.effect
                outputs[k] = walls.add_to(program, approximation.information, own, free, coefficients)
                coefficients[positions[:, k]] = outputs[k]
            variables |= {v.name: cells for v, cells in zip(block.variables, outputs, strict=False)}
            variables |= {v.name: outputs[block.width + k, :1] for k, v in enumerate(block.derived)}
        if true := self.true_values:
            variables |= true.add_to(
                program, approximations[true], point[self.where[true]], coefficients, self.dispersion
            )
        if self.shortcut:
            vector = self.shortcut.add_to(program, coefficients, hypers)
        else:
            vector = coefficients
            self.likelihood.add_to(program, vector, barrier)
        for term in (self.likelihood.normaliser, self.likelihood.remainder):
            if term:
                term.add_to(program, coefficients)
        for part in self.spec.every_part:
            reported, under_prior = self._reported(program, part, coefficients, values)
            variables[part.variable.name] = reported[list(part.shown)]
            priors += [(prior, under_prior[j : j + 1]) for j, prior in enumerate(part.priors) if prior is not None]
        add_priors(program, [*(priors if self.priors else ()), (_SPARE, point[self._spare])])
        in_order = {v.name: variables[v.name] for v in self.spec.variables if v.name in variables}
        return program, Cells(point, coefficients, vector, hypers, in_order)

    def _hypers(self, program: Program, values: Mapping[Key, Ints]) -> dict[Hyper, Ints]:
        """The cells of every hyperparameter, given those of `_scalars`."""
        found: dict[Hyper, Ints] = {}
        engine = OnCells(program)

        def leaf(key: Any) -> Ints:
            return values[self.spec.part(key), 0] if isinstance(key, str) else found[key]

        for hyper in (hyper for block in self.spec.blocks for hyper in block.hypers):
            found[hyper] = hyper.prior.value(leaf, engine) if isinstance(hyper.prior, Computed) else values[hyper]
            if hyper.moves_in:
                found[hyper] = engine.in_units(found[hyper], hyper.moves_in.value(leaf, engine))
        return found

    def _straightened(self, program: Program, point: Ints) -> Ints:
        point = point.copy()
        for noise, block in imitators(self.spec):
            slots = np.concatenate([self.where[noise, 0], *(self.where[hyper] for hyper in block.hypers)])
            point[slots] = straightened(program, block, point[slots])
        return point

    def _scalars(self, program: Program, point: Ints) -> tuple[dict[Key, Ints], dict[Key, Ints]]:
        """The cells of all that is in `where` or `fixed`: on the link's scale, and on its own."""
        etas, values = ({key: of[slots] for key, slots in self.where.items()} for of in self._free(program, point))
        if self.fixed:
            numbers = np.ravel(list(self.fixed.values()))
            constants = program.sparse(sparse.csr_array((len(numbers), len(point))), point, numbers)
            for key, (eta, value) in zip(self.fixed, constants.reshape(-1, 2, 1), strict=True):
                etas[key], values[key] = eta, value
        return etas, values

    def _free(self, program: Program, point: Ints) -> tuple[Ints, Ints]:
        """For each slot, the cell of its value on the link's scale, and on its own."""
        etas, values, kinds = point.copy(), point.copy(), defaultdict(list)
        for k, slot in enumerate(self.slots):
            if slot.freed != Freed():
                kinds[slot.freed].append(k)
        for freed, chosen in kinds.items():
            etas[chosen], values[chosen] = freed.add_to(program, point[chosen], self.priors)
        return etas, values

    def _reported(
        self, program: Program, part: Part, coefficients: Ints, values: Mapping[Key, Ints]
    ) -> tuple[Ints, Ints]:
        """By column, the cell of the coefficient as it is reported, and of the quantity that its prior is on."""

        def columns(of: Part) -> Ints:
            return coefficients[self.likelihood.spans[of.name][: len(of.labels)]]

        reported = values[part, 0].copy() if part.constant else columns(part)
        under_prior = reported.copy()
        if intercepts := part.intercepts:
            cells = np.concatenate([reported[:1], *(columns(self.spec.part(own.source)) for own in intercepts)])
            to_reported = -np.concatenate([own.toward(self.likelihood.centres[own.source]) for own in intercepts])
            (reported[0],) = program.combine(cells, np.append(1.0, to_reported))
            (under_prior[0],) = program.combine(cells, np.append(1.0, self.to_prior(part)))
        if (joint := part.joint) and self.priors:
            own = program.gather(reported[list(joint.columns)])[:-2]
            under_prior[list(joint.columns)] = program.dense(
                joint.mixing, own, joint.centre - joint.mixing @ joint.centre
            )
        if (scale := self.spec.scale) and (relative := self.spec.relative(part)) and self.priors:
            log_unit = program.combine(columns(scale), scale.means)
            (under_prior[relative],) = program.map(traced(in_units, None, 2), [under_prior[relative], log_unit], {})
        return reported, under_prior

    def to_prior(self, part: Part) -> Floats:
        """The weights on a formula's coefficients that move its intercept from the centre to where its prior is."""
        centres = self.likelihood.centres
        return np.concatenate([own.to_prior - own.toward(centres[own.source]) for own in part.intercepts])

    def density(
        self,
        approximations: Mapping[NormalBlock, Approximation],
        whitening: Whitening | None = None,
        barrier: float = 0.0,
    ) -> Density:
        """The density that reports the specification's variables, then any shortcut's vector, then the head of x."""
        program, cells = self.program(approximations, whitening, barrier)
        vector = [cells.vector] if self.shortcut else []
        return program.finish(np.concatenate([*cells.variables.values(), *vector, cells.point[: self.head]]))


def _wide(spec: Spec) -> list[Wide]:
    main = spec.parts[0]
    priors = {j: prior for j, prior in enumerate(main.priors) if isinstance(prior, Prior)}
    many = len(priors) >= _WIDE_FROM * spec.weights.sum() > 0
    free = not spec.family.constraints and all(prior.support == REAL for prior in priors.values())
    return [Wide(hypers=(), columns=tuple(priors))] if many and free else []
