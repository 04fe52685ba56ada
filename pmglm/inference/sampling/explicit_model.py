"""The PyMC model with explicit latent variables, compiled, and one chain on it.

`pm.sample` would compile the model anew on every call. Here PyMC's step methods get functions that take the
data as inputs, so each structure is compiled once. This alone knows how PyMC's NUTS calls a density.
"""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.step_methods.compound import CompoundStep
from pytensor.graph.replace import graph_replace

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError
from pmglm.graph import IndicatorGibbs, add_regression
from pmglm.graph.compiling import compiled
from pmglm.spec import Spec

type Point = dict[str, np.ndarray]


def _input(values: Any) -> Real:
    return pytensor.shared(np.array(values, order="C"), borrow=True)


class ExplicitModel:
    """Its continuous variables are one vector for NUTS, which is 0 at the values `near`."""

    def __init__(self, spec: Spec, near: Mapping[str, Floats]) -> None:
        with pm.Model(model=None) as model:
            regression = add_regression(spec, True, _input, near)
        self._model, self.latents = model, tuple(regression.latents)
        self._origin = {value.name: self._blank(value) for value in model.value_vars}
        self._held = {value.name: _input(self._origin[value.name]) for value in model.discrete_value_vars}
        terms = model.logp(sum=False)
        self._gibbs = [IndicatorGibbs([z], model=model, terms=terms) for z in model.discrete_value_vars]
        vector, pieces, start = pt.dvector(), {}, 0
        for value in model.continuous_value_vars:
            stop = start + self._origin[value.name].size
            pieces[value] = vector[_input(start) : _input(stop)] if value.ndim else vector[_input(start)]
            start = stop
        pieces |= {value: self._held[value.name] for value in model.discrete_value_vars}
        total = graph_replace(sum(term.sum() for term in terms), pieces)
        self._density = compiled([vector], [total], gradient=True)
        reported = [*regression.variables.values(), *regression.latents.values()]
        self._report = compiled(model.value_vars, model.replace_rvs_by_values(reported))

    def _blank(self, value: Real) -> np.ndarray:
        """Zeros for a continuous variable; ones, under which any response is possible, for an indicator."""
        dims = self._model.named_vars_to_dims.get(self._model.values_to_rvs[value].name, ())
        shape = [len(self._model.coords[dim]) for dim in dims]
        return np.full(shape, value in self._model.discrete_value_vars, dtype=value.dtype)

    def report(self, point: Point) -> list[np.ndarray]:
        """The specification's variables, and then the latent ones."""
        return self._report(*[np.asarray(point[name]) for name in self._origin])

    def _start(self, rng: np.random.Generator) -> Point:
        """A point spread wider than the posterior, so that R-hat can tell; nearer if out of bounds."""
        for name, held in self._held.items():
            held.set_value(self._origin[name])
        names = [value.name for value in self._model.continuous_value_vars]
        for spread in 2.0 * 0.5 ** np.arange(30):
            moved = {name: rng.uniform(-spread, spread, self._origin[name].shape) for name in names}
            height, slope = self._density(np.concatenate([x.ravel() for x in moved.values()]))
            if np.isfinite(height) and np.isfinite(slope).all():
                return self._origin | moved
        raise PmglmError(
            "No starting values were found at which the explicit model's density is finite. "
            "Use latent='marginal', which gives the same posterior."
        )

    def chain(
        self, tune: int, target_accept: float, rng: np.random.Generator
    ) -> Iterator[tuple[Point, dict[str, Any]]]:
        """An endless chain, of which the first `tune` points are for tuning, with NUTS's statistics."""
        point = self._start(rng)
        density = SimpleNamespace(
            _pytensor_function=self._density, _raveled_inputs=True, _extra_vars_shared=self._held, dtype="float64"
        )
        nuts = pm.NUTS(
            self._model.continuous_value_vars,
            model=self._model,
            logp_dlogp_func=density,
            initial_point=point,
            target_accept=target_accept,
            step_scale=1.0,
        )
        step = CompoundStep([*self._gibbs, nuts])
        step.setup_chain(rng, tune, 0)
        while True:
            if nuts.iter_count == tune:
                step.stop_tuning()
            point, (statistics,) = step.step(point)
            yield point, statistics
