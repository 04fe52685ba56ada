"""A grid's averages over every row, wherever the rows are. If they are many, a `Correction` spares most of the work."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from pmglm.arrays import Floats
from pmglm.design.partitioned.passes import is_partitioned
from pmglm.errors import first_of_each, held_warnings, warn
from pmglm.numerics import thinning
from pmglm.posterior.correction import Correction
from pmglm.posterior.draws import Posterior
from pmglm.posterior.estimates import grouping_factors
from pmglm.posterior.partitioned.cohorts import Averaged, in_one_pass
from pmglm.posterior.predictions.averages import Cohort
from pmglm.posterior.predictions.grid import Grid
from pmglm.posterior.scenario import Groups
from pmglm.spec import Spec
from pmglm.terms import Variable

_SIZES = (1, 8)  # of each sample in turn, in `thinning.SIZE`
_TALL = 5  # times a sample, from which a table in memory is worth sampling

type Reported = Callable[[pd.DataFrame, Floats], tuple[Floats, pd.MultiIndex]]
"""From the cells' names and the result of `Grid.averages`: the quantities x draws to report, and their index."""


def over_all_rows(grid: Grid, posterior: Posterior, data: Any, reported: Reported) -> tuple[Floats, pd.MultiIndex]:
    """For `data`, or else the fitted rows. Where no sample serves, every row is worked out under every draw."""
    with held_warnings() as held:
        names, averages = _averages(grid, posterior, data, reported)
    for message in first_of_each(held):
        warn(message)
    return reported(names, averages)


def _averages(grid: Grid, posterior: Posterior, data: Any, reported: Reported) -> tuple[pd.DataFrame, Floats]:
    spec = posterior.spec
    correction = Correction(posterior, _read(spec, grid.groups))
    simulated = spec.uncertain or spec.tensors or (grid.groups == "new" and grouping_factors(spec))
    sizes = [times * thinning.SIZE for times in _SIZES if correction.pays and not simulated]
    if is_partitioned(data) or (data is None and spec.design.whole):
        read, cohort = partial(in_one_pass, grid, data), None
    else:
        cohort = grid.cohort(posterior, data)
        read, least = partial(_in_memory, grid, cohort), thinning.FROM_A_CELL * len(cohort.names)
        sizes = [size for size in sizes if _TALL * max(size, least) <= len(cohort.frame)]
    for size in sizes:
        some = read(correction.few, size)
        if (found := _corrected(correction, grid, some, reported)) is not None:
            return some.names, found
    if cohort:
        return cohort.names, grid.averages(cohort)
    every = read(posterior, 0)
    return every.names, every.values


def _corrected(correction: Correction, grid: Grid, some: Averaged, reported: Reported) -> Floats | None:
    return correction.applied(
        some.values, lambda draws: grid.averages(some.sample(grid, draws)), lambda x: reported(some.names, x)[0]
    )


def _in_memory(grid: Grid, cohort: Cohort, posterior: Posterior, size: int) -> Averaged:
    return Averaged.of(grid, replace(cohort, posterior=posterior), size)


def _read(spec: Spec, groups: Groups) -> list[Variable]:
    """The variables that an average may depend on."""
    blocks = (block for _, block, levels, _ in spec.looked_up() if levels.population and groups != "own")
    unread = {variable.name for block in blocks for variable in block.variables}
    return [variable for variable in spec.variables if variable.name not in unread]
