"""The longer work of `Fit.means`, `Fit.effects`, `Fit.estimate` and `Fit.icc`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmglm.errors import PmglmError, listing
from pmglm.posterior import statements
from pmglm.posterior.draws import Posterior
from pmglm.posterior.estimates import Estimates, grouping_factors
from pmglm.posterior.predictions.averages import checked_at
from pmglm.posterior.predictions.intraclass import intraclass
from pmglm.summaries import tails

type Answer = pd.DataFrame | xr.DataArray


def answer(compute: Callable[[], Estimates], prob: float, summary: bool, **columns: Callable[[Any], Any]) -> Answer:
    """The table, with further columns that are functions of the draws; or else the draws."""
    tails(prob)
    if not isinstance(summary, bool | np.bool_):
        raise PmglmError(f"summary must be True, or False for the draws, not {summary!r}.")
    found = compute()
    return found.table(prob, **{n: of(found.values) for n, of in columns.items()}) if summary else found.draws()


def expressions(posterior: Posterior, given: Any) -> Estimates:
    """One expression of labels, several, or a dict of them by name."""
    texts = list(
        given.values() if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else [given]
    )
    if not texts:
        raise PmglmError('Give at least one expression, such as "exp(a + b)".')
    values, labels = zip(*(statements.evaluated(text, posterior.by_label) for text in texts), strict=True)
    index = pd.Index(list(given) if isinstance(given, Mapping) else texts, name="expression", tupleize_cols=False)
    note, factors = "", listing(grouping_factors(posterior.spec), 4)
    if factors:
        effects = (v.labels for _, block, _, _ in posterior.spec.looked_up() for v in block.variables)
        if all(map(set[str]().union(*labels).isdisjoint, effects)):
            note = (
                f"This is for the population of groups ({factors}). Its coefficients are those of the typical group, "
                "whose effects are 0; for an average over groups, use means() or effects()."
            )
        else:
            note = "An expression that holds a level's own effect is for that fitted group, not for the population."
    return Estimates(posterior, "value", np.array(values), index, note)


def icc(posterior: Posterior, scale: str | None, at: Any) -> Estimates:
    """`at` holds columns at one value each."""
    held = checked_at(posterior.spec, at)
    if several := [name for name, values in held.items() if len(values) > 1]:
        raise PmglmError(f"icc takes one value for each key of at=, but {listing(several)} has more. Call it for each.")
    return intraclass(posterior, scale, {name: values[0] for name, values in held.items()})
