"""Residuals of each kind, as a series and as a plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design import responses
from pmglm.errors import PmglmError, did_you_mean
from pmglm.plots import residuals as residual_plots
from pmglm.plots.style import plain
from pmglm.posterior.checks import residuals
from pmglm.posterior.checks.observations import Observations, few_draws
from pmglm.posterior.draws import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_RESIDUALS = ("quantile", "pearson", "deviance")


def residual_series(posterior: Posterior, kind: str, draws: int | None) -> pd.Series:
    """One residual for each fitted row, on the data's own index."""
    index = posterior.spec.rows.index
    return pd.Series(_residuals(posterior, kind, draws, np.arange(len(index))), index, name=f"{kind}_residual")


def plot_residuals(posterior: Posterior, kind: str, draws: int | None, ax: "Sequence[Axes] | None") -> list["Axes"]:
    """The residuals of single observations, against normal quantiles and the fitted values."""
    positions = Observations.of(posterior, draws).positions
    what = "category code" if posterior.spec.family.categories else "mean"
    label = f"Fitted {what} of {plain(posterior.spec.rows.response.name)}"
    return residual_plots.plot(
        _residuals(posterior, kind, draws, positions),
        residuals.fitted(posterior)[positions],
        kind,
        responses.per_unit(label, posterior.spec.data),
        posterior.rng("points"),
        ax,
    )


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
