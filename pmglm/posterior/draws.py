"""Draws of the parameters, and the family's argument that they give on any rows."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import Matrices, Predictor
from pmglm.errors import PmglmError
from pmglm.families.at import At
from pmglm.inference.sampling.options import whole
from pmglm.numerics.cores import in_parallel
from pmglm.numerics.memory import memory
from pmglm.spec import Part, Spec
from pmglm.terms import Block, Lookup, Variable

BATCH = 2**17
"""Rows x draws in a batch: small enough to stay in a core's cache, large enough to outweigh Python."""


def _evenly(values: np.ndarray, draws: int) -> np.ndarray:
    """This many evenly spaced draws from an array of chains x draws, as one chain."""
    chains, length, *_ = values.shape
    return values[np.divmod(np.arange(draws) * (chains * length) // draws, length)][None]


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows, under every draw."""

    positions: slice
    rows: Matrices
    at: At  # parameters are rows x draws, or 1 x draws if constant; data columns are rows x 1
    rng: np.random.Generator  # this batch's own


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
        return replace(self, values={name: _evenly(values, draws) for name, values in self.values.items()})

    def among(self, values: np.ndarray) -> np.ndarray:
        """These draws' part of an array of chains x draws that was sampled with them, before any thinning."""
        return values if values.shape[:2] == self.shape else _evenly(values, self.size)

    def rng(self, *purpose: object) -> np.random.Generator:
        """A generator that the seed and the purpose, which may be any plain values, decide."""
        return np.random.default_rng(int.from_bytes(hashlib.sha256(repr((self.seed, purpose)).encode()).digest()))

    def once(self, key: object, compute: Callable[[], Floats]) -> Floats:
        """What `compute` gives, kept for later calls with this key."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def coefficients(self, part: Part) -> Floats:
        """Columns x draws. A constant parameter's one row is on its link's scale."""

        @np.errstate(divide="ignore")
        def compute() -> Floats:
            found = np.empty((len(part.labels), self.size))
            found[list(part.shown)] = self.flat(part.variable)
            for block in part.blocks:
                if block.columns and block.variables:
                    found[list(block.columns)] = self.flat(block.variables[0])
            return part.parameter.link.forward(found) if part.constant else found

        return self.once(part, compute)

    def _effects(self, part: Part, block: Block, rows: Lookup) -> list[Floats]:
        """Rows x draws for each of the block's effects. Those of an unseen level are the same in every call."""
        laid_out = (self.once(v.label, partial(np.ascontiguousarray, self.flat(v))) for v in block.variables)
        effects = [by_level.take(rows.codes, axis=0, mode="clip") for by_level in laid_out]
        rng = partial(self.rng, "new group", part.name, part.blocks.index(block))
        for code in set(rows.codes[rows.codes >= block.levels].tolist()):
            for effect, values in zip(
                effects, block.unseen(self, rows.new_levels[code - block.levels], rng), strict=True
            ):
                effect[rows.codes == code] = values
        return effects

    def eta(self, part: Part, predictor: Predictor) -> Floats:
        """Rows x draws, or 1 x draws for a constant parameter."""
        if part.constant:
            return self.coefficients(part)
        return part.eta(predictor, self.coefficients(part), partial(self._effects, part))

    def at(self, rows: Matrices, data: Mapping[str, Floats]) -> At:
        """The family's argument on these rows, whose columns from `Family.observe` are `data`."""
        etas = {part.name: self.eta(part, part.predictor(rows)) for part in self.spec.parts}
        return self.spec.at(etas, {name: column[:, None] for name, column in data.items()})

    def map[T](self, function: Callable[[Batch], T], rows: Matrices | None = None, purpose: object = "") -> Iterator[T]:
        """The function of each batch of these rows, or of the fitted rows, in order and on all cores."""
        data = self.spec.data if rows is None else self.spec.family.observe(rows.response)
        whole_table, step = self.spec.rows if rows is None else rows, max(1, BATCH // self.size)

        def one(start: int) -> T:
            positions = slice(start, min(start + step, len(whole_table)))
            taken = whole_table.take(positions)
            with np.errstate(all="ignore"):
                at = self.at(taken, {name: column[positions] for name, column in data.items()})
                return function(Batch(positions, taken, at, self.rng(purpose, start)))

        return in_parallel(one, range(0, len(whole_table), step))

    def room_for(self, rows: int, way_out: str = "or fewer rows") -> Floats:
        """An empty array of rows x draws, unless it would take more than half of the memory."""
        if (needed := 8 * rows * self.size) > (limit := memory() / 2):
            raise PmglmError(
                f"{rows:,} x {self.size:,} draws would take {needed / 1e9:,.1f} GB, more than half of the "
                f"memory. Ask for draws={max(1, int(limit / 8 / rows)):,} or fewer, {way_out}."
            )
        return np.empty((rows, self.size))

    def stack(self, function: Callable[[Batch], Floats], rows: Matrices | None = None, purpose: object = "") -> Floats:
        """The whole rows x draws array, for when that is what the user has asked for."""
        found = self.room_for(len(self.spec.rows if rows is None else rows))

        def fill(batch: Batch) -> None:
            found[batch.positions] = function(batch)

        deque(self.map(fill, rows, purpose), maxlen=0)
        return found
