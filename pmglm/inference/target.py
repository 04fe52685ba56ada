"""The log posterior, or the log-likelihood alone, as a program over free coordinates."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.inference import centring
from pmglm.inference.likelihood import Likelihood
from pmglm.inference.stages import Freed, prior_stage, squeeze_stage, stacked
from pmglm.links import IDENTITY, REAL, Link, intersect
from pmglm.numerics.program import Density, Map, Program
from pmglm.priors import Prior
from pmglm.spec import Block, Hyper, Part, Spec

_DENSE_BLOCKS = (
    64  # blocks join the whitened head, smallest first, while they add no more coordinates than this
)


@dataclass(frozen=True, eq=False)
class Frame:
    """Whitened coordinates z: x = centre + root @ z in the head of x. In its tail, z is x."""

    centre: Floats
    root: Floats
    walls: Floats | None = None  # rows w such that w @ z < 1 must hold in the head; z is then squeezed inside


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
    hypers: Mapping[Hyper, Ints]
    variables: Mapping[str, Ints]  # those of the specification, by name


class Target:
    """The coordinates of a specification, and programs over them.

    The head of x has the hyperparameters, the coefficients with priors of their own, and the z of small
    blocks. The tail has what is too long to whiten jointly: large blocks' z, and a horseshoe's local scales.
    """

    def __init__(self, spec: Spec, priors: bool = True) -> None:
        self.spec, self.priors = spec, priors
        self.likelihood = Likelihood(spec)
        self.slots: list[Slot] = []
        self.where: dict[Hyper | Block | tuple[Part, int], Ints] = {}
        hypers = [(block, hyper) for block in spec.blocks for hyper in block.hypers]
        for _, hyper in hypers:
            if hyper.variable.dim is None:
                self._add_hyper(hyper)
        for part in sorted(spec.parts, key=lambda part: not part.constant):
            for j, prior in enumerate(part.priors):
                if prior is not None:
                    self._add_column(part, j, prior)
        self.head = fixed = len(self.slots)
        for block in sorted(spec.blocks, key=lambda block: block.levels * block.width):
            self.where[block] = self._add(Slot("", Freed(), 0.0, 1.0), block.levels * block.width)
            self.head = len(self.slots) if len(self.slots) <= fixed + _DENSE_BLOCKS else self.head
        for block, hyper in hypers:
            if hyper.variable.dim is not None:
                self._add_hyper(hyper, block.levels)
        self.start = np.array([slot.start for slot in self.slots])
        self.sizes = np.array([slot.size for slot in self.slots[: self.head]])
        self.steps = np.array([slot.step for slot in self.slots[: self.head]])

    def _add(self, slot: Slot, count: int = 1) -> Ints:
        self.slots += [slot] * count
        return np.arange(len(self.slots) - count, len(self.slots))

    def _freed(self, link: Link, prior: Prior) -> Freed:
        return Freed(link, link.bounds(intersect(prior.support, link.values)) if self.priors else REAL)

    def _add_hyper(self, hyper: Hyper, count: int = 1) -> None:
        freed = self._freed(hyper.link, hyper.prior)
        start = freed.start(float(hyper.link.forward(hyper.start)), 0.5)
        self.where[hyper] = self._add(Slot(hyper.variable.name, freed, start, 0.3), count)

    def _add_column(self, part: Part, j: int, prior: Prior) -> None:
        freed = self._freed(part.parameter.link if part.constant else IDENTITY, prior)
        size = part.default.unit / part.spreads[j]
        level = j == 0 and (part.constant or part.absorbs is not None)
        eta = part.default.centre if level else 0.0
        step = size / np.sqrt(1 + self.spec.weights.sum()) if freed.bounds == REAL else 0.1
        self.where[part, j] = self._add(
            Slot(
                part.labels[j],
                freed,
                freed.start(eta, 0.01 * size),
                step,
                size if freed.bounds == REAL else 1.0,
            )
        )

    def program(
        self, guides: Mapping[Block, centring.Guide], frame: Frame | None = None
    ) -> tuple[Program, Cells]:
        """The log density over x or, given a frame, over its z."""
        program = Program(len(self.slots))
        point = np.arange(program.size) if frame is None else _whiten(program, frame)
        etas, values = self._free(program, point)
        coefficients = np.zeros(self.likelihood.size, dtype=np.int64)
        variables: dict[str, Ints] = {}
        priors: list[tuple[Prior, Ints]] = []
        hypers = {hyper: values[self.where[hyper]] for block in self.spec.blocks for hyper in block.hypers}
        for hyper, cells in hypers.items():
            priors.append((hyper.prior, cells))
            variables[hyper.variable.name] = cells
        for part in self.spec.parts:
            for j, prior in enumerate(part.priors):
                if prior is not None:
                    coefficients[self.likelihood.spans[part.name][j]] = etas[self.where[part, j][0]]
            for block in centring.in_order(part):
                guide = guides[block]
                r = program.sparse(-guide.cross, coefficients, guide.shift).reshape(block.width, -1)
                z = point[self.where[block]].reshape(block.width, -1)
                inputs = [*(hypers[hyper] for hyper in block.hypers), *r, *z]
                outputs = program.map(
                    centring.block_stage(block, guide), inputs, {**block.data, **guide.data}
                )
                coefficients[self.likelihood.positions(part, block)] = outputs[: block.width].T
                variables |= {v.name: cells for v, cells in zip(block.variables, outputs, strict=False)}
                variables |= {
                    v.name: cells[:1] for v, cells in zip(block.derived, outputs[block.width :], strict=True)
                }
        program.rows(self.likelihood.tiles, program.gather(coefficients))
        for part in self.spec.parts:
            reported, under_prior = self._reported(program, part, coefficients, values)
            variables[part.variable.name] = reported[list(part.shown)]
            priors += [
                (prior, under_prior[j : j + 1]) for j, prior in enumerate(part.priors) if prior is not None
            ]
        if self.priors:
            _add_priors(program, priors)
        return program, Cells(
            point, coefficients, hypers, {v.name: variables[v.name] for v in self.spec.variables}
        )

    def _free(self, program: Program, point: Ints) -> tuple[Ints, Ints]:
        """For each slot, the cell of its value on the link's scale, and on its own."""
        etas, values, kinds = point.copy(), point.copy(), defaultdict(list)
        for k, slot in enumerate(self.slots):
            if slot.freed != Freed():
                kinds[slot.freed].append(k)
        for freed, chosen in kinds.items():
            data = {"low": freed.bounds[0], "high": freed.bounds[1], "jacobian": float(self.priors)}
            etas[chosen], values[chosen] = program.map(freed.stage, [point[chosen]], data)
        return etas, values

    def _reported(self, program: Program, part: Part, coefficients: Ints, values: Ints) -> tuple[Ints, Ints]:
        """By column, the cell of the coefficient as it is reported, and of the quantity that its prior is on."""

        def columns(of: Part) -> Ints:
            return coefficients[self.likelihood.spans[of.name][: len(of.labels)]]

        reported = values[self.where[part, 0]] if part.constant else columns(part)
        under_prior = reported.copy()
        if part.absorbs:
            source, at_means = self.spec.anchor(part)
            cells, shift = (
                np.append(reported[0], columns(source)),
                -part.absorbs[1] * self.likelihood.centres[source.name],
            )
            (reported[0],) = program.combine(cells, np.append(1.0, shift))
            (under_prior[0],) = program.combine(cells, np.append(1.0, shift + part.anchored * at_means))
        return reported, under_prior

    def density(self, guides: Mapping[Block, centring.Guide], frame: Frame | None = None) -> Density:
        """The density that reports the specification's variables, in order, and then the head of x."""
        program, cells = self.program(guides, frame)
        return program.finish(np.concatenate([*cells.variables.values(), cells.point[: self.head]]))


def _whiten(program: Program, frame: Frame) -> Ints:
    z, head = np.arange(program.size), len(frame.root)
    inner = z[:head]
    if frame.walls is not None:
        reach = program.largest(program.dense(frame.walls, inner))
        (inner,) = program.map(squeeze_stage(), [inner, reach], {"size": float(head)})
    return np.concatenate([program.dense(frame.root, inner, frame.centre[:head]), z[head:]])


def _add_priors(program: Program, priors: list[tuple[Prior, Ints]]) -> None:
    kinds: dict[Map, list[tuple[Prior, int]]] = defaultdict(list)
    for prior, cells in priors:
        if prior.proper:
            kinds[prior_stage(prior)] += [(prior, cell) for cell in cells]
    for stage, pairs in kinds.items():
        program.map(stage, [np.array([cell for _, cell in pairs])], stacked([prior for prior, _ in pairs]))
