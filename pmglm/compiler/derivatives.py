"""Reverse-mode differentiation of traced expressions."""

from collections.abc import Callable, Sequence

from pmglm.arrays import Real
from pmglm.numerics import ops
from pmglm.numerics.expression import Expr, Terms, apply, depending_on, in_order, lift, summed

# For each operation, its partial derivatives given its result f and its operands.
_PARTIALS: dict[str, Callable[..., tuple[Real, ...]]] = {
    "add": lambda f, a, b: (1, 1),
    "subtract": lambda f, a, b: (1, -1),
    "multiply": lambda f, a, b: (b, a),
    "divide": lambda f, a, b: (1 / b, -f * (1 / b)),
    "negative": lambda f, x: (-1,),
    "absolute": lambda f, x: (ops.where(x < 0, -1.0, 1.0),),
    "sqrt": lambda f, x: (0.5 / f,),
    "exp": lambda f, x: (f,),
    "expm1": lambda f, x: (ops.exp(x),),
    "log": lambda f, x: (1 / x,),
    "log1p": lambda f, x: (1 / (1 + x),),
    "sigmoid": lambda f, x: (f * ops.sigmoid(-x),),
    "softplus": lambda f, x: (ops.sigmoid(x),),
    "log1mexp": lambda f, x: (ops.exp(x) / ops.expm1(x),),
    "arctan": lambda f, x: (1 / (1 + x * x),),
    "ndtr": lambda f, x: (ops.exp(-0.5 * x * x - ops.LOG_ROOT_2PI),),
    "log_ndtr": lambda f, x: (apply("normal_hazard", -x),),
    "gammaln": lambda f, x: (apply("digamma", x),),
}


def _chain(adjoint: Expr, partial: Expr) -> Expr:
    """The chain rule, in which a branch that `where` did not take gives 0, whatever its own derivative."""
    if partial.op == "constant" or adjoint.op == "constant":
        return adjoint * partial
    return apply("chain", adjoint, partial)


def _slopes(entry: Expr) -> list[Expr]:
    """The derivatives of one of a series' sums by each operand, as further sums over the same terms."""
    (sums,) = entry.args
    terms, (count, *operands) = sums.payload, sums.args
    return summed(Terms(terms.symbols, gradient(terms.terms[entry.payload], terms.symbols[1:])), count, operands)


def gradient(output: Expr, inputs: Sequence[Expr]) -> list[Expr]:
    """The derivatives of the output with respect to each input."""
    nodes = in_order([output])
    active = depending_on(inputs, (node for node in nodes if node.op != "held"))
    adjoints = {output: lift(1)}
    for node in reversed(nodes):
        if node not in adjoints or node not in active or not node.args or node.op == "lookup":
            continue
        adjoint = adjoints[node]
        if node.op == "where":
            test, yes, no = node.args
            shares = [(yes, ops.where(test, adjoint, 0.0)), (no, ops.where(test, 0.0, adjoint))]
        elif node.op == "entry":
            operands = node.args[0].args[1:]
            shares = [(arg, _chain(adjoint, slope)) for arg, slope in zip(operands, _slopes(node), strict=True)]
        else:
            partials = _PARTIALS[node.op](node, *node.args)
            shares = [(arg, _chain(adjoint, lift(d))) for arg, d in zip(node.args, partials, strict=True)]
        for arg, share in shares:
            adjoints[arg] = adjoints[arg] + share if arg in adjoints else share
    return [adjoints.get(wanted, lift(0)) for wanted in inputs]
