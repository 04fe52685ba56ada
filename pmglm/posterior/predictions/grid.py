"""What `means` and `effects` average over rows: within which cells, and with which columns set to chosen values."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, listing
from pmglm.families.base import CATEGORY
from pmglm.posterior.draws import Posterior
from pmglm.posterior.estimates import groups_note
from pmglm.posterior.predictions.averages import Cohort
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


type Average = tuple[Floats, Bools]
"""As from `Cohort.average`: cells x categories x draws, and the rows beyond a constraint."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The rows of a table of averages: each combination of `at`, then each cell of `by`, then each category."""

    target: Target
    by: Sequence[Any]
    at: Mapping[str, list[Any]]
    weights: Any
    groups: Groups
    given: Mapping[str, Any]  # a value for each further column that `compute` sets
    compute: Callable[[Cohort, Target], Iterator[Average]]  # the averages that one cohort gives
    count: int  # of those

    def __post_init__(self) -> None:
        if both := [name for name in self.by if isinstance(name, str) and name in self.at]:
            raise PmglmError(f"{listing(both)} cannot be in both by= and at=. Keep one of them.")

    @property
    def held(self) -> dict[str, Any]:
        """A value for each column that will be set."""
        return {name: values[0] for name, values in self.at.items()} | dict(self.given)

    def note(self, fitted: bool) -> str:
        """What to say below the table, for the fitted rows or for others."""
        spec = self.target.spec
        other_rows = not fitted or any(spec.design.schema.columns[name].group for name in self.held)
        notes = "" if self.target.parameter else spec.family.note, groups_note(spec, self.groups, other_rows)
        return " ".join(filter(None, notes))

    def cohort(self, posterior: Posterior, data: Any) -> Cohort:
        return Cohort.of(posterior, data, self.by, self.groups, self.held, self.weights)

    def averages(self, cohort: Cohort) -> Floats:
        """`count` x combinations of `at` x cells x categories x draws."""
        settings = list(itertools.product(*self.at.values()))
        shape = self.count, len(settings), len(cohort.names), len(self.target.categories) or 1
        found = cohort.posterior.room_for(math.prod(shape), "or fewer values to report").reshape(*shape, -1)
        beyond = np.zeros(len(cohort.frame), bool)
        for j, held in enumerate(settings):
            sample = cohort.setting(dict(zip(self.at, held, strict=True)))
            for k, (draws, crossed) in enumerate(self.compute(sample, self.target)):
                found[k, j] = draws
                beyond |= crossed
        outcome = "The average extends the model's formula to them, and is no longer one of valid predictions."
        warn_of_constraints(cohort.posterior.spec.family, cohort.frame.index[beyond], outcome)
        return found

    def index(self, cells: pd.DataFrame, *first: tuple[str, Sequence[Any]]) -> pd.MultiIndex:
        """Led by any further levels. It is sorted by its codes, so that `.loc` takes the first levels alone."""
        last = [(CATEGORY, self.target.categories)] if self.target.categories else []
        before, after = ([pd.DataFrame({n: list(v)}) for n, v in part] for part in ([*first, *self.at.items()], last))
        frames = [*before, cells, *after]
        places = np.indices([len(frame) for frame in frames]).reshape(len(frames), -1)
        levels, codes, names = [], [], []
        for frame, place in zip(frames, places, strict=True):
            for name, column in frame.items():
                own, values = column.factorize(sort=frame is cells)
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
    if isinstance(by, pd.Series) or hasattr(by, "npartitions") or not pd.api.types.is_list_like(by):
        return [by]
    return list({each if isinstance(each, str) else id(each): each for each in list(by)}.values())
