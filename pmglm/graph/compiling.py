"""Graphs compiled once for each structure. Their shared variables, which hold data and shapes, are inputs."""

import warnings
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import pytensor
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import toposort

from pmglm.arrays import Real

_KEPT = 32
_FUNCTIONS: OrderedDict[Hashable, Any] = OrderedDict()


@dataclass(frozen=True, eq=False)
class Compiled:
    """A function of arrays, which must have exactly the types of the graph's inputs."""

    function: Any
    shared: list[Real]

    def __call__(self, *arguments: Any) -> list[Any]:
        return self.function(*arguments, *[item.container.storage[0] for item in self.shared])


def _structure(inputs: Sequence[Real], outputs: Sequence[Real]) -> tuple[Hashable, list[Real]]:
    """The whole graph but for names and the values of shared variables, and those variables in order."""
    known: dict[Real, Hashable] = {item: (k, item.type) for k, item in enumerate(inputs)}
    shared, steps = [], []

    def reference(item: Real) -> Hashable:
        if isinstance(item, Constant):
            return item.type, item.signature()
        if isinstance(item, SharedVariable) and item not in known:
            known[item] = len(known), item.type
            shared.append(item)
        return known[item]

    for node in toposort(outputs, blockers=inputs):
        steps.append((node.op, tuple(map(reference, node.inputs))))
        known |= {item: (len(known) + k, item.type) for k, item in enumerate(node.outputs)}
    return (tuple(item.type for item in inputs), tuple(steps), tuple(map(reference, outputs))), shared


def compiled(inputs: Sequence[Real], outputs: Sequence[Real], gradient: bool = False, **options: Any) -> Compiled:
    """The outputs or, with `gradient`, the one output and its gradient by the first input."""
    structure, shared = _structure(inputs, outputs)
    key = (structure, gradient, repr(options), str(pytensor.config.mode))
    if key not in _FUNCTIONS:
        stand_ins = {item: item.type() for item in shared}
        results = clone_replace(list(outputs), stand_ins)
        if gradient:
            total = rewrite_pregrad(results[0])
            results = [total, pytensor.grad(total, inputs[0])]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Numba will use object mode")
            options = {"on_unused_input": "ignore", "trust_input": True, **options}
            _FUNCTIONS[key] = compile_graph([*inputs, *stand_ins.values()], results, **options)
        if len(_FUNCTIONS) > _KEPT:
            _FUNCTIONS.popitem(last=False)
    return Compiled(_FUNCTIONS[key], shared)
