"""Standardised means: E[y] averaged over rows, within cells and with some columns set to chosen values."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pmglm.arrays import Floats
from pmglm.posterior.draws import Posterior
from pmglm.posterior.estimates import Estimates
from pmglm.posterior.predictions.all_rows import over_all_rows
from pmglm.posterior.predictions.averages import Cohort, checked_at
from pmglm.posterior.predictions.extrapolation import warn_if_absurd
from pmglm.posterior.predictions.grid import Average, Grid, Target, as_columns, simplified
from pmglm.posterior.scenario import Groups


def _mean(sample: Cohort, target: Target) -> Iterator[Average]:
    yield sample.average(target)


def means(
    posterior: Posterior, by: Any, at: Any, data: Any, weights: Any, parameter: str | None, groups: Groups
) -> Estimates:
    """What `Fit.means` reports."""
    spec = posterior.spec
    grid = Grid(Target(spec, parameter), as_columns(by), checked_at(spec, at), weights, groups, {}, _mean, 1)

    def reported(cells: pd.DataFrame, averages: Floats) -> tuple[Floats, pd.MultiIndex]:
        return averages.reshape(-1, averages.shape[-1]), grid.index(cells)

    values, index = over_all_rows(grid, posterior, data, reported)
    if data is None and not parameter:
        warn_if_absurd(spec, grid.at, values)
    return Estimates(posterior, parameter or "mean", values, simplified(index), grid.note(data is None))
