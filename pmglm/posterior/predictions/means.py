"""Standardised means: E[y] averaged over rows, within cells and with some columns set to chosen values."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, listing
from pmglm.families.base import CATEGORY
from pmglm.posterior.draws import Posterior
from pmglm.posterior.estimates import Estimates, groups_note
from pmglm.posterior.predictions.averages import Cohort, checked_at
from pmglm.posterior.scenario import Groups, Slab, require_choice, warn_of_constraints
from pmglm.spec import Spec


@dataclass(frozen=True, eq=False)
class Target:
    """What is averaged: E[y] or each category's probability, or else one of the family's parameters."""

    spec: Spec
    parameter: str | None

    def __post_init__(self) -> None:
        if self.parameter is not None:
            require_choice("parameter", self.parameter, [p.name for p in self.spec.family.parameters if not p.cutpoint])

    def __call__(self, slab: Slab) -> list[Floats]:
        if self.parameter is None:
            return slab.means()
        return [np.broadcast_to(slab.value(self.parameter), slab.at.shape)]

    @property
    def words(self) -> str:
        return self.parameter or "E[y]"

    @property
    def categories(self) -> tuple[str, ...]:
        return () if self.parameter else self.spec.family.categories


@dataclass(frozen=True, eq=False)
class Grid:
    """The rows of a table of averages: each combination of `at`, then each cell of `by`, then each category."""

    cohort: Cohort
    at: Mapping[str, list[Any]]
    target: Target
    note: str

    @classmethod
    def of(
        cls, posterior: Posterior, target: Target, by: Sequence[Any], at: Mapping[str, list[Any]], data: Any,
        weights: Any, groups: Groups, given: Mapping[str, Any],
    ) -> "Grid":  # fmt: skip
        """`given` holds a value for each further column that will be set."""
        if both := [name for name in by if isinstance(name, str) and name in at]:
            raise PmglmError(f"{listing(both)} cannot be in both by= and at=. Keep one of them.")
        given = {name: values[0] for name, values in at.items()} | dict(given)
        other_rows = data is not None or any(posterior.spec.design.schema.columns[name].group for name in given)
        cohort = Cohort.of(posterior, data, by, groups, given, weights)
        notes = "" if target.parameter else posterior.spec.family.note, groups_note(posterior.spec, groups, other_rows)
        return cls(cohort, at, target, " ".join(filter(None, notes)))

    def samples(self) -> Iterator[Cohort]:
        """The cohort under each combination of `at`."""
        for held in itertools.product(*self.at.values()):
            yield self.cohort.setting(dict(zip(self.at, held, strict=True)))

    def stacked(self, count: int, compute: Callable[[Cohort], Iterator[tuple[Floats, Bools]]]) -> Floats:
        """`count` x the grid's rows x draws. `compute` gives that many results of `Cohort.average` for a sample."""
        posterior, rows = self.cohort.posterior, len(self.cohort.names) * (len(self.target.categories) or 1)
        settings = int(np.prod([len(values) for values in self.at.values()]))
        found = posterior.room_for(count * settings * rows, "or fewer values to report")
        found, beyond = found.reshape(count, settings, rows, -1), np.zeros(len(self.cohort.frame), bool)
        for j, sample in enumerate(self.samples()):
            for k, (draws, crossed) in enumerate(compute(sample)):
                found[k, j] = draws.reshape(rows, -1)
                beyond |= crossed
        outcome = "The average extends the model's formula to them, and is no longer one of valid predictions."
        warn_of_constraints(posterior.spec.family, self.cohort.frame.index[beyond], outcome)
        return found.reshape(count, settings * rows, -1)

    def index(self, *first: tuple[str, Sequence[Any]]) -> pd.MultiIndex:
        """Led by any further levels. It is sorted by its codes, so that `.loc` takes the first levels alone."""
        last = [(CATEGORY, self.target.categories)] if self.target.categories else []
        before, after = ([pd.DataFrame({n: list(v)}) for n, v in part] for part in ([*first, *self.at.items()], last))
        frames = [*before, self.cohort.names, *after]
        places = np.indices([len(frame) for frame in frames]).reshape(len(frames), -1)
        levels, codes, names = [], [], []
        for frame, place in zip(frames, places, strict=True):
            for name, column in frame.items():
                own, values = column.factorize(sort=frame is self.cohort.names)
                levels.append(pd.Index(values.tolist(), tupleize_cols=False))
                codes.append(own[place])
                names.append(name)
        return pd.MultiIndex(levels, codes, names=names) if names else pd.MultiIndex.from_arrays([["all"]])


def simplified(index: pd.MultiIndex) -> pd.Index:
    return index if index.nlevels > 1 else index.get_level_values(0)


def as_columns(by: Any) -> list[Any]:
    """`by=` as a list of names, or of columns themselves."""
    if by is None:
        return []
    if isinstance(by, pd.Series) or not pd.api.types.is_list_like(by):
        return [by]
    return list({each if isinstance(each, str) else id(each): each for each in list(by)}.values())


def means(
    posterior: Posterior, by: Any, at: Any, data: Any, weights: Any, parameter: str | None, groups: Groups
) -> Estimates:
    """What `Fit.means` reports."""
    target = Target(posterior.spec, parameter)
    grid = Grid.of(posterior, target, as_columns(by), checked_at(posterior.spec, at), data, weights, groups, {})
    (values,) = grid.stacked(1, lambda sample: iter([sample.average(target)]))
    return Estimates(posterior, parameter or "mean", values, simplified(grid.index()), grid.note)
