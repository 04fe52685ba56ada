"""Draws that another sampler made of a regression's graph, checked and diagnosed."""

import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pmglm.arrays import Real
from pmglm.errors import PmglmError, listing, warn
from pmglm.families import registry
from pmglm.graph import Regression
from pmglm.graph.conditional import checked_draws, under_draws
from pmglm.inference.diagnosis.mixing import mixing
from pmglm.inference.diagnosis.report import Run, by_variable, diagnose
from pmglm.inference.sampling.options import Options, as_seed
from pmglm.inference.sampling.through_pymc import statistics_of
from pmglm.posterior.draws import tensor_key
from pmglm.posterior.enlarging import reviewed
from pmglm.spec import Spec

_MOST_ROWS = 200  # of a latent variable or a tensor column, whose mixing is judged
_MOST_ROW_R_HAT = 1.1  # beyond what chance gives the worst of that many

_NO_SAMPLER = (
    "The draws have no sample_stats, as those of a variational or Laplace approximation have none. R-hat and "
    "ESS cannot show how far such draws are from the posterior, and their intervals are often too narrow. "
    "Check them against NUTS."
)


def imported(spec: Spec, model: pm.Model, part: Regression, idata: Any, random_seed: Any) -> tuple[Run, Options]:
    """The run that these draws of the part's variables make. It warns of whatever the diagnosis finds."""
    posterior, stats, observed, constants = _groups(idata)
    given = {str(name): x.values for group in (constants, observed) for name, x in group.data_vars.items()}
    variables, latents = (_drawn(model, tensors, posterior, given) for tensors in (part.variables, part.latents))
    _check_response(spec, part, observed, constants)
    _check_no_more(spec, part, posterior, observed)
    _check_domains(spec, variables)
    columns = {name: x.astype(float) for name, x in under_draws(model, part.columns, posterior, given).items()}
    cells = np.concatenate([np.atleast_3d(variables[v.name]) for v in spec.variables], axis=2, dtype=float)
    chains, draws, _ = cells.shape
    statistics = statistics_of(stats, (chains, draws)) if stats else {}
    remarks = [*[_NO_SAMPLER] * (not stats), *_unmixed({**latents, **columns})]
    sampler = posterior.attrs.get("inference_library")
    method = f"{sampler if isinstance(sampler, str) else 'another sampler'}, imported"
    sampled = [part.variables[v.name].name not in given.keys() - set(posterior) for v in spec.variables]
    moving = cells * np.repeat(sampled, [len(v.labels) for v in spec.variables])  # a cell of 0 has nothing to mix
    diagnosis = diagnose(spec, moving, statistics.get("diverging", np.zeros(0)), method, remarks)
    values = by_variable(spec, cells) | {tensor_key(name): values for name, values in columns.items()}
    seed = zlib.crc32(cells.tobytes()) if random_seed is None else as_seed(random_seed)
    options = Options(draws, chains, seed=seed, imported=True)
    run = reviewed(spec, Run(values, statistics, diagnosis, latents), options)
    if run.diagnosis.problems:
        warn("\n".join(run.diagnosis.problems))
    return run, options


def _groups(idata: Any) -> tuple[xr.Dataset, ...]:
    """`posterior`, `sample_stats`, `observed_data` and `constant_data`. All but the first may be empty."""
    if isinstance(idata, xr.DataTree):
        groups = {name: node.to_dataset() for name, node in idata.children.items()} or {"posterior": idata.to_dataset()}
    else:
        groups = {"posterior": idata} if isinstance(idata, xr.Dataset) else {}
    posterior = groups.get("posterior", xr.Dataset())
    if not (posterior.sizes.get("chain") and posterior.sizes.get("draw")):
        raise PmglmError(
            f"This needs ArviZ's tree with a posterior along chain and draw, and this {type(idata).__name__} has none. "
            "Pass what pm.sample() returns or, of a variational fit, approximation.sample(1000)."
        )
    stats = groups.get("sample_stats", xr.Dataset())
    if stats:
        kept = {dim: posterior[dim].values for dim in ("chain", "draw")}
        if not all(dim in stats.dims and np.isin(labels, stats[dim]).all() for dim, labels in kept.items()):
            raise PmglmError("The sample_stats are not of the posterior's chains and draws. Select from both alike.")
        if any(stats.sizes[dim] != len(labels) for dim, labels in kept.items()):
            stats = stats.sel(kept)
    return posterior, stats, *(groups.get(name, xr.Dataset()) for name in ("observed_data", "constant_data"))


def _drawn(
    model: pm.Model, tensors: Mapping[str, Real], posterior: xr.Dataset, given: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The draws of these variables. One that they lack is computed if it is deterministic, or was given as data."""
    absent = {name: tensor for name, tensor in tensors.items() if tensor.name not in posterior}
    if lacking := [x.name for x in absent.values() if x in model.free_RVs and x.name not in given]:
        raise PmglmError(
            f"The draws lack {listing(lacking)}; they hold {listing(posterior.data_vars, 20) or 'nothing'}. "
            "Pass draws of every variable of this model's graph."
        )
    held = {name: checked_draws(model, x, posterior) for name, x in tensors.items() if name not in absent}
    return held | under_draws(model, absent, posterior, given)


def _check_response(spec: Spec, part: Regression, observed: xr.Dataset, constants: xr.Dataset) -> None:
    if (name := part.observed.name) in observed:
        theirs, y = observed[name].values, spec.family.as_response(spec.data)
        if len(theirs) != len(y) and len(theirs) == spec.weights.sum():  # as `Fit.to_arviz` repeats weighted rows
            y = np.repeat(y, spec.weights.astype(np.int64), axis=0)
        if theirs.shape != y.shape or not np.allclose(theirs, y, rtol=1e-6, atol=0):
            raise PmglmError(
                f"The draws are for other values of {name!r} than this model's. Make the model of the table that "
                "was sampled, as with model.replace(data=...)."
            )
    elif name in constants:
        raise PmglmError(
            f"These draws were made with {name!r} set and not observed, as by pm.do, so its rows did not inform them. "
            "To fit another response, use pm.observe."
        )


def _check_no_more(spec: Spec, part: Regression, posterior: xr.Dataset, observed: xr.Dataset) -> None:
    """Refuse draws of a larger pmglm model. Beside a likelihood of the user's own, such names may be the user's."""
    prefix = part.observed.name.removesuffix(spec.observed)
    ours = {tensor.name for tensor in (*part.variables.values(), *part.latents.values())}
    others = {
        name.removeprefix(prefix): draws
        for name, draws in posterior.data_vars.items()
        if isinstance(name, str) and name.startswith(prefix) and name not in ours
    }
    for latent in spec.family.latents:
        if latent.name in others and {part.dim, prefix + spec.latent_units.dim} & set(others[latent.name].dims):
            raise PmglmError(
                f"The draws hold {prefix + latent.name!r}, which this model integrates out. If that is its latent "
                "variable, give the model latent='explicit'; otherwise drop it from the draws."
            )
    if set(observed.data_vars) - {part.observed.name}:
        return
    parameters = {p.name for family in registry.FAMILIES.values() for p in family.parameters if not p.main}
    pattern = re.compile(rf"({'|'.join(map(re.escape, parameters))})(_beta)?|cutpoint\[\d+\]|.*(sd|cor)\(.*\)")
    if foreign := [prefix + name for name in others if pattern.fullmatch(name)]:
        raise PmglmError(
            f"The draws hold {listing(foreign)}, which this model does not have, so they seem to be of another "
            "formula or family. If those are variables of your own, rename them or drop them from the draws."
        )


def _check_domains(spec: Spec, variables: dict[str, np.ndarray]) -> None:
    domains = {part.variable.name: part.parameter.domain for part in spec.every_part if part.constant}
    domains |= {h.variable.name: h.domain for block in spec.blocks for h in block.hypers if h.reported}
    for name, (low, high) in domains.items():
        if not ((low <= variables[name]) & (variables[name] <= high)).all():
            raise PmglmError(
                f"Some draws of {name!r} lie outside ({low:g}, {high:g}). Pass the variable's own draws, and not "
                "those of its transform."
            )


def _unmixed(by_row: dict[str, np.ndarray]) -> list[str]:
    """Results on the fitted rows rest on these draws too, and the summary has no row for them."""
    remarks = []
    for name, values in by_row.items():
        r_hat = mixing(values[:, :, :: 1 + values.shape[2] // _MOST_ROWS].astype(float))[2]
        if (worst := np.max(r_hat, initial=1.0, where=~np.isnan(r_hat))) > _MOST_ROW_R_HAT:
            remarks.append(f"The chains disagree about {name} on some rows (R-hat up to {worst:.2f}). Try more draws.")
    return remarks
