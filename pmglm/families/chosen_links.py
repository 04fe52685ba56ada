"""What `link=` may be: a name, the robit with its degrees of freedom, or a distribution of the user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, did_you_mean
from pmglm.links import CdfLink, link_of
from pmglm.numerics import ops
from pmglm.priors import from_pymc

_QUARTILES = np.array([0.25, 0.5, 0.75])


def checked_link(link: Any, family: str, names: tuple[str, ...]) -> str | CdfLink:
    """The link as a family holds it: by its full name or, if it is the user's own, as an object.

    A family that has the robit takes the CDF of any distribution.
    """
    if "robit" in names and not isinstance(link, str):
        return link if isinstance(link, CdfLink) else _own(link)
    if "robit" in names and link.startswith("robit"):
        return link_of(link).name
    if not isinstance(link, str) or link not in names:
        hint = did_you_mean(link, names) if isinstance(link, str) else ""
        raise PmglmError(f"The {family} family has no link {link!r}; it has {', '.join(names)}.{hint}")
    return link


def _own(distribution: Any) -> CdfLink:
    try:
        name, log_density, quartiles = (
            _from_pymc(distribution) if ops.is_tensor(distribution) else _from_scipy(distribution)
        )
        low, median, high = np.reshape(quartiles, 3).tolist()
        log_density(quartiles)
    except (AttributeError, TypeError, ValueError, NotImplementedError) as error:
        raise PmglmError(
            "link must be a name, or one continuous distribution with numbers for its parameters, as in "
            f"scipy.stats.laplace(0, 1) or pm.Laplace.dist(0, 1); not {distribution!r}."
        ) from error
    return CdfLink.of(name, log_density, median, (high - low) / 2)


def _from_scipy(distribution: Any) -> tuple[str, Callable[[Floats], Floats], Floats]:
    """SciPy has two interfaces: `stats.norm(0, 1)`, and `stats.Normal()` with its mixtures and transformations."""
    if hasattr(distribution, "icdf"):
        return type(distribution).__name__, distribution.logpdf, distribution.icdf(_QUARTILES)
    frozen = distribution if hasattr(distribution, "dist") else distribution()
    arguments = [*map(str, frozen.args), *(f"{key}={value}" for key, value in frozen.kwds.items())]
    return f"{frozen.dist.name}({', '.join(arguments)})", frozen.logpdf, frozen.ppf(_QUARTILES)


def _from_pymc(distribution: Any) -> tuple[str, Callable[[Floats], Floats], Floats]:
    name, quartiles = type(distribution.owner.op).__name__.removesuffix("RV"), from_pymc.quartiles(distribution)
    return name, lambda x: from_pymc.log_density(distribution, x), quartiles
