"""Draws as labelled arrays, in the layout that ArviZ reads."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from pmglm.design import Matrices
from pmglm.families.base import CATEGORY
from pmglm.posterior.draws import Batch, Posterior
from pmglm.spec import Spec
from pmglm.terms import ROW


def by_draw(
    shape: tuple[int, int], variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]], **coords: object
) -> xr.Dataset:
    """Arrays whose first dimensions are chain and draw. Each comes with the names of its other dimensions."""
    data = {name: (("chain", "draw", *dims), values) for name, (dims, values) in variables.items()}
    return xr.Dataset(data, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1]), **coords})


def parameters(
    posterior: Posterior, latents: Mapping[str, np.ndarray] | None = None, along: str | None = None
) -> xr.Dataset:
    """The `posterior` or `prior` group, with any latent variables: by default, along the units that were sampled."""
    variables = posterior.spec.variables
    data = {v.name: ((v.dim,) if v.dim else (), posterior.values[v.name]) for v in variables}
    coords: dict[str, object] = {v.dim: list(v.coords) for v in variables if v.dim}
    for name, values in (latents or {}).items():
        dim = along or posterior.spec.latent_units.dim
        data[name], coords[dim] = ((dim,), values), np.arange(values.shape[2])
    return by_draw(posterior.shape, data, **coords)


def _cells(spec: Spec) -> dict[str, list[str]]:
    """The last dimension of a response that is several numbers a row, with its coordinates."""
    return {CATEGORY: list(spec.family.cells)} if spec.family.cells else {}


def observed(spec: Spec) -> xr.Dataset:
    """The `observed_data` group. Rows are numbered from 0, since an index need not be unique or storable."""
    y, cells = spec.family.as_response(spec.as_written), _cells(spec)
    values = y.astype(np.int64) if spec.family.support.discrete else y.copy()
    return xr.Dataset({spec.observed: ((ROW, *cells), values)}, {ROW: np.arange(len(y)), **cells})


def by_row(posterior: Posterior, name: str, values: np.ndarray) -> xr.Dataset:
    """A group with one variable, from an array of rows x draws, or rows x draws x cells."""
    shaped = values.swapaxes(0, 1).reshape(*posterior.shape, len(values), *values.shape[2:])
    cells = _cells(posterior.spec) if values.ndim > 2 else {}
    return by_draw(posterior.shape, {name: ((ROW, *cells), shaped)}, **{ROW: np.arange(len(values))}, **cells)


def replicates(posterior: Posterior, rows: Matrices | None = None) -> xr.Dataset:
    """The `posterior_predictive` or `prior_predictive` group, on these rows or the fitted ones."""
    spec = posterior.spec

    def simulated(batch: Batch) -> np.ndarray:
        return spec.family.simulate(batch.at, batch.rng)

    if spec.family.cells:
        values = np.concatenate(list(posterior.map(simulated, rows, "response")))
    else:
        values = posterior.stack(simulated, rows, "response")
    return by_row(posterior, spec.observed, values.astype(np.int64) if spec.family.support.discrete else values)
