"""The step method for z."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor

from pmglm.arrays import Real
from pmglm.families.explicit.indicator import IndicatorRV


def _addends(term: Real) -> list[Real]:
    """Tensors with the term's sum. A weighted row's term gathers those of its observations, which each read one z."""
    op = term.owner and term.owner.op
    if isinstance(op, AdvancedIncSubtensor) and not (op.set_instead_of_inc or op.ignore_duplicates):
        base, added, *_ = term.owner.inputs
        if base.ndim == 1 and added.type.broadcastable == (False,):
            return [base, added]
    return [term]


def _dependence(terms: Sequence[Real], z: Real) -> tuple[list[Real], list[Real]]:
    """Of the terms that read z: those whose element i reads only z[i], and the rest."""
    by_row = {z: not z.type.broadcastable[0]}
    for node in toposort(terms):
        read = [k for k, item in enumerate(node.inputs) if item in by_row]
        if not read or isinstance(node.op, Shape):
            continue
        copies = isinstance(node.op, Alloc | CheckAndRaise | SpecifyShape) and read == [0]
        keeps = (copies or isinstance(node.op, Elemwise)) and node.outputs[0].ndim == 1
        by_row |= dict.fromkeys(node.outputs, keeps and all(by_row[node.inputs[k]] for k in read))
    return [t for t in terms if by_row.get(t) is True], [t for t in terms if by_row.get(t) is False]


class IndicatorGibbs(BlockedStep):
    """Draws every element of z at once, from its distribution given all else in the model.

    `pm.sample()` chooses it for z. The odds come from the model's own graph, so they take in any further
    likelihood that reads z row by row. Terms that tie rows together, such as one on `z.sum()`, are allowed
    for by a Metropolis test of each element that the draw would change.
    """

    name = "indicator_gibbs"
    default_blocked = False

    def __init__(
        self,
        vars: Sequence[Real],
        *,
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: Mapping[str, np.ndarray] | None = None,
        compile_kwargs: Mapping[str, Any] | None = None,
        blocked: bool = False,
    ) -> None:
        """The arguments are those of PyMC's own steps."""
        model = pm.modelcontext(model)
        self.vars, self.rng = get_value_vars_from_user_vars(vars, model), get_random_generator(rng)
        (z,), inputs = self.vars, model.value_vars
        options = {"on_unused_input": "ignore", "trust_input": True, **(compile_kwargs or {})}
        by_row, tied = _dependence([x for term in model.logp(sum=False) for x in _addends(term)], z)
        total = sum(by_row, pt.zeros_like(z, dtype=float))
        off, on = (graph_replace(total, {z: pt.full_like(z, k, dtype=z.dtype)}) for k in (0, 1))
        self._names = [item.name for item in inputs]
        self._log_odds = compile_graph(inputs, [on - off], **options)
        self._tied = compile_graph(inputs, [sum(term.sum() for term in tied)], **options) if tied else None

    def step(self, point: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        name, values = self.vars[0].name, [np.asarray(point[name]) for name in self._names]
        (log_odds,) = self._log_odds(*values)
        drawn = (self.rng.logistic(size=len(log_odds)) < log_odds).astype(self.vars[0].dtype)
        if self._tied is None:
            return {**point, name: drawn}, []
        z = values[self._names.index(name)] = point[name].copy()
        height = float(self._tied(*values)[0])
        for i in self.rng.permutation(np.flatnonzero(drawn != z)):
            z[i] = drawn[i]
            if (proposed := float(self._tied(*values)[0])) > height - self.rng.exponential():
                height = proposed
            else:
                z[i] = 1 - z[i]
        return {**point, name: z}, []

    @staticmethod
    def competence(var: Real, has_grad: bool) -> Competence:
        ours = isinstance(getattr(var.owner, "op", None), IndicatorRV)
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE


STEP_METHODS.insert(0, IndicatorGibbs)  # of equally competent methods, PyMC takes the first
