"""Posterior predictive checks: whether each fails, and what to try when one fails."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.families.base import Family
from pmglm.links import POSITIVE
from pmglm.posterior.checks.discrepancies import Statistic, built_in, own
from pmglm.posterior.checks.observations import Observations
from pmglm.spec import Spec
from pmglm.summaries import quantiles

_NAMED: dict[str, Any] = {
    "mean": np.mean,
    "median": np.median,
    "sd": np.std,
    "var": np.var,
    "min": np.min,
    "max": np.max,
}

# By fault, the next step where the family names none.
_OTHER_TAILS = "a family with another shape, or another scale for the response"
_MORE_TERMS = "a further predictor or a group term"
_STEPS = {
    "excess zeros": "a predictor that explains the zeros, in each part of the model",
    "too few zeros": "a hurdle family, or a predictor that explains the zeros",
    "over-dispersed": _MORE_TERMS,
    "under-dispersed": "a family with its own parameter for the spread, or a formula for that parameter",
    "heavy tails": "residuals() to find the outlying rows, or a family with heavier tails",
    "miscalibrated": "a smooth such as s(x), an interaction or another link",
    "under-predicted": _MORE_TERMS,
    "over-predicted": _MORE_TERMS,
    "higher than the model gives": "a further term or another family; plot_residuals() may show which",
    "lower than the model gives": "a further term or another family; plot_residuals() may show which",
}
_SAME_ADVICE = {"long right tail": "heavy tails", "long left tail": "heavy tails"}


def judged(
    observations: Observations,
    chosen: Mapping[str, Callable[[Any], Any]],
    by: pd.Series | None,
    ends: tuple[float, float],
    false_alarms: float,
) -> list[tuple[Any, Statistic, dict[str, Any]]]:
    """Each level of `by`, which has a category for each fitted row, with each statistic and its row's cells.

    The tails in which the rows can fail share the false alarms equally.
    """
    groups = {None: observations}
    if by is not None:
        codes = by.array.codes[observations.positions]
        groups = {by.array.categories[code]: observations.where(codes == code) for code in np.unique(codes)}
    found = [
        (level, item)
        for level, group in groups.items()
        for item in (own(group, chosen) if chosen else built_in(group, subgroup=by is not None))
    ]
    each = false_alarms / sum(1 + (item.low is not None) for _, item in found)
    return [(level, item, _row(item, observations.posterior.spec, ends, each)) for level, item in found]


def functions(statistic: Any) -> dict[str, Callable[[Any], Any]]:
    """By name, the functions that the argument `statistic` stands for."""
    if statistic is None:
        return {}
    if isinstance(statistic, Mapping):
        named = dict(statistic)
    else:
        named = {}
        for item in statistic if isinstance(statistic, list | tuple) else [statistic]:
            name = item if isinstance(item, str) else getattr(item, "__name__", "statistic")
            name = "statistic" if name == "<lambda>" else name
            named[f"{name} {len(named) + 1}" if name in named else name] = item
    for item in named.values():
        if not callable(item) and not (isinstance(item, str) and item in _NAMED):
            raise PmglmError(
                f"statistic must be a function of the response, one of {listing(_NAMED)}, or a list or "
                f"dict of these, not {item!r}.{did_you_mean(str(item), _NAMED)}"
            )
    return {name: item if callable(item) else _NAMED[item] for name, item in named.items()}


def _row(statistic: Statistic, spec: Spec, ends: tuple[float, float], level: float) -> dict[str, Any]:
    observed, replicated = statistic.values[:, ~np.isnan(statistic.values).any(axis=0)]
    if not len(observed):
        numbers = dict.fromkeys(["observed", "replicated", "lower", "upper", "p"], np.nan)
        return numbers | {"verdict": "undefined: the statistic is NaN"}
    lower, middle, upper = map(float, quantiles(replicated, (ends[0], 0.5, ends[1])))
    fault = None
    if _beyond(observed, replicated, level):
        fault = statistic.high
    elif _beyond(-observed, -replicated, level):
        fault = statistic.low
    return {
        "observed": np.median(observed),
        "replicated": middle,
        "lower": lower,
        "upper": upper,
        "p": np.mean(replicated > observed) + np.mean(replicated == observed) / 2,
        "verdict": "ok" if fault is None else f"{fault}: try {_given_formulas(_step(fault, spec.family), spec)}",
    }


@np.errstate(all="ignore")
def _beyond(observed: Floats, replicated: Floats, level: float) -> bool:
    """Whether replicates reach the observed value with a probability below the level.

    Where the draws are too few to show so small a probability, a normal approximation must agree.
    """
    if np.mean(replicated >= observed) >= level:
        return False
    gap = observed - replicated
    return level * len(gap) >= 1 or not special.ndtr(-gap.mean() / gap.std()) >= level


def _step(fault: str, family: Family) -> str:
    fault = _SAME_ADVICE.get(fault, fault)
    spreads = [parameter.name for parameter in family.parameters[1:] if parameter.domain == POSITIVE]
    if fault == "uneven spread" and spreads:
        return f"a formula for {spreads[0]}, or another family"
    if fault in ("right skew", "short left tail") and family.support.low == -np.inf:
        return "gamma or lognormal, if the response is positive"
    return family.advice.get(fault) or _STEPS.get(fault, _OTHER_TAILS)


def _given_formulas(step: str, spec: Spec) -> str:
    """The step, reworded so that it does not ask for a formula that the model already has."""
    written = {part.parameter.name for part in spec.parts if not part.constant}
    return re.sub(
        r"a formula for (\w+)", lambda m: f"more terms in the formula for {m[1]}" if m[1] in written else m[0], step
    )
