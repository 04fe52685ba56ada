"""What `pmglm.regression` returns: the regression's tensors, and the way back to a `Fit`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pmglm.families import registry
from pmglm.fit import Fit
from pmglm.fit.importing import imported
from pmglm.graph import Regression
from pmglm.inference.diagnosis.report import Run
from pmglm.model import Model
from pmglm.posterior.draws import tensor_key
from pmglm.priors import Prior
from pmglm.spec import Spec
from pmglm.spec.build import specify_design

_PLACEHOLDER = Prior("Normal", mu=0, sigma=1)  # an imported fit refuses whatever would read it


@dataclass(frozen=True, eq=False, repr=False)
class Embedded(Regression):
    """A regression in the user's own model, as `pmglm.regression` returns it.

    Attributes
    ----------
    eta
        The main linear predictor.
    predictors
        Each parameter's linear predictor, by name.
    parameters
        Each parameter on its own scale, by name. It has a value for each row, or is a scalar if it has no formula.
    mean
        E[y] on each row.
    variables
        The model's variables, by the names that they have in a fit, such as `"beta"`, `"sigma"` and `"sd(1|g)"`.
    latents
        The latent variables by name, under `latent="explicit"`.
    latent
        The first of those.
    columns
        The columns of the table that are tensors, by name.
    observed
        The response.
    dim
        The name of the rows' dimension.

    Examples
    --------
    `heart` and `joint` come from the example of `regression`.

    >>> with joint:
    ...     risk = pm.Deterministic("risk", heart.parameters["mu"], dims=heart.dim)
    """

    _spec: Spec
    _model: pm.Model

    def to_fit(self, idata: xr.DataTree, random_seed: Any = None) -> Fit:
        """Make a `Fit` of this regression from any draws of the whole model, as `Model.from_idata` does.

        On the fitted rows, a column that is a tensor takes its own value under each draw.

        Parameters
        ----------
        idata
            An ArviZ tree whose `posterior` holds the draws.
        random_seed
            Fixes what the fit later simulates. By default the draws themselves do.

        Returns
        -------
        Fit
            The fit, whose draws have been diagnosed.

        Examples
        --------
        >>> idata = pm.sample(model=joint, chains=4, random_seed=1, progressbar=False)
        >>> heart.to_fit(idata).ratios()
        """
        run, options = imported(self._spec, self._model, self, idata, random_seed)
        spec = _with_indicators(_without_variables(self._spec), run)
        return Fit(spec, run, options, Model._of(spec, bool(self.latents)))


def _without_variables(spec: Spec) -> Spec:
    """The specification with placeholders for the priors that rest on the user's graph, which a fit cannot keep."""
    if not (borrowed := spec.symbolic):
        return spec
    priors = {**spec.chosen, **dict.fromkeys(borrowed, _PLACEHOLDER)}
    return replace(specify_design(spec.design, registry.unwrapped(spec.family), priors, spec.learnt), borrowed=borrowed)


def _with_indicators(spec: Spec, run: Run) -> Spec:
    """The specification, with a note of the tensors that are always 0 or 1, whose effect is a contrast."""
    schema = spec.design.schema
    columns = dict(schema.columns)
    for name in spec.tensors:
        columns[name] = replace(columns[name], indicator=bool(np.isin(run.values[tensor_key(name)], (0, 1)).all()))
    return replace(spec, design=replace(spec.design, schema=replace(schema, columns=columns)))
