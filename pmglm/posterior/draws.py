"""Draws of the parameters, and the family's argument that they give on any rows."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design import Matrices, Predictor, Readings
from pmglm.errors import PmglmError
from pmglm.families.at import At
from pmglm.formula.drawn import elements
from pmglm.geometry.deviations import Deviations, Factor, Slopes, change, free_and_precisions, model_factors, slopes_of
from pmglm.inference.sampling.options import whole
from pmglm.numerics.cores import in_parallel
from pmglm.numerics.memory import memory
from pmglm.spec import Part, Spec
from pmglm.terms import Block, Lookup, Variable

BATCH = 2**17
"""Rows x draws in a batch: small enough to stay in a core's cache, large enough to outweigh Python."""

_NARROW = 8
"""In a matrix with more columns, those that are 0 on every row of a batch, as most of a factor's are, are skipped."""


def _evenly(shape: tuple[int, ...], draws: int) -> tuple[Ints, Ints]:
    """The index of this many evenly spaced draws in an array of chains x draws."""
    return np.divmod(np.arange(draws) * (shape[0] * shape[1]) // draws, shape[1])


def tensor_key(column: str) -> str:
    """Where `Posterior.values` holds the draws of a tensor column. No variable has a "/" in its name."""
    return f"tensor/{column}"


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows, under every draw."""

    positions: slice
    rows: Matrices
    at: At  # parameters are rows x draws, or 1 x draws if constant; data columns are rows x 1
    rng: np.random.Generator  # this batch's own


class _Thinned(Mapping[str, Floats]):
    """Some of the draws, as one chain. A variable is copied only when the whole of it is asked for."""

    def __init__(self, source: Mapping[str, Floats], chosen: tuple[Ints, Ints]) -> None:
        self.source, self.chosen = source, chosen  # the chain of each, and its place in it
        self._copies: dict[str, Floats] = {}

    def __getitem__(self, name: str) -> Floats:
        if name not in self._copies:
            self._copies[name] = self.source[name][self.chosen][None]
        return self._copies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.source)

    def __len__(self) -> int:
        return len(self.source)


def _elements(values: Mapping[str, Floats], name: str, codes: Ints) -> Floats:
    """These elements of a vector x all draws. No other element is read."""
    if isinstance(values, _Thinned):
        return values.source[name][*values.chosen, codes[:, None]]
    chains, draws, _ = values[name].shape
    return np.moveaxis(values[name], -1, 0)[codes].reshape(len(codes), chains * draws)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of every variable of a specification, from its posterior or from its prior."""

    spec: Spec
    values: Mapping[str, Floats]  # by variable: chains x draws, and x elements for a vector
    seed: int
    imported: bool = False  # from a graph that may have been changed
    _cache: dict[object, Floats] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """Chains and draws."""
        chains, draws, *_ = self.values[self.spec.variables[0].name].shape
        return chains, draws

    @cached_property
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
        return replace(self, values=_Thinned(self.values, _evenly(self.shape, draws)))

    def portable(self) -> "Posterior":
        """These draws and one row, which is all that a worker needs for rows of its own."""
        return replace(self, spec=self.spec.take(np.arange(1)), values=dict(self.values))

    def near_median(self, variable: Variable, share: float) -> "Posterior":
        """This share of the draws, as one chain: those in which a scalar is nearest to its median."""
        left_out = int(self.size * (1 - share) / 2)
        chosen = np.sort(np.argsort(self.flat(variable)[0])[left_out : self.size - left_out])
        return replace(self, values=_Thinned(self.values, np.divmod(chosen, self.shape[1])))

    def among(self, values: np.ndarray) -> np.ndarray:
        """These draws' part of an array of chains x draws that was sampled with them, before any thinning."""
        return values if values.shape[:2] == self.shape else values[_evenly(values.shape, self.size)][None]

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

    def _effects(self, block: Block, rows: Lookup) -> list[Floats]:
        """Rows x draws for each of the block's effects. Those of an unseen level are the same in every call."""
        which, codes = pd.factorize(rows.codes)
        effects = [_elements(self.values, v.name, np.minimum(codes, block.levels - 1)) for v in block.variables]
        part, first = self.spec.shares(block.whole)[0]  # every share reads the same normals
        rng = partial(self.rng, "new group", part.name, part.blocks.index(first))
        for k in np.flatnonzero(codes >= block.levels):
            unseen = (block.fresh if rows.fresh else block.unseen)(self, rows.new_levels[codes[k] - block.levels], rng)
            for effect, values in zip(effects, unseen, strict=True):
                effect[k] = values
        return effects if len(codes) == len(which) else [effect[which] for effect in effects]

    def eta(self, part: Part, predictor: Predictor) -> Floats:
        """Rows x draws, or 1 x draws for a constant parameter."""
        coefficients = self.coefficients(part)
        if part.constant:
            return coefficients
        if len(coefficients) > _NARROW and (used := predictor.x.any(axis=0)).mean() < 0.5:
            predictor, coefficients = replace(predictor, x=predictor.x[:, used]), coefficients[used]
        eta = part.eta(predictor, coefficients, self._effects)
        if (readings := predictor.readings) and len(rows := np.flatnonzero(readings.uncertain)):
            eta[rows] += change(self.slopes(part), list(self.deviations(readings.take(rows))))
        return eta + predictor.varying.under(self.coefficients(part), self.tensor) if predictor.varying else eta

    def linear(self, part: Part, predictor: Predictor) -> tuple[Floats | None, Floats, Floats]:
        """`eta` as `offset + x @ draws`, for rows that are all in the same groups. No column of x is all 0."""
        x, draws, first = predictor.x, self.coefficients(part), predictor.take(slice(1))
        for block in part.blocks:
            if block.lookup is not None and not (rows := predictor.lookups[block.lookup]).typical:
                x = np.vstack([x.T, rows.x.T[list(block.effects)]]).T
                draws = np.vstack([draws, *self._effects(block, first.lookups[block.lookup])])
        used = x.any(axis=0)
        return (predictor.offset, x, draws) if used.all() else (predictor.offset, x[:, used], draws[used])

    def slopes(self, part: Part) -> Slopes:
        """The draws of the part's coefficients of uncertain predictors."""
        return slopes_of(self.spec, part, lambda of, j: self.coefficients(of)[j])

    def given(self, readings: Readings) -> Deviations:
        """The distribution of some rows' deviations under each draw, given their predictors and no response."""
        return Deviations.given(self._model_factors(readings), *free_and_precisions(readings.errors.T[..., None]))

    def model_scores(self, mean: Part) -> Floats:
        """Fitted rows x draws: the slope of an uncertain predictor's log density by its own mean."""
        readings = self.spec.readings
        factor = self._model_factors(readings)[readings.names.index(mean.name)]
        return factor.pull - factor.information * change(factor.slopes, list(self.deviations(readings)))

    def _model_factors(self, readings: Readings) -> list[Factor]:
        etas = {each.name: self.eta(each.mean, readings.models[each.name]) for each in self.spec.uncertain}
        etas |= {each.sd.name: self.coefficients(each.sd) for each in self.spec.uncertain}
        return model_factors(
            self.spec, list(readings.values.T[..., None]), etas, lambda of, j: self.coefficients(of)[j]
        )

    def deviations(self, readings: Readings) -> Floats:
        """Uncertain predictors x rows x draws: true values less readings. A new row's are the same in every call."""
        found = np.zeros((*readings.errors.T.shape, self.size))
        if readings.fitted:
            for k, each in enumerate(self.spec.uncertain):
                if len(rows := np.flatnonzero(readings.errors[:, k])):
                    true = _elements(self.values, each.variable.name, np.searchsorted(each.rows, readings.keys[rows]))
                    found[k, rows] = true - readings.values[rows, k, None]
        elif len(rows := np.flatnonzero(readings.uncertain)):
            normals = [
                self.rng("true values", key).standard_normal(found.shape[::2]) for key in readings.keys[rows].tolist()
            ]
            found[:, rows] = self.given(readings.take(rows)).at(list(np.stack(normals, axis=1)))
        found[[name in readings.held for name in readings.names]] = 0.0
        return found

    def true_values(self, name: str, readings: Readings) -> Iterator[Floats]:
        """Rows x draws of an uncertain predictor, a few rows at a time."""
        k, step = readings.names.index(name), max(1, BATCH // self.size)
        for start in range(0, len(readings.keys), step):
            some = readings.take(slice(start, start + step))
            yield some.values[:, k, None] + self.deviations(some)[k]

    def tensor(self, column: str) -> Floats:
        """Elements x draws of a tensor column."""
        return self.values[tensor_key(column)].reshape(self.size, -1).T

    def typical_column(self, name: str) -> pd.Series:
        """A column of the fitted rows, to draw them by; if it differs from draw to draw, each row's posterior mean."""
        column = self.spec.design.table[name]
        if name in self.spec.design.schema.plan.uncertain:
            means = [draws.mean(axis=1) for draws in self.true_values(name, self.spec.readings)]
            return pd.Series(np.concatenate(means), column.index, name=name)
        if name not in self.spec.tensors:
            return column
        return pd.Series(self.tensor(name).mean(axis=1)[elements(column)], column.index, name=name)

    def at(self, rows: Matrices, data: Mapping[str, Floats]) -> At:
        """The family's argument on these rows, whose columns from `Family.observe` are `data`."""
        etas = {part.name: self.eta(part, part.predictor(rows)) for part in self.spec.parts}
        return self.spec.at(etas, {name: column[:, None] for name, column in data.items()})

    def observe(self, rows: Matrices | None) -> Mapping[str, Floats]:
        """The family's data columns on these rows, or on the fitted rows."""
        return self.spec.data if rows is None else self.spec.family.observe(rows.response)

    def map[T](
        self,
        function: Callable[[Batch], T],
        rows: Matrices | None = None,
        purpose: object = "",
        data: Mapping[str, Floats] | None = None,
    ) -> Iterator[T]:
        """The function of each batch of these rows, or of the fitted rows, in order and on all cores."""
        data = self.observe(rows) if data is None else data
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


def sharing(posteriors: Sequence[Posterior], draws: int) -> list[Posterior]:
    """Posteriors that are mixed in equal parts, thinned to about this many draws in all."""
    return [posterior.thinned(-(-draws // len(posteriors))) for posterior in posteriors]
