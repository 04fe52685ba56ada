"""Predictions, and draws of anything that a fit implies."""

from typing import Any

import pandas as pd
import xarray as xr

from pmglm.design.tables import Table
from pmglm.design.terms import column_names
from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.fit.latent import Latents
from pmglm.posterior.predictions import prediction
from pmglm.posterior.scenario import Groups, Scenario, as_frame

_QUANTITIES = ("eta", "mean", "response", "log_likelihood")


class Prediction(Latents):
    def predict(
        self, data: Any = None, prob: float = 0.95, draws: int | None = None, groups: Groups = "own"
    ) -> pd.DataFrame:
        """A row for each row: E[y] with its interval, and the interval for a new observation.

        `mean`, `lower` and `upper` describe E[y], through every part of the model. `y_lower` and `y_upper`
        are quantiles of the posterior predictive distribution. For an ordinal or categorical response,
        `mean`, `lower` and `upper` each have a column for every category's probability.

        A row's prediction never depends on the other rows. Where a link such as the identity takes a row
        outside the valid range under any draw, the row is NaN and a warning names it.

        Parameters
        ----------
        data
            New rows, which need the trials but not the response; by default the fitted rows.
        prob
            The probability of both intervals.
        draws
            Use only this many evenly spaced draws.
        groups
            `"own"` takes each row's group, with effects drawn from the population for a level that was not
            fitted. `"new"` treats every level as not fitted. `"typical"` sets the effects to 0, and
            `"average"` integrates over them; these two need no group column.
        """
        return prediction.predict(Scenario.of(self._posterior.thinned(draws), data, groups), prob)

    def draws(self, quantity: str, data: Any = None, draws: int | None = None, groups: Groups = "own") -> xr.DataArray:
        """Draws as chain x draw x `obs`, labelled by the data's own index; of a coefficient, as chain x draw.

        An array that would take more than half of the memory is refused.

        Parameters
        ----------
        quantity
            `"eta"`, the main linear predictor; `"mean"`, E[y] or each `category`'s probability; `"response"`,
            a new observation; `"log_likelihood"`, of one observation whatever its weight; a parameter of the
            family, such as `"pi"`; a latent variable, such as `"z"`; or any coefficient's label. A label in
            backticks always means the coefficient.
        data, draws, groups
            As in `predict`. With `draws`, there is one chain.
        """
        posterior, family = self._posterior.thinned(draws), self._spec.family
        parameters = [parameter.name for parameter in family.parameters if not parameter.cutpoint]
        latents = [latent.name for latent in family.latents]
        if not isinstance(quantity, str):
            raise PmglmError(f"quantity must be a name such as 'mean', not {quantity!r}.")
        if quantity in (*_QUANTITIES, *parameters, *latents):
            observed = quantity == "log_likelihood" or quantity in latents
            if observed and groups == "average":
                raise PmglmError(f"{quantity!r} belongs to a row in some one group. Use groups='own' or 'new'.")
            scenario = Scenario.of(posterior, data, groups, observed)
            if quantity == "log_likelihood" and "y" not in scenario.data:
                schema, name = self._spec.design.schema, scenario.rows.response.name
                columns = column_names(schema.plan.outcome.always_read())
                Table(as_frame(data)).require_filled(columns, "A log-likelihood needs the response on every row.")
                raise PmglmError(f"This needs the response, {name!r}, on every row of the data.")
            if quantity not in latents:
                return prediction.row_draws(scenario, quantity)
            posterior.room_for(len(scenario))
            rows = None if data is None and groups == "own" else scenario.regrouped()
            values = self._latent_draws(quantity, rows, posterior)
            if (known := self._some_observed(data, rows)) is not None:
                with_response = Scenario.of(posterior, as_frame(data)[known], groups, observed).regrouped()
                values[known] = self._latent_draws(quantity, with_response, posterior)
            return prediction.labelled(posterior, quantity, values, scenario.rows.index)
        for label in (quantity, quantity.strip("`")):
            if label in posterior.by_label:
                return prediction.labelled(posterior, label, posterior.by_label[label].copy())
        names = [*_QUANTITIES, *parameters, *latents, *posterior.by_label]
        raise PmglmError(
            f"There are no draws of {quantity!r}.{did_you_mean(quantity, names)} "
            f"The quantities are {listing(dict.fromkeys(names), 20)}."
        )
