"""What is known of a model's uncertain predictors on some rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats, Ints
from pmglm.formula.scope import Scope
from pmglm.terms.measurements import Measurement

if TYPE_CHECKING:
    from pmglm.design.layouts import Predictor


@dataclass(frozen=True, eq=False)
class Readings:
    """The matrices hold `values`. Under each draw, a true value is that plus a deviation.

    A fitted row's deviations were sampled. A new row's are drawn given its readings and its other predictors.
    """

    names: tuple[str, ...]  # each after those that its own formula reads
    values: Floats  # rows x names, with a stand-in for what is missing
    errors: Floats  # their sds: 0 for an exact value, and infinite for a missing one
    models: Mapping[str, "Predictor"]  # by name, the matrices of its formula; needed only if some row is uncertain
    keys: Ints  # a fitted row's position, or what seeds a new row's draws
    fitted: bool = False
    held: frozenset[str] = frozenset()  # the names whose true values have been set, and so have no deviation

    @classmethod
    def of(cls, measurements: Sequence[Measurement], models: Mapping[str, "Predictor"], scope: Scope) -> Self:
        """Of new rows. Each is keyed by its label, and by how often that has come before."""
        labels = pd.util.hash_pandas_object(scope.index.to_flat_index().astype(str), index=False).to_numpy() >> 2
        return cls(
            tuple(each.column for each in measurements),
            np.column_stack([each.values(scope) for each in measurements]),
            np.column_stack([each.errors(scope) for each in measurements]),
            models,
            labels.astype(np.int64) + pd.Series(labels).groupby(labels).cumcount().to_numpy(),
        )

    @property
    def uncertain(self) -> Bools:
        """The rows on which some true value is not known."""
        return np.any(self.errors > 0, axis=1)

    @property
    def identities(self) -> Ints:
        """Equal only on rows that have no deviations."""
        return np.where(self.uncertain, np.arange(len(self.keys)), -1)

    def as_fitted(self) -> Self:
        return replace(self, keys=np.arange(len(self.keys)), fitted=True)

    def holding(self, names: Iterable[str]) -> Self:
        return replace(self, held=self.held.union(names))

    def take(self, rows: slice | Ints) -> Self:
        models = {name: model.take(rows) for name, model in self.models.items()}
        return replace(self, values=self.values[rows], errors=self.errors[rows], models=models, keys=self.keys[rows])
