"""Estimates with known standard errors, as in a meta-analysis: `se(y, s)` and `se(y, s, sigma=True)`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pmglm.design.responses.base import Columns, RowData
from pmglm.errors import PmglmError
from pmglm.formula.expressions import numbers
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind


@dataclass(frozen=True)
class StandardErrors(RowData):
    """A row that has none is a true effect, seen without error."""

    errors: Node
    sigma: bool = False  # whether the rows have a further, unknown spread

    columns = ("se",)
    functions = ("se",)
    sets_noise = True
    unit_row: ClassVar[Mapping[str, float]] = {"se": 0.0}

    @classmethod
    def parse(cls, call: Node) -> tuple[Node, tuple[RowData, ...]]:
        value, errors, sigma = bind(call, "y", "s", "sigma", required=2)
        if sigma is not None and not (sigma.kind == "literal" and isinstance(sigma.value, bool)):
            raise PmglmError(
                f"In {call.text}, sigma must be True or False. To fix its value, pass priors={{'sigma': 1.0}} too."
            )
        return value, (cls(errors, sigma is not None and sigma.value),)

    def known(self) -> tuple[Node, ...]:
        return (self.errors,)

    def read_known(self, scope: Scope) -> Columns:
        values = numbers(self.errors, scope)
        scope.refuse(
            values <= 0,
            f"The standard error {self.errors.text} is not above 0",
            "Correct those rows, or leave them out. For a variance v, write se(y, sqrt(v)).",
        )
        return {"se": values}

    @staticmethod
    def not_taken(response: str, family: str) -> str:
        return (
            f"The response {response!r} has standard errors, which the {family} family does not take. Use "
            "family='gaussian' or 'student_t', on a scale where the estimates are near normal, such as log odds ratios."
        )
