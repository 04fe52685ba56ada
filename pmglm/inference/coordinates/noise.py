"""Coordinates for sigma beside a block that can imitate the rows' noise.

With a level for each row, the rows measure the sum of sigma^2 and the block's rough variance far better than either.
In their logs that is a thin L, along which no sampler can move. So the sampler moves the log of the sum and the log of
the ratio, in which it is straight. Each block gives that map, whose Jacobian is constant.
"""

from collections.abc import Iterator, Mapping, Sequence

from pmglm.arrays import Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.links import IDENTITY
from pmglm.spec import Part, Spec
from pmglm.terms.blocks import LinkedBlock

_CROWDED = 0.9  # levels for each observation


def imitators(spec: Spec) -> Iterator[tuple[Part, LinkedBlock]]:
    """Each sigma, the response's or an uncertain predictor's, with its one such block, if neither is fixed."""
    main, dispersion = spec.parts[0], spec.family.dispersion
    normals = [(each.mean, each.sd, float(len(spec.rows))) for each in spec.uncertain]
    if dispersion and dispersion.power == -2 and main.parameter.link == IDENTITY:
        normals.append((main, spec.part(dispersion.parameter), spec.weights.sum()))
    for mean, noise, rows in normals:
        found = [block for block in mean.blocks if block.lookup is not None and block.levels >= _CROWDED * rows]
        if (
            len(found) == 1
            and isinstance(block := found[0], LinkedBlock)
            and noise.constant
            and not (noise.fixed or block.fixed)
        ):
            yield noise, block


def straightened(program: Program, block: LinkedBlock, cells: Ints) -> Ints:
    """The free coordinates of sigma and of the block's hyperparameters, from those that the sampler moves."""
    return program.map(traced(_beside_noise, type(block), len(cells)), list(cells[:, None]), {})[:, 0]


def _beside_noise(kind: type[LinkedBlock], x: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return kind.beside_noise(x), 0.0
