"""Priors over several parameters at once."""

import math
from dataclasses import dataclass, fields
from numbers import Real as Number
from typing import ClassVar

from pmglm.errors import PmglmError


@dataclass(frozen=True)
class JointPrior:
    """Its fields are positive numbers, or None where that is their default."""

    suits: ClassVar[str]  # completes "is a prior for ..."

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if not (isinstance(value, Number) and 0 < float(value) < math.inf):
                raise PmglmError(f"{field.name} in {type(self).__name__} must be a positive number, not {value!r}.")
            object.__setattr__(self, field.name, float(value))


@dataclass(frozen=True)
class LKJ(JointPrior):
    """The prior on the correlations of a group term, keyed as `"cor(g)"`.

    The density is proportional to det(R)^(eta - 1): uniform at `eta=1`, and nearer to 0 as `eta` grows.
    """

    eta: float = 2.0

    suits = "the correlations of a group term, as 'cor(g)'"
