"""The rows on which expressions are evaluated, with the memory of what the fitted rows taught."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, name_rows
from pmglm.formula.distribution import Distribution
from pmglm.formula.drawn import is_drawn
from pmglm.formula.factors import Known
from pmglm.formula.relations import Relation
from pmglm.formula.syntax import Node
from pmglm.formula.table import Values


@dataclass(eq=False)
class Scope:
    columns: Mapping[str, Values]
    index: pd.Index
    learnt: dict[str, Any]  # plain JSON data, by what was learnt of which expression
    fitting: bool
    weights: Floats | None = None  # frequencies, for learning
    response_functions: tuple[str, ...] = ()  # for messages: those that belong on the left of ~
    term_functions: tuple[str, ...] = ()  # and those that are terms of their own
    relations: Mapping[str, Relation] = field(default_factory=dict)  # by the keys of `matrices=`
    references: dict[str, str] = field(default_factory=dict)
    copies: Floats | None = None  # if these rows stand for a partitioned table, how many rows each stands for
    whole: Mapping[str, Distribution] = field(default_factory=dict)  # and that table's own distributions
    distributions: dict[str, Distribution] = field(default_factory=dict)  # those that were asked for, on these rows

    def distribution(self, key: str, own: Distribution) -> Distribution:
        """What to learn from, given an expression's values on these rows."""
        self.distributions[key] = own
        return self.whole.get(key, own)

    def learn(self, key: str, compute: Callable[[], Any]) -> Any:
        """What `compute` gave on the fitted rows. New rows never compute, so no row depends on another."""
        if self.fitting and key not in self.learnt:
            value = compute()
            self.learnt[key] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        return self.learnt[key]

    def learn_levels(self, key: str, compute: Callable[[], Any]) -> Known:
        """As `learn`, for the names of levels."""
        self.learnt[key] = levels = Known.of(self.learn(key, compute))
        return levels

    def varies(self, node: Node) -> bool:
        """Whether an expression reads a tensor column, and so differs from draw to draw."""
        return any(part.kind == "name" and is_drawn(self.columns.get(part.value)) for part in node.walk())

    def refuse(self, bad: Bools, problem: str, way_out: str) -> None:
        """Raise if any row is bad, naming the rows."""
        if bad.any():
            raise PmglmError(f"{problem} in {name_rows(self.index[bad])}. {way_out}")
