"""Priors over several parameters at once."""

import math
from dataclasses import dataclass
from numbers import Real as Number

from pmglm.errors import PmglmError


@dataclass(frozen=True)
class Horseshoe:
    """Piironen and Vehtari's regularised horseshoe: most coefficients are near 0, and a few are not.

    Use it as the prior of a term, a label or `"coefficients"`; intercepts keep their defaults. It acts
    on each coefficient times the sd of its column, so units do not matter:

        b ~ Normal(0, (1 / (tau * lambda)^2 + 1 / c^2)^(-1/2))
        lambda ~ HalfCauchy(1),  tau ~ HalfCauchy(tau0),  c^2 ~ InverseGamma(df / 2, df * scale^2 / 2)

    Coefficients of one formula with equal horseshoes share `tau` and `c`.

    Parameters
    ----------
    expected
        A guess at how many of the D coefficients matter, which sets
        `tau0 = expected / (D - expected) / sqrt(rows)`. By default a tenth of them, and at least 1.
    slab_scale, slab_df
        The Student-t that the coefficients which matter follow. Like `tau0`, the scale is in the link's units.
    """

    expected: float | None = None
    slab_scale: float = 2.5
    slab_df: float = 4.0

    def __post_init__(self) -> None:
        _as_positive_floats(self)


@dataclass(frozen=True)
class LKJ:
    """The prior on the correlations of a group term, keyed as `"cor(g)"`.

    The density is proportional to det(R)^(eta - 1): uniform at `eta=1`, and nearer to 0 as `eta` grows.
    """

    eta: float = 2.0

    def __post_init__(self) -> None:
        _as_positive_floats(self)


def _as_positive_floats(prior: Horseshoe | LKJ) -> None:
    for name, value in vars(prior).items():
        if (name, value) == ("expected", None):
            continue
        if not (isinstance(value, Number) and 0 < float(value) < math.inf):
            raise PmglmError(f"{name} in {type(prior).__name__} must be a positive number, not {value!r}.")
        object.__setattr__(prior, name, float(value))
