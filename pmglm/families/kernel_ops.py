"""PyTensor operations that call a family's own code, where a graph of that code would be too slow to compile."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_undefined
from pytensor.graph import Apply, Op
from pytensor.tensor.random.op import RandomVariable

from pmglm.arrays import Real
from pmglm.families.at import At, Linked


class _LogDensity(Op):
    """From y and each eta, all of one shape, to the log density and its derivative by each eta."""

    __props__ = ("family",)

    def __init__(self, family: Any) -> None:
        self.family = family

    def make_node(self, *inputs: Real) -> Apply:
        return Apply(self, inputs, [inputs[0].type() for _ in inputs])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return arguments[-1]

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        y, *etas = map(np.ravel, inputs)
        found = self.family.likelihood_kernel(("y",))(etas, {"y": y, "weight": 1.0, "barrier": 0.0})
        for output, values in zip(outputs, found, strict=True):
            output[0] = values.reshape(np.shape(inputs[0]))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not all(isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            raise NotImplementedError(f"The {self.family.name} family has no second derivatives in PyMC.")
        return [grad_undefined(self, 0, inputs[0]), *(cotangents[0] * slope for slope in outputs[1:])]


def log_density(family: Any, at: At) -> Real:
    """By the compiled kernel, for a family that reads no data but y."""
    given = [at.y, *(at[parameter.name].eta for parameter in family.parameters)]
    return _LogDensity(family)(*pt.broadcast_arrays(*(pt.cast(x, "float64") for x in given)), return_list=True)[0]


class _SimulatedRV(RandomVariable):
    """Draws by a family's own `simulate`, from each of its predictors."""

    __props__ = (*RandomVariable.__props__, "family")

    def __init__(self, family: Any, **properties: Any) -> None:
        self.family = family
        super().__init__(**properties)

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *given, size = arguments
        etas = np.broadcast_arrays(*given, np.empty(size or ()))[:-1]
        at = At({p.name: Linked(eta.ravel(), p.link) for p, eta in zip(self.family.parameters, etas, strict=True)}, {})
        return self.family.simulate(at, rng).reshape(etas[0].shape)


def draws(family: Any, at: At) -> Real:
    """A tensor that simulates a count, for a family that PyMC's generators cannot make."""
    etas = [at[parameter.name].eta for parameter in family.parameters]
    op = _SimulatedRV(family, name=family.name, signature=f"{','.join(['()'] * len(etas))}->()", dtype="int64")
    return op(*etas, rng=pt.random.shared_rng(seed=None), return_next_rng=True)[1]
