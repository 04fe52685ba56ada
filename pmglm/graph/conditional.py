"""The values of a graph's tensors under draws of its variables."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors

from pmglm.arrays import Real
from pmglm.errors import PmglmError, listing


def under_draws(
    model: pm.Model, tensors: Mapping[str, Real], posterior: xr.Dataset, given: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Each tensor as chains x draws x its own shape. The draws must hold every free variable that it rests on.

    `given` has, by name, what was data when they were made: any `pm.Data` or observed value as it then was, and any
    variable that `pm.do` or `pm.observe` had set.
    """
    held = [variable for variable in (*model.free_RVs, *model.deterministics) if variable.name in posterior]
    fixed = [variable for name, variable in model.named_vars.items() if name in given and name not in posterior]
    found = {}
    for name, tensor in tensors.items():
        sources = set(ancestors([tensor], blockers=[*held, *fixed, *model.basic_RVs]))
        if lacking := [rv.name for rv in model.free_RVs if rv in sources and rv not in (*held, *fixed)]:
            raise PmglmError(
                f"{name!r} rests on {listing(lacking)}, which the draws lack. Sample without var_names=, "
                "or add those to it."
            )
        drawn = {v: checked_draws(model, v, posterior) for v in held if v in sources}
        inputs = {
            v: pt.tensor(dtype=values.dtype.name, shape=(None, None, *v.type.shape)) for v, values in drawn.items()
        }
        known = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs if rv in sources}
        known |= {v: _as_given(v, given[v.name]) for v in fixed if v in sources}
        batched = vectorize_graph(tensor, {**known, **inputs}) if known or inputs else tensor
        values = batched.eval({inputs[v]: values for v, values in drawn.items()}, mode="FAST_COMPILE")
        own = np.shape(values)[np.ndim(values) - tensor.ndim :]
        found[name] = np.broadcast_to(values, (posterior.sizes["chain"], posterior.sizes["draw"], *own)).copy()
    return found


def _as_given(variable: Real, values: np.ndarray) -> Real:
    constant = pt.as_tensor(values if variable.ndim else values.squeeze())
    if not variable.type.clone(dtype=constant.dtype).is_super(constant.type):
        raise PmglmError(
            f"The draws were made with {variable.name!r} as data of shape {values.shape}, which does not suit this "
            "model's. Pass the draws of this model's graph."
        )
    return constant


def checked_draws(model: pm.Model, variable: Real, posterior: xr.Dataset) -> np.ndarray:
    """A copy of a named variable's draws, as chains x draws x its own shape, if they have its shape and coordinates."""
    name, draws = variable.name, posterior[variable.name]
    dims = tuple(model.named_vars_to_dims.get(name) or [None] * variable.ndim)
    if not {"chain", "draw", *filter(None, dims)} <= set(draws.dims) or draws.ndim != 2 + variable.ndim:
        wanted = ["chain", "draw", *(dim or "one more" for dim in dims)]
        raise PmglmError(
            f"The draws of {name!r} have the dimensions {listing(draws.dims)}, and this model's has {listing(wanted)}. "
            "Pass the draws of this model's graph, as the sampler returned them."
        )
    draws = draws.transpose("chain", "draw", *(dims if all(dims) else [...]))
    for own, dim, length in zip(draws.dims[2:], dims, variable.type.shape, strict=True):
        coords, theirs = model.coords.get(dim), draws.get_index(own).tolist()
        if coords is not None and _comparable(coords) != _comparable(theirs):
            raise PmglmError(
                f"The draws of {name!r} have {len(theirs):,} values of {dim!r} ({listing(theirs, 6)}), and this "
                f"model has {len(coords):,} ({listing(coords, 6)}). They are of another model, or in another order."
                + " For a fit's own draws use fit.model, which has its basis."
                * str(dim).endswith("_basis")
            )
        if length not in (None, len(theirs)):
            raise PmglmError(f"The draws of {name!r} have {len(theirs):,} elements, and this model's has {length:,}.")
    if draws.dtype.kind not in "biuf" or not np.isfinite(draws.values).all():
        raise PmglmError(f"Some draws of {name!r} are missing or not finite. Leave out those chains or draws.")
    return np.array(draws.values, order="C")


def _comparable(labels: Iterable[object]) -> list[str]:
    """As text, after pandas has given dates and numbers one form."""
    return [str(label) for label in pd.Index(list(labels))]
