"""What PyMC knows of a distribution. PyMC is imported on first use, and nothing here is compiled."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError, did_you_mean
from pmglm.links import REAL, Interval

_UNCOMPILED = "FAST_COMPILE"
_NEED_ARRAYS = {"Interpolated", "PolyaGamma"}


def find(name: str) -> Any:
    """The class of a continuous, one-dimensional PyMC distribution."""
    from pymc.distributions import continuous

    names = [known for known in continuous.__all__ if known not in _NEED_ARRAYS]
    if name not in names:
        own = [joint for joint in ("Horseshoe", "R2D2", "Dirichlet") if joint.casefold() == name.casefold()]
        hint = f" Use pmglm.{own[0]}()." if own else did_you_mean(name, names)
        raise PmglmError(f"{name!r} is not a continuous PyMC distribution that can be a prior.{hint}")
    return getattr(continuous, name)


def check(name: str, arguments: Mapping[str, float]) -> None:
    """Refuse arguments that the distribution does not take, or that are out of its range."""
    import inspect

    from pymc.distributions.distribution import support_point

    kind = find(name)
    takes = [p.name for p in inspect.signature(kind.dist).parameters.values() if p.kind is not p.VAR_KEYWORD]
    takes = [key for key in takes if key != "args"]
    problem = f"The {name} prior cannot have the arguments {dict(arguments)}; it takes {', '.join(takes) or 'none'}."
    if not arguments.keys() <= set(takes):
        raise PmglmError(problem)
    try:
        distribution = kind.dist(**arguments)
        with np.errstate(all="ignore"):
            at_centre = log_density(distribution, support_point(distribution).eval(mode=_UNCOMPILED))
    except (TypeError, ValueError, AssertionError, NotImplementedError) as error:
        raise PmglmError(f"{problem} PyMC says: {str(error).splitlines()[0]}") from None
    if np.isnan(at_centre):
        raise PmglmError(problem)


def support(distribution: Any) -> Interval:
    """The interval onto which PyMC's default transform maps the line."""
    import pytensor.tensor as pt
    from pymc.distributions.transforms import CircularTransform, _default_transform

    transform = _default_transform(distribution.owner.op, distribution)
    if transform is None:
        return REAL
    if isinstance(transform, CircularTransform):
        return -np.pi, np.pi
    with np.errstate(all="ignore"):
        ends = transform.backward(pt.as_tensor(np.array([-1e4, 1e4])), *distribution.owner.inputs)
        low, high = sorted(ends.eval(mode=_UNCOMPILED).tolist())
    return low, high


def log_density(distribution: Any, x: Real) -> Floats:
    """The log density at these points."""
    import pymc as pm

    return pm.logp(distribution, np.asarray(x, dtype=float)).eval(mode=_UNCOMPILED)


def draw(distribution: Any, rng: np.random.Generator) -> Floats:
    """One draw of the whole, sized distribution."""
    import pymc as pm

    return pm.draw(distribution, random_seed=rng, mode=_UNCOMPILED)


def quartiles(distribution: Any) -> Floats:
    """Roughly, from a fixed stream of draws. A ValueError unless it is one continuous variable."""
    from pymc.distributions.shape_utils import change_dist_size

    if distribution.ndim or not distribution.dtype.startswith("float"):
        raise ValueError("It is not one continuous variable.")
    return np.quantile(draw(change_dist_size(distribution, 2000), np.random.default_rng(0)), [0.25, 0.5, 0.75])
