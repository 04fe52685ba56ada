"""Rows that are averages of unequal numbers of observations: `precision=`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pmglm.design.responses.base import Columns, RowData
from pmglm.formula.expressions import numbers
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node

MEANINGS = (
    "precision= divides a row's variance, as R's weights do in lm() and in a Gaussian or gamma glm(); "
    "weights= counts identical rows."
)

_WAYS_OUT = {
    ("bernoulli", "binomial"): "For proportions of n trials, write prop(successes, n) with family='binomial'.",
    ("poisson", "poisson_1"): "For rates, model the count with offset(log(exposure)).",
    ("multinomial",): "Give the counts of each category, as in cbind(a, b, c).",
    ("beta",): "For a phi that grows with n, pass formulas={'phi': '~ 1 + offset(log(n))'}.",
    ("exponential",): "An average of exponential values is gamma: use family='gamma'.",
    ("weibull", "loglogistic"): "For averages use family='gamma'; for a spread that varies, give shape a formula.",
    ("hurdle_gamma", "hurdle_lognormal"): "Give the parameter for its spread a formula, as in '~ log(n)'.",
}


@dataclass(frozen=True)
class Precision(RowData):
    """It is declared by an argument of the model, and not in the formula."""

    column: Node

    columns = ("precision",)
    sets_noise = True
    unit_row: ClassVar[Mapping[str, float]] = {"precision": 1.0}
    assumption = "These rows have no precision, so a new response is that of a row of precision 1. Give the column."

    def known(self) -> tuple[Node, ...]:
        return (self.column,)

    def read_known(self, scope: Scope) -> Columns:
        values = numbers(self.column, scope)
        scope.refuse(
            values <= 0,
            f"The precision {self.column.text} is not above 0",
            "It divides the row's variance. A row of precision 0 says nothing: leave it out.",
        )
        return {"precision": values}

    @staticmethod
    def not_taken(response: str, family: str) -> str:
        family_alone = family.replace("negative_binomial", "poisson")
        ways = [way for endings, way in _WAYS_OUT.items() if family_alone.endswith(endings)]
        way_out = ways[0] if ways else "If a row stands for several identical rows, pass weights=."
        return f"The {family} family takes no precision=. {way_out} {MEANINGS}"
