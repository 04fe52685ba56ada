"""What the residuals show of each kind of fault: the numbers behind its picture.

On a set of rows, sum(r) / sum(W) is how far they would move the linear predictor, and sum(W)^-1/2 is its error.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.posterior.checks.alternatives import Serial, Varying
from pmglm.posterior.checks.subjects import Column, Grouping

_LAGS = 12
_MOST_LINES = 6


@dataclass(frozen=True, eq=False)
class Residuals:
    """One part's efficient scores and their information."""

    of: str  # what they would move, as in "log(sigma)"
    scores: Floats
    information: Floats

    def shifts(self, cells: Ints, x: Floats | float = 1.0) -> Floats:
        """2 x cells: the coefficient of x that each cell's rows ask for, and its error. NaN where they say nothing."""
        information = np.bincount(cells, x * x * self.information)
        information[information <= 1e-12 * information.max()] = np.nan
        return np.stack([np.bincount(cells, x * self.scores) / information, information**-0.5])


@dataclass(frozen=True, eq=False)
class Profile:
    """Estimates that a right model would leave near 0."""

    xlabel: str
    ylabel: str
    lines: Mapping[str, Floats]  # by name: x, the estimate and its standard error
    ticks: tuple[str, ...] = ()  # the names of x = 0, 1, 2 and so on, if they are levels


def along(column: Column, residuals: Residuals, within: Column | None = None) -> Profile:
    """In bins of one column, with a line for each level or third of another."""
    subsets = {"": np.full(len(column.values), True)} if within is None else _subsets(within)
    lines = {}
    for name, rows in subsets.items():
        values = column.values[rows]
        cells = _bins(values, len(column.levels) or int(np.clip(len(values) ** 0.4, 4, 20)))
        own = Residuals(residuals.of, residuals.scores[rows], residuals.information[rows])
        lines[name] = np.vstack([np.bincount(cells, values) / np.bincount(cells), own.shifts(cells)])
    return Profile(column.name, f"Missing from {residuals.of}", lines, column.levels)


def by_group(grouping: Grouping, slope: str | None, alternative: Varying, residuals: Residuals) -> Profile:
    """Each group's missing intercept, or slope per sd, in order of size."""
    found = max(
        (residuals.shifts(grouping.codes, x) for x in alternative.vectors()),
        key=lambda pair: np.nansum((pair[0] / pair[1]) ** 2),
    )
    order = np.argsort(found[0])[: np.isfinite(found[0]).sum()]
    ylabel = f"Missing from {residuals.of}" + (f", per sd of {slope}" if slope else "")
    line = np.vstack([np.arange(len(order)), found[:, order]])
    return Profile(grouping.name, ylabel, {"": line}, tuple(grouping.levels[code] for code in order))


def by_lag(name: str, alternative: Serial, residuals: Residuals) -> Profile:
    """The residuals' autocorrelation."""
    scaled, points = np.nan_to_num(np.divide(*residuals.shifts(alternative.cells))), []
    for lag in range(1, _LAGS + 1):
        if len(first := alternative.neighbours(lag)):
            points.append([lag, np.mean(scaled[first] * scaled[first + lag]) / np.mean(scaled**2), len(first) ** -0.5])
    return Profile(f"Lag, in values of {name}", "Autocorrelation of the residuals", {"": np.transpose(points)})


def _bins(values: Floats | Ints, most: int) -> Ints:
    """A code for each distinct value or, if there are more than `most`, for bins of about equal numbers."""
    if len(np.unique(values)) > most:
        values = np.searchsorted(np.quantile(values, np.arange(1, most) / most), values)
    return np.unique(values, return_inverse=True)[1]


def _subsets(column: Column) -> dict[str, np.ndarray]:
    cells = column.values if column.levels else _bins(column.values, 3)
    found = {}
    for code in np.sort(np.argsort(-np.bincount(cells))[:_MOST_LINES]):
        own = column.values[cells == code]
        ends = " to ".join(f"{end:.4g}" for end in np.unique([own.min(), own.max()]))
        found[f"{column.name}: {column.levels[code] if column.levels else ends}"] = cells == code
    return found
