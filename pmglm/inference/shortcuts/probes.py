"""Points that are typical of the posterior, at which a shortcut is fitted and tried before any draw is made."""

import numpy as np

from pmglm.arrays import Floats
from pmglm.compiler.density import Density
from pmglm.compiler.program import Program
from pmglm.compiler.shards import Rows
from pmglm.inference.coordinates.target import Target
from pmglm.inference.coordinates.whitening import Whitening
from pmglm.inference.modes.mode import Mode


def probes(target: Target, mode: Mode, pairs: int) -> Floats:
    """The vector of coefficients at the mode, and then at opposite pairs of draws from Laplace's approximation."""
    whitening = Whitening(mode.peak.point, mode.peak.root)
    program, cells = target.program(mode.approximations, whitening)
    z = np.random.default_rng(0).standard_normal((pairs, 1, program.size)) * [[1], [-1]]
    report = program.finish(cells.vector).report
    return np.array([report(whitening.origin + each) for each in (0.0, *z.reshape(-1, program.size))])


def log_likelihood(stage: Rows) -> Density:
    """A stage alone, as a function of its vector of coefficients, less the constants that end it."""
    program = Program(stage.width - 2)
    program.rows(stage._replace(first=program.gather(np.arange(program.size))[0]))
    return program.finish(np.arange(1))
