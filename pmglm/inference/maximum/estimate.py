"""The maximum of the likelihood that NUTS uses, and the curvature there."""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats
from pmglm.compiler.density import Density
from pmglm.errors import PmglmError, listing
from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.climb import Peak
from pmglm.inference.modes.search import find_modes
from pmglm.numerics.cores import available_cores, serial_blas
from pmglm.spec import Spec


@dataclass(frozen=True, eq=False)
class Maximum:
    """Estimates for the elements of `spec.variables`, with their covariance from the observed information."""

    estimates: Floats
    covariance: Floats
    log_likelihood: float
    etas: dict[str, Floats]  # each part's predictor on the specification's rows
    at_limit: tuple[str, ...]  # constant parameters whose estimate is the end of their range
    on_constraint: bool  # the maximum is on the edge of the family's range, where standard errors do not apply


def maximise(spec: Spec) -> Maximum:
    """Refuses where there is no maximum."""
    if spec.blocks:
        raise PmglmError(
            "Maximum likelihood is not defined here for models with group terms, smooths or a horseshoe, or any "
            "other term or prior that has parameters of its own. Use fit()."
        )
    for each in spec.uncertain:
        raise PmglmError(f"Maximum likelihood is not defined here where the true {each.name} is latent. Use fit().")
    if spec.separated:
        raise _no_maximum(f"the data are separated, so the likelihood keeps rising along {listing(spec.separated)}")
    if any(len(part.free) > np.count_nonzero(spec.weights) for part in spec.parts):
        raise _no_maximum("there are more coefficients than rows")
    with serial_blas():
        target = Target(spec, priors=False)
        peak = find_modes(target, available_cores(), precise=True)[0].peak
        density = target.density({})
    count = density.reported - target.head
    estimates = density.report(peak.point)[:count]
    # Only constant parameters are not linear in the coordinates, and their errors follow by the delta method.
    sizes = 1e-4 / np.maximum(1, np.max(abs(peak.root) / target.sizes[:, None], axis=0))
    slopes = np.column_stack(
        [
            (density.report(peak.point + step) - density.report(peak.point - step))[:count]
            for step in (peak.root * sizes).T
        ]
    ) / (2 * sizes)
    labels = spec.labels
    etas = {}
    for part in spec.parts:
        own = estimates[[labels.index(label) for label in part.labels]]
        if not part.constant:
            etas[part.name] = part.eta(part.predictor(spec.rows), own)
        elif part.intercept:  # its coordinate is at the predictors' centre
            etas[part.name] = own
        else:
            etas[part.name] = part.fixed_coefficients if part.fixed else peak.point[target.where[part, 0]]
    flat, lower = _flat(target, density, peak), spec.family.lower_limits
    at_limit = tuple(label for label in flat if label in spec.family.limits and (label in lower or etas[label] > 0))
    if loose := [label for label in flat if label not in at_limit]:
        raise _no_maximum(f"the likelihood does not fall away in {listing(loose)}")
    at = spec.at(etas, spec.data)
    on_constraint = any(
        np.min(constraint.slack(at)) < 1e-6 * spec.parts[0].default.unit for constraint in spec.family.constraints
    )
    if not (peak.settled or at_limit or on_constraint):
        raise _no_maximum("the search did not settle, as happens when the model fits some rows exactly")
    covariance = slopes @ slopes.T
    for name in at_limit:
        k, end = labels.index(name), spec.part(name).parameter.domain[name not in lower]
        estimates[k], covariance[k], covariance[:, k] = end, np.nan, np.nan
    return Maximum(
        estimates, covariance * (np.nan if on_constraint else 1), density(peak.point)[0], etas, at_limit, on_constraint
    )


def _flat(target: Target, density: Density, peak: Peak) -> list[str]:
    """The coordinates in which the likelihood levels off, rather than falling, on one side of the peak."""
    covariance, found = peak.root @ peak.root.T, []

    def drops(step: Floats) -> list[float]:
        return sorted(peak.height - density(peak.point + sign * step)[0] for sign in (-1, 1))

    for k, size in enumerate(target.sizes):
        if peak.settled and covariance[k, k] < size**2:
            continue
        flat = drops(10 * size * (np.arange(target.head) == k))[0] < 1e-6
        if not flat and covariance[k, k] > (10 * size) ** 2:
            # It may be flat only as others move with it. Nearly collinear columns are so too, but symmetrically.
            reach = min(np.sqrt(covariance[k, k]), 30 * size)
            least, most = drops(covariance[k] / covariance[k, k] * reach)
            flat = least < 1e-3 and most > 50 * reach**2 / covariance[k, k] + 1e-6
        if flat:
            found.append(target.slots[k].label)
    return found


def _no_maximum(reason: str) -> PmglmError:
    return PmglmError(f"No maximum-likelihood estimate exists: {reason}. fit() still works, under proper priors.")
