"""The longer work of `Fit.means`, `Fit.effects`, `Fit.estimate` and `Fit.icc`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmglm.errors import PmglmError, listing
from pmglm.posterior import statements
from pmglm.posterior.draws import Posterior
from pmglm.posterior.estimates import Estimates, named, populations
from pmglm.posterior.predictions.averages import checked_at
from pmglm.posterior.predictions.intraclass import intraclass
from pmglm.spec import Spec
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
    note = _whose_coefficients(posterior.spec, set[str]().union(*labels))
    return Estimates(posterior, "value", np.array(values), index, note)


def _whose_coefficients(spec: Spec, labels: set[str]) -> str:
    if not (terms := populations(spec)):
        return ""
    if not all(labels.isdisjoint(v.labels) for _, block, _, _ in spec.looked_up() for v in block.variables):
        return "An expression that holds a level's own effect is for that fitted level, not for the population."
    if any(term.noun == "group" for term in terms):
        return (
            f"This is for the population of {named(spec)}. Its coefficients are those of the typical group, "
            "whose effects are 0; for an average over groups, use means() or effects()."
        )
    return (
        f"The coefficients apply where the effects of {listing(dict.fromkeys(term.text for term in terms), 4)} are 0. "
        f"For an average over the {named(spec)}, use means() or effects()."
    )


def icc(posterior: Posterior, scale: str | None, at: Any) -> Estimates:
    """`at` holds columns at one value each."""
    held = checked_at(posterior.spec, at)
    if several := [name for name, values in held.items() if len(values) > 1]:
        raise PmglmError(f"icc takes one value for each key of at=, but {listing(several)} has more. Call it for each.")
    return intraclass(posterior, scale, {name: values[0] for name, values in held.items()})
