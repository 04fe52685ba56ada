"""Averages over every row under every draw, without working out each row under each draw where the rows are many.

A sample of n of the N rows gives an average s under every draw. It misses the true average a by sqrt(N / n) posterior
sds, but by nearly the same amount under each draw. So all rows are read under a few draws, and

    a - s  ~  c + b's + g'theta

is fitted to those by least squares, where theta holds the parameters. What is left is the sample's error in the small
part of the average that is not linear. It is measured, in the reported quantities, on draws that the fit did not use.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats
from pmglm.design.partitioned.passes import is_partitioned
from pmglm.errors import PmglmError, first_of_each, held_warnings, warn
from pmglm.numerics import thinning
from pmglm.posterior.draws import Posterior
from pmglm.posterior.partitioned.cohorts import FROM_A_CELL, Averaged, in_one_pass
from pmglm.posterior.predictions.averages import Cohort
from pmglm.posterior.predictions.grid import Grid
from pmglm.posterior.scenario import Groups

MOST_ERROR = 0.01
"""The root mean square, over draws, that the error in any reported quantity may reach, in its posterior sds."""

_SPARE, _TRIED = 16, 20  # draws: beyond one and a half for each parameter, and on which the error is measured
_SIZES = (1, 8)  # of each sample in turn, in `thinning.SIZE`
_TALL = 5  # times a sample, from which a table in memory is worth sampling

type Reported = Callable[[pd.DataFrame, Floats], tuple[Floats, pd.MultiIndex]]
"""From the cells' names and the result of `Grid.averages`: the quantities x draws to report, and their index."""


def over_all_rows(grid: Grid, posterior: Posterior, data: Any, reported: Reported) -> tuple[Floats, pd.MultiIndex]:
    """For `data`, or else the fitted rows. Where no sample serves, every row is worked out under every draw."""
    with held_warnings() as held:
        found = _over_all_rows(grid, posterior, data, reported)
    for message in first_of_each(held):
        warn(message)
    return found


def _over_all_rows(grid: Grid, posterior: Posterior, data: Any, reported: Reported) -> tuple[Floats, pd.MultiIndex]:
    sizes = [times * thinning.SIZE for times in _SIZES]
    if is_partitioned(data) or (data is None and posterior.spec.design.whole):
        read, cohort = partial(in_one_pass, grid, data), None
    else:
        cohort = grid.cohort(posterior, data)
        read, least = partial(_in_memory, grid, cohort), FROM_A_CELL * len(cohort.names)
        sizes = [size for size in sizes if _TALL * max(size, least) <= len(cohort.frame) and not cohort.readings]
    count = 3 * sum(len(draws) for draws in _parameters(posterior, grid.groups)) // 2 + _SPARE + _TRIED if sizes else 0
    for size in sizes if 2 * count < posterior.size else ():
        few = posterior.thinned(count)
        if found := _corrected(grid, posterior, few, read(few, size), reported):
            return found
    if cohort:
        return reported(cohort.names, grid.averages(cohort))
    every = read(posterior, 0)
    return reported(every.names, every.values)


def _in_memory(grid: Grid, cohort: Cohort, posterior: Posterior, size: int) -> Averaged:
    return Averaged.of(grid, replace(cohort, posterior=posterior), size)


def _parameters(posterior: Posterior, groups: Groups) -> list[Floats]:
    """The draws of each variable that an average may depend on."""
    spec = posterior.spec
    unread = {
        variable.name
        for _, block, levels, _ in spec.looked_up()
        for variable in block.variables
        if levels.population and groups != "own"
    }
    return [posterior.flat(variable) for variable in spec.variables if variable.name not in unread]


@np.errstate(all="ignore")
def _corrected(
    grid: Grid, posterior: Posterior, few: Posterior, read: Averaged, reported: Reported
) -> tuple[Floats, pd.MultiIndex] | None:
    """From all rows under a few draws. None if the error is too large."""
    exact = reported(read.names, read.values)[0]
    on_few, on_all = (grid.averages(read.sample(grid, each)).reshape(-1, each.size) for each in (few, posterior))
    if not all(np.isfinite(each).all() for each in (read.values, on_few, on_all)):
        return None
    theta = [np.vstack(_parameters(each, grid.groups)) for each in (few, posterior)]
    centre, spread = theta[1].mean(axis=1, keepdims=True), theta[1].std(axis=1, keepdims=True)
    x_few, x_all = (np.vstack([np.ones(t.shape[1]), ((t - centre) / spread)[np.ptp(theta[1], 1) > 0]]) for t in theta)
    tried = np.isin(np.arange(few.size), np.arange(_TRIED) * few.size // _TRIED)
    missed = read.values.reshape(on_few.shape) - on_few
    b, g = _least_squares(missed[:, ~tried], on_few[:, ~tried], x_few[:, ~tried])
    try:
        (again, _), (values, index) = (
            reported(read.names, ((1 + b) * s + g @ x).reshape(*read.values.shape[:-1], -1))
            for s, x in ((on_few, x_few), (on_all, x_all))
        )
    except PmglmError:  # a ratio of averages that the correction has taken below 0
        return None
    error = np.sqrt(np.mean((again - exact)[:, tried] ** 2, axis=1))
    rounding = 1e-12 * (abs(exact).max(axis=1) + abs(read.values).min(axis=-1).max())
    return (values, index) if (error <= MOST_ERROR * values.std(axis=1) + rounding).all() else None


def _least_squares(y: Floats, own: Floats, shared: Floats) -> tuple[Floats, Floats]:
    """b and g in y ~ b own + g @ shared, for each row of y and of `own`. b is 0 where `own` adds nothing."""
    inverse = np.linalg.pinv(shared, rcond=1e-8)
    rest = own - own @ inverse @ shared
    floor = 1e-8 * own.var(axis=1) + 1e-20 * own.mean(axis=1) ** 2
    b = np.nan_to_num(np.mean(rest * (y - y @ inverse @ shared), axis=1) / (np.mean(rest**2, axis=1) + floor))[:, None]
    return b, (y - b * own) @ inverse
