"""Where a PyMC graph's free coordinates have their origin."""

import numpy as np

from pmglm.arrays import Floats
from pmglm.geometry.start import limits
from pmglm.inference.coordinates.target import Target
from pmglm.inference.diagnosis.report import by_variable
from pmglm.inference.modes.mode import find_mode
from pmglm.links import REAL
from pmglm.numerics.cores import available_cores, serial_blas
from pmglm.spec import Spec


@serial_blas()
def near_mode(spec: Spec) -> dict[str, Floats] | None:
    """The variables at the posterior's mode, or None where that is unknown or may be a poor place to start.

    The graph's coordinates are in posterior sds. From anywhere else a large table's posterior would be hundreds of
    those away, which is further than ADVI's steps of fixed size can go. A mode may lie against a link's limit.
    """
    if not spec.compiled or spec.tensors or spec.symbolic or any(limits(p) != REAL for p in spec.parts if p.formula):
        return None
    target = Target(spec)
    mode = find_mode(target, available_cores())
    cells = target.density(mode.approximations).report(mode.peak.point)[: len(spec.labels)]
    return by_variable(spec, cells) if np.isfinite(cells).all() else None
