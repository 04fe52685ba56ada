"""The groups of an ArviZ tree that hold a value for every draw and observation.

ArviZ knows nothing of frequency weights, so a row of weight w appears as w observations.
"""

import numpy as np
import xarray as xr

from pmglm.arrays import Ints
from pmglm.design import Matrices, responses
from pmglm.errors import PmglmError, warn
from pmglm.families.support import Kind
from pmglm.posterior import trees
from pmglm.posterior.draws import Posterior
from pmglm.posterior.prior_draws import log_priors
from pmglm.posterior.scoring import held_out
from pmglm.spec import Spec
from pmglm.terms import ROW, safe

_MOST_CELLS = 2**28  # 2 GB of numbers: as far as repeating rows may swell an array


def repeated(posterior: Posterior) -> Ints | None:
    """The position of each observation's row, or None if every row is one observation."""
    weights = posterior.spec.weights
    if (weights == 1).all():
        return None
    if weights.sum() > max(_MOST_CELLS / posterior.size, len(weights)):
        raise PmglmError(
            f"ArviZ takes no weights, so it needs all {weights.sum():,.0f} observations under each of "
            f"{posterior.size:,} draws, which is too large. Ask for fewer with draws=, or use the fit's own "
            "loo(), check(), plot_ppc() and prior_sensitivity()."
        )
    return np.repeat(np.arange(len(weights)), weights.astype(np.int64))


def data(spec: Spec, positions: Ints | None) -> dict[str, xr.Dataset]:
    """`observed_data`, and `constant_data` with the predictors, each observation's row and the family's columns."""
    rows = np.arange(len(spec.rows)) if positions is None else positions
    columns = {"row": rows} | {name: column[rows] for name, column in spec.as_written.items() if name != "y"}
    if responses.hides_values(spec.data):  # where `az.plot_ppc_censored` looks: 1 for an exact value
        columns[spec.observed] = 1 * responses.exact(spec.as_written)[rows]
    constants = {name: column[rows] for name, column in _predictors(spec, {ROW, *columns}).items()}
    constants |= {name: xr.Variable(ROW, column) for name, column in columns.items()}
    numbers = {ROW: np.arange(len(rows))}
    return {
        "observed_data": trees.observed(spec).isel({ROW: rows}).assign_coords(numbers),
        "constant_data": xr.Dataset(constants, numbers),
    }


def _predictors(spec: Spec, taken: set[str]) -> dict[str, xr.Variable]:
    """The columns on the right of ~, factors as codes. `az.plot_lm` draws against the first, so numbers lead."""
    found: dict[str, xr.Variable] = {}
    for name, column in sorted(spec.design.schema.columns.items(), key=lambda pair: pair[1].kind != "number"):
        if (column.predictor or column.group) and not column.tensor:
            values, key = spec.design.table[name], safe(name)
            while key in {*taken, *found, "chain", "draw"}:
                key += "_"
            if values.dtype == "category":
                found[key] = xr.Variable(ROW, values.cat.codes.to_numpy(np.int64), {"categories": list(column.levels)})
            else:
                found[key] = xr.Variable(ROW, values.to_numpy(float))
    return found


def with_moments(group: xr.Dataset, posterior: Posterior, rows: Matrices | None) -> xr.Dataset:
    """The group with `mean`, E[y] on each observation, and `variance`, Var[y] averaged over them, as
    `az.bayesian_r2` takes them."""
    spec = posterior.spec
    if spec.family.support.kind is Kind.UNORDERED:
        raise PmglmError("Unordered categories have no mean. Use fit.draws('mean') for their probabilities.")
    mean = posterior.stack(lambda block: spec.family.mean(block.at), rows)
    sums = posterior.map(
        lambda block: np.broadcast_to(spec.family.variance(block.at), block.at.shape).sum(axis=0), rows
    )
    variance = sum(sums, np.zeros(posterior.size)).reshape(posterior.shape) / len(mean)
    return group.assign(mean=trees.by_row(posterior, "mean", mean)["mean"], variance=(("chain", "draw"), variance))


def replicates(posterior: Posterior, rows: Matrices | None) -> xr.Dataset:
    """The `posterior_predictive` group, with a warning if ArviZ would hold it against censored values."""
    if not responses.exact(posterior.spec.data).all():
        warn(
            "The replicates are true values, but observed_data holds censored ones, so ArviZ's plot_ppc_* "
            "would compare unlike things. Use fit.plot_ppc(), or az.plot_ppc_censored if right-censored."
        )
    return trees.replicates(posterior, rows)


def log_likelihood(posterior: Posterior, rows: Matrices | None) -> xr.Dataset:
    """With the latent variables integrated out."""
    spec = posterior.spec
    values = posterior.stack(lambda batch: held_out.log_likelihood(posterior, batch.at, batch.rows), rows)
    return trees.by_row(posterior, spec.observed, values)


def log_prior(posterior: Posterior) -> xr.Dataset:
    """The variable `prior`, along the dimension `label`."""
    densities = log_priors(posterior)
    values = np.stack([np.broadcast_to(value, posterior.size) for value in densities.values()], axis=-1)
    variable = (("label",), values.reshape(*posterior.shape, -1))
    return trees.by_draw(posterior.shape, {"prior": variable}, label=list(densities))
