"""Draws of anything that a fit implies, by its name."""

from typing import Any

import pandas as pd
import xarray as xr

from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.fit.latent import Sampled, latent_draws, some_observed
from pmglm.formula.algebra import column_names
from pmglm.formula.table import Table
from pmglm.posterior.draws import Posterior
from pmglm.posterior.predictions import prediction
from pmglm.posterior.scenario import Groups, Scenario, as_frame
from pmglm.spec import Spec

_QUANTITIES = ("eta", "mean", "response", "log_likelihood")


def predictions(posterior: Posterior, data: Any, groups: Groups, prob: float) -> pd.DataFrame:
    """The table of `Fit.predict`, for rows in memory."""
    return prediction.predict(Scenario.of(posterior, data, groups), prob)


def of_rows(spec: Spec) -> list[str]:
    """The names of the quantities that have a value on each row."""
    return [*_QUANTITIES, *(p.name for p in spec.family.parameters if not p.cutpoint), *spec.latent_names]


def draws_of(
    posterior: Posterior, sampled: Sampled, quantity: str, data: Any, draws: int | None, groups: Groups
) -> xr.DataArray:
    """The array of `Fit.draws`."""
    posterior, latents = posterior.thinned(draws), posterior.spec.latent_names
    if not isinstance(quantity, str):
        raise PmglmError(f"quantity must be a name such as 'mean', not {quantity!r}.")
    if quantity in of_rows(posterior.spec):
        observed = quantity == "log_likelihood" or quantity in latents
        if observed and groups == "average":
            raise PmglmError(f"{quantity!r} belongs to a row in some one group. Use groups='own' or 'new'.")
        scenario = Scenario.of(posterior, data, groups, observed)
        if quantity == "log_likelihood" and "y" not in scenario.data:
            schema, name = posterior.spec.design.schema, scenario.rows.response.name
            columns = column_names(schema.plan.outcome.always_read())
            Table(as_frame(data)).require_filled(columns, "A log-likelihood needs the response on every row.")
            raise PmglmError(f"This needs the response, {name!r}, on every row of the data.")
        if quantity not in latents:
            return prediction.row_draws(scenario, quantity)
        posterior.room_for(len(scenario))
        rows = None if data is None and groups == "own" else scenario.regrouped()
        values = latent_draws(sampled, quantity, rows, posterior)
        if (known := some_observed(posterior.spec, data, rows)) is not None:
            with_response = Scenario.of(posterior, as_frame(data)[known], groups, observed).regrouped()
            values[known] = latent_draws(sampled, quantity, with_response, posterior)
        return prediction.labelled(posterior, quantity, values, scenario.rows.index)
    for label in (quantity, quantity.strip("`")):
        if label in posterior.by_label:
            return prediction.labelled(posterior, label, posterior.by_label[label].copy())
    names = [*of_rows(posterior.spec), *posterior.by_label]
    raise PmglmError(
        f"There are no draws of {quantity!r}.{did_you_mean(quantity, names)} "
        f"The quantities are {listing(dict.fromkeys(names), 20)}."
    )
