"""Draws of the parameters, and the family's argument that they give on any rows."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import Matrices, Predictor
from pmglm.errors import PmglmError
from pmglm.families.at import At
from pmglm.inference.options import whole
from pmglm.numerics.cores import in_parallel
from pmglm.spec import Grouped, Part, Smooth, Spec, Variable

BLOCK = 2**17
"""Rows x draws in a block: small enough to stay in a core's cache, large enough to outweigh Python."""


def memory() -> int:
    """The bytes of memory that the machine, or this container, has; 16 GB where the system does not say."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**34
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


@dataclass(frozen=True, eq=False)
class Block:
    """Some consecutive rows, under every draw."""

    positions: slice
    rows: Matrices
    at: At  # parameters are rows x draws, or 1 x draws if constant; data columns are rows x 1
    rng: np.random.Generator  # this block's own


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of every variable of a specification, from its posterior or from its prior."""

    spec: Spec
    values: Mapping[str, Floats]  # by variable: chains x draws, and x elements for a vector
    seed: int
    _cache: dict[object, Floats] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """Chains and draws."""
        chains, draws, *_ = self.values[self.spec.variables[0].name].shape
        return chains, draws

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def flat(self, variable: Variable) -> Floats:
        """Elements x all draws, chain after chain."""
        if not variable.labels:
            return np.zeros((0, self.size))
        return self.values[variable.name].reshape(self.size, -1).T

    @cached_property
    def by_label(self) -> dict[str, Floats]:
        """All draws of each element of each variable."""
        return {label: row for v in self.spec.variables for label, row in zip(v.labels, self.flat(v), strict=True)}

    def thinned(self, draws: int | None) -> "Posterior":
        """This many evenly spaced draws, as one chain; all of them if None or more than there are."""
        if draws is None or whole("draws", draws) >= self.size:
            return self
        chosen = np.divmod(np.arange(draws) * self.size // draws, self.shape[1])
        return replace(self, values={name: values[chosen][None] for name, values in self.values.items()})

    def rng(self, *purpose: object) -> np.random.Generator:
        """A generator that the seed and the purpose, which may be any plain values, decide."""
        return np.random.default_rng(int.from_bytes(hashlib.sha256(repr((self.seed, purpose)).encode()).digest()))

    def coefficients(self, part: Part) -> Floats:
        """Columns x draws. A constant parameter's one row is on its link's scale."""
        if part not in self._cache:
            found = np.empty((len(part.labels), self.size))
            found[list(part.shown)] = self.flat(part.variable)
            for block in part.blocks:
                if isinstance(block, Smooth):
                    found[list(block.columns)] = self.flat(block.variables[0])
            with np.errstate(divide="ignore"):
                self._cache[part] = part.parameter.link.forward(found) if part.constant else found
        return self._cache[part]

    def effects(self, variable: Variable) -> Floats:
        """Levels x draws for one group effect, laid out so that a level is quick to look up."""
        if variable not in self._cache:
            self._cache[variable] = np.ascontiguousarray(self.flat(variable))
        return self._cache[variable]

    def correlation(self, block: Grouped, below: Sequence[Variable]) -> Floats:
        """For each draw, the correlation matrix of a group term, from the variables below its diagonal."""
        matrix = np.tile(np.eye(block.width), (self.size, 1, 1))
        for i, j, variable in zip(*np.tril_indices(block.width, -1), below, strict=False):
            matrix[:, i, j] = matrix[:, j, i] = self.flat(variable)[0]
        return matrix

    def factor(self, block: Grouped) -> Floats:
        """For each draw, the Cholesky factor of the covariance of a group term's effects."""
        if block not in self._cache:
            matrix = self.correlation(block, block.correlations)
            sds = np.concatenate([self.flat(variable) for variable in block.sds])
            self._cache[block] = sds.T[:, :, None] * np.linalg.cholesky(matrix + 1e-14 * np.eye(block.width))
        return self._cache[block]

    def population(self, block: Grouped, normals: Floats) -> Floats:
        """Effects from each draw's population of groups, given ... x width x draws of standard normals."""
        return np.einsum("sij,...js->...is", self.factor(block), normals)

    def eta(self, part: Part, predictor: Predictor) -> Floats:
        """Rows x draws. An unseen group's effects are drawn from the population, the same in every call.

        A predictor without group terms gives the typical group, whose effects are 0.
        """
        if part.constant:
            return self.coefficients(part)
        eta = predictor.x @ self.coefficients(part)
        for number, block in enumerate(part.blocks):
            if isinstance(block, Grouped) and predictor.groups:
                rows = predictor.groups[block.group]
                effects = [self.effects(v).take(rows.codes, axis=0, mode="clip") for v in block.variables]
                for code in set(rows.codes[rows.codes >= block.levels].tolist()):
                    rng = self.rng("new group", part.name, number, rows.new_levels[code - block.levels])
                    drawn = self.population(block, rng.standard_normal((block.width, self.size)))
                    for effect, values in zip(effects, drawn, strict=True):
                        effect[rows.codes == code] = values
                for effect, x in zip(effects, rows.x.T[list(block.effects)], strict=True):
                    eta += effect if (x == 1).all() else np.multiply(effect, x[:, None], out=effect)
        if predictor.offset is not None:
            eta += predictor.offset[:, None]
        return eta

    def at(self, rows: Matrices, data: Mapping[str, Floats]) -> At:
        """The family's argument on these rows, whose columns from `Family.observe` are `data`."""
        etas = {part.name: self.eta(part, part.predictor(rows)) for part in self.spec.parts}
        return self.spec.at(etas, {name: column[:, None] for name, column in data.items()})

    def map[T](self, function: Callable[[Block], T], rows: Matrices | None = None, purpose: object = "") -> Iterator[T]:
        """The function of each block of these rows, or of the fitted rows, in order and on all cores."""
        data = self.spec.data if rows is None else self.spec.family.observe(rows.response)
        whole_table, step = self.spec.rows if rows is None else rows, max(1, BLOCK // self.size)

        def one(start: int) -> T:
            positions = slice(start, min(start + step, len(whole_table)))
            taken = whole_table.take(positions)
            with np.errstate(all="ignore"):
                at = self.at(taken, {name: column[positions] for name, column in data.items()})
                return function(Block(positions, taken, at, self.rng(purpose, start)))

        return in_parallel(one, range(0, len(whole_table), step))

    def room_for(self, rows: int, way_out: str = "or fewer rows") -> Floats:
        """An empty array of rows x draws, unless it would take more than half of the memory."""
        if (needed := 8 * rows * self.size) > (limit := memory() / 2):
            raise PmglmError(
                f"{rows:,} x {self.size:,} draws would take {needed / 1e9:,.1f} GB, more than half of the "
                f"memory. Ask for draws={max(1, int(limit / 8 / rows)):,} or fewer, {way_out}."
            )
        return np.empty((rows, self.size))

    def stack(self, function: Callable[[Block], Floats], rows: Matrices | None = None, purpose: object = "") -> Floats:
        """The whole rows x draws array, for when that is what the user has asked for."""
        found = self.room_for(len(self.spec.rows if rows is None else rows))

        def fill(block: Block) -> None:
            found[block.positions] = function(block)

        deque(self.map(fill, rows, purpose), maxlen=0)
        return found
