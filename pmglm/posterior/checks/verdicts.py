"""The table of posterior predictive checks, and what to try when one fails."""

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
from pmglm.summaries import Results, quantiles, tails

FALSE_ALARMS = 0.1
"""The most often that a right model may fail any check in a table. The rows and their tails share it."""

MOST_GROUPS = 1000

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


def checks(observations: Observations, statistic: Any, by: pd.Series | None, prob: float) -> pd.DataFrame:
    """A row per statistic or, given a categorical value for each fitted row, per level and statistic."""
    ends, functions = tails(prob), _functions(statistic)
    if observations.posterior.size < 20:
        raise PmglmError("A check needs at least 20 draws. Ask for more with draws=.")
    groups = {None: observations}
    if by is not None:
        codes = by.array.codes[observations.positions]
        if len(present := np.unique(codes)) > MOST_GROUPS:
            raise PmglmError(f"by has {len(present):,} levels, but at most {MOST_GROUPS:,} can be checked.")
        groups = {by.array.categories[code]: observations.where(codes == code) for code in present}
    found = [
        (level, item)
        for level, group in groups.items()
        for item in (own(group, functions) if functions else built_in(group, subgroup=by is not None))
    ]
    rows = [_row(item, observations.family, ends, FALSE_ALARMS / 2 / len(found)) for _, item in found]
    names = pd.Index([item.name for _, item in found], name="statistic")
    if by is not None:
        names = pd.MultiIndex.from_arrays([pd.Index([level for level, _ in found], name=by.name), names])
    return Results(rows, index=names)


def _functions(statistic: Any) -> dict[str, Callable[[Any], Any]]:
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


def _row(statistic: Statistic, family: Family, ends: tuple[float, float], level: float) -> dict[str, Any]:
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
        "verdict": "ok" if fault is None else f"{fault}: try {_step(fault, family)}",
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
