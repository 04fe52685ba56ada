"""How a column says something of a predictor's true value: exactly, with a known error, or on some rows not at all."""

from dataclasses import dataclass, field

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.formula.algebra import column_names
from pmglm.formula.drawn import is_drawn
from pmglm.formula.expressions import finite, unchecked
from pmglm.formula.factors import Factor, quoted
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node


@dataclass(frozen=True)
class Measurement:
    column: str
    error: Node | None  # the sd of its error
    text: str = field(compare=False)  # the term, as typed

    @property
    def error_columns(self) -> tuple[str, ...]:
        return column_names([self.error] if self.error else [])

    def values(self, scope: Scope) -> Floats:
        """The column, with the mean of its fitted values standing in where it is missing."""
        x = scope.columns[self.column]
        if scope.fitting and (not x.levels if isinstance(x, Factor) else x.dtype == float and np.isnan(x).all()):
            raise PmglmError(
                f"{self.column!r} is missing on every row, so {self.text} has nothing to go by. Remove it."
            )
        if isinstance(x, Factor) or x.dtype == bool:
            raise self._discrete("holds categories")
        if is_drawn(x):
            raise PmglmError(f"{self.column!r} is a tensor, so your own model says what it is. Write it as it is.")
        finite(np.where(np.isnan(x), 0.0, x), self.column, scope)
        return np.where(
            np.isnan(x), scope.learn(f"mean of measured {self.column}", lambda: self._mean(x.astype(float))), x
        )

    def errors(self, scope: Scope) -> Floats:
        """The sd of each value's error: 0 where it is exact, and infinite where it is missing.

        New rows may give true values, by an error of 0 or by leaving its column out.
        """
        missing = np.isnan(np.asarray(scope.columns[self.column]))
        if self.error is None or not set(self.error_columns) <= set(scope.columns):
            return np.where(missing, np.inf, 0.0)
        sd = unchecked(self.error, scope)
        scope.refuse(
            ~(missing | (np.isfinite(sd) & (sd > 0 if scope.fitting else sd >= 0))),
            f"The error {self.error.text} of {self.text} is missing or is not a positive number",
            f"It is the sd of the error in {self.column!r}: mend or drop those rows, and give a value that is all but "
            "exact a very small one.",
        )
        return np.where(missing, np.inf, sd)

    def _mean(self, x: Floats) -> float:
        seen = x[~np.isnan(x)]
        if (count := len(np.unique(seen))) < 3:
            raise self._discrete("has only one value" if count == 1 else "has only two values")
        return float(seen.mean())

    def _discrete(self, fault: str) -> PmglmError:
        name = quoted(self.column)
        return PmglmError(
            f"{self.text} takes the true {name} to be normal, but {self.column!r} {fault}. Write {name} as it is, and "
            "fit it to several imputed tables, make 'missing' a level of its own, or pass missing='drop'."
        )
