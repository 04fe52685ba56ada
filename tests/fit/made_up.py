"""Draws that no sampler made, so that every answer about them has a closed form."""

import numpy as np
import xarray as xr


def tree(graph, **draws):
    """What a sampler would return of these chains x draws."""
    dims = {name: graph.named_vars_to_dims.get(name) or [f"{name}_dim"] * (x.ndim - 2) for name, x in draws.items()}
    coords = {dim: list(graph.coords[dim]) for each in dims.values() for dim in each if dim in graph.coords}
    posterior = xr.Dataset({name: (("chain", "draw", *dims[name]), x) for name, x in draws.items()}, coords)
    stats = xr.Dataset({"diverging": (("chain", "draw"), np.zeros(next(iter(draws.values())).shape[:2], bool))})
    return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})


def normals(seed, *shape):
    return np.random.default_rng(seed).normal(size=(2, 600, *shape))
