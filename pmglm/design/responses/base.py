"""What every kind of per-row response data declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pmglm.arrays import Bools, Floats, Real
from pmglm.design.layouts import Response
from pmglm.formula.expressions import numbers
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node
from pmglm.formula.table import Values

type Columns = dict[str, Floats]
type Data = Mapping[str, Real]
"""A family's data columns, "y" among them where the rows have a response."""


@dataclass(frozen=True)
class RowData:
    """Something that each row says of its response besides the value, such as its trials or its censoring.

    An instance holds the expressions of one formula, and reads them on any rows. The static methods say what the
    columns mean afterwards. Every default is that of a plain response, so a kind writes only where it differs.
    """

    columns: ClassVar[tuple[str, ...]]  # what it hands the family; data that hold them all are of this kind
    functions: ClassVar[tuple[str, ...]] = ()  # what it is written with, on the left of ~
    encloses: ClassVar[tuple[type["RowData"], ...]] = ()  # the kinds that may stand in the place of its value
    hides_value: ClassVar[bool] = False  # its columns say how y was seen, so rows without a response lack them
    sets_noise: ClassVar[bool] = False  # its columns are part of the model, and rows without them are unit rows
    assumption: ClassVar[str] = ""  # the warning, if any, when a new response is given for such rows
    stays: ClassVar[bool] = False  # its columns stay as they are on the rows that effects and curves are for
    unit: ClassVar[str] = ""  # what a row holds several of, if it does
    unit_row: ClassVar[Mapping[str, float]] = {}  # its columns on the rows that effects and curves are for

    # ---- the formula

    @classmethod
    def parse(cls, call: Node) -> tuple[Node, tuple["RowData", ...]]:
        """For a call of one of `functions`: the value's expression, and the data that the call declares."""
        raise NotImplementedError

    def known(self) -> tuple[Node, ...]:
        """The expressions that are known before the response is, and that a prediction reads."""
        return ()

    def observed(self) -> tuple[Node, ...]:
        """The expressions that come with the response. Rows that lack one have no response."""
        return ()

    def optional(self) -> tuple[Node, ...]:
        """The expressions that may be missing, but for the rows of `needs_optional`."""
        return ()

    def needs_optional(self, table: Mapping[str, Values]) -> Bools | bool:
        return False

    def keywords(self) -> tuple[Node, ...]:
        """The expressions whose text is the kind's own vocabulary, and not levels that may be misspelt."""
        return ()

    # ---- reading rows

    def read_known(self, scope: Scope) -> Columns:
        """The checked columns that come from `known`."""
        return {}

    def read_observed(self, scope: Scope) -> Columns:
        """The checked columns that come from `observed`, if they are read apart from the value."""
        return {}

    def read_value(self, value: Node, scope: Scope) -> tuple[Floats, Columns] | None:
        """The checked values and the columns that come with them; None to read them as a plain response's."""
        return None

    def check(self, response: Response, scope: Scope) -> None:
        """Refuse rows whose value does not go with their columns."""

    # ---- with a family

    @staticmethod
    def not_taken(response: str, family: str) -> str:
        """The refusal of a family that does not take this kind."""
        return f"The {family} family does not take the response {response!r} in this form."

    @staticmethod
    def lacking(family: str) -> str:
        """The refusal of rows without this kind, by a family that takes it."""
        return f"The {family} family needs more of each row than these rows give."

    # ---- what the columns mean

    @staticmethod
    def units(data: Data) -> Real:
        """How many units each row holds. It weighs that much in default priors and in averages."""
        return 1.0

    @staticmethod
    def floor(data: Data) -> Real:
        """The least value that each row could have had."""
        return -np.inf

    @staticmethod
    def ceiling(data: Data) -> Real:
        """The greatest value that each row could have had."""
        return np.inf

    @staticmethod
    def exact(data: Data) -> Bools | bool:
        """The rows on which y is the value itself."""
        return True

    @staticmethod
    def seen_exactly(y: Real) -> Data:
        """Its columns on rows where y is the value itself."""
        return {}

    @staticmethod
    def position(data: Data) -> Real:
        """Where each row's value lies, to tell on which side of a prediction: infinite if it has only one limit."""
        return data["y"]

    @staticmethod
    def event_columns(data: Data) -> Data:
        """The columns that, with y, say which event a row's likelihood is of. `compare` needs them to agree.

        Those that only shape y's distribution, as trials do, are part of the model and are left out.
        """
        return {}

    @staticmethod
    def tallies(data: Data, weights: Floats) -> dict[str, float]:
        """The counts of rows that the printed model shows, by their headings."""
        return {}


def counts(node: Node, what: str, scope: Scope, way_out: str = "") -> Floats:
    """Whole numbers from 0 up. Rounding error, as in a proportion times its trials, is forgiven."""
    values = numbers(node, scope)
    whole = np.rint(values) + 0.0
    scope.refuse(
        (whole < 0) | (np.abs(values - whole) > 1e-9),
        f"{node.text} is negative or not a whole number",
        f"The {what} must be counts: 0, 1, 2 and so on. {way_out}".strip(),
    )
    return whole
