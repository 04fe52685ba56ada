"""Residuals of each kind, as a series and as a plot."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design import responses
from pmglm.errors import PmglmError, did_you_mean
from pmglm.formula.drawn import require_known
from pmglm.plots import residuals as residual_plots
from pmglm.posterior.checks import residuals
from pmglm.posterior.checks.observations import Observations, few_draws
from pmglm.posterior.draws import Posterior
from pmglm.posterior.labels import fitted_column, row_values
from pmglm.posterior.partitioned.lazy import by_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_RESIDUALS = ("quantile", "pearson", "deviance")


def residual_series(posterior: Posterior, kind: str, draws: int | None) -> pd.Series:
    """One residual for each fitted row, on the data's own index."""
    if kind == "quantile":
        posterior = few_draws(posterior, draws, posterior.spec.totals.rows, least=100)
    return by_row(partial(_series, kind), posterior, None, independent=True)


def _series(kind: str, posterior: Posterior, _: None) -> pd.Series:
    index = posterior.spec.rows.index
    return pd.Series(_residuals(posterior, kind, posterior.size, np.arange(len(index))), index, name=f"{kind}_residual")


def plot_residuals(
    posterior: Posterior, kind: str, by: Any, draws: int | None, ax: "Sequence[Axes] | None"
) -> list["Axes"]:
    """The residuals of single observations, against normal quantiles and a column or the fitted values."""
    spec = posterior.spec
    if by is None:
        what = "category code" if spec.family.categories else "mean"
        label = responses.per_unit(f"Fitted {what} of {spec.rows.response.name}", spec.data)
        x = pd.Series(residuals.fitted(posterior), name=label)
        if np.isinf(x).all():  # the tail is too heavy for a mean
            x = pd.Series(
                residuals.typical(posterior).stack(lambda batch: batch.at["mu"].value)[:, 0], name="Fitted mu"
            )
    else:
        x = require_known(fitted_column(spec, by, "by")) if isinstance(by, str) else row_values(spec, by, "by")
    positions = Observations.of(posterior, draws).positions
    values = _residuals(posterior, kind, draws, positions)
    return residual_plots.plot(values, x.iloc[positions], kind, posterior.rng("points"), ax)


def _residuals(posterior: Posterior, kind: str, draws: int | None, positions: Ints) -> Floats:
    if kind not in _RESIDUALS:
        raise PmglmError(
            f"kind must be one of {', '.join(_RESIDUALS)}, not {kind!r}." + did_you_mean(str(kind), _RESIDUALS)
        )
    if kind != "quantile":
        return (residuals.pearson if kind == "pearson" else residuals.deviance)(posterior)[positions]
    ranges = residuals.pit_ranges(few_draws(posterior, draws, len(posterior.spec.rows), least=100))
    lower, upper = ranges[:, positions]
    return residuals.normal_scores(residuals.uniform_within(lower, upper, posterior.rng("residuals")))
