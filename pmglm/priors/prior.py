"""A prior: any continuous PyMC distribution, by name."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real as Number
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError
from pmglm.links import REAL, Interval
from pmglm.numerics import ops
from pmglm.priors import from_pymc
from pmglm.priors.common import COMMON, Common

_LOG_CONCAVE = {
    "Flat",
    "HalfFlat",
    "Uniform",
    "Normal",
    "HalfNormal",
    "TruncatedNormal",
    "Exponential",
    "Laplace",
    "Logistic",
}


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A continuous PyMC distribution, by its name and PyMC's own arguments.

    Parameters
    ----------
    name
        The distribution's name in PyMC, such as `"Normal"`, `"Gamma"` or `"Flat"`.
    **arguments
        Its arguments. Each is one number or, inside your own `pm.Model`, one of its random variables.

    Examples
    --------
    >>> import pmglm
    >>> prior = pmglm.Prior("Normal", mu=0, sigma=0.5)
    >>> pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial", priors={"snoring": prior}).priors
    """

    name: str
    arguments: tuple[tuple[str, Any], ...]

    def __init__(self, name: str, /, **arguments: Any) -> None:
        if not isinstance(name, str):
            raise PmglmError(f"Name the distribution as text, as in Prior('Normal', mu=0, sigma=1), not {name!r}.")
        for key, value in arguments.items():
            if not ops.is_tensor(value) and (not isinstance(value, Number) or not math.isfinite(value)):
                raise PmglmError(
                    f"{key}={value!r} in the {name} prior must be one finite number. "
                    "To give coefficients different priors, key each by its label."
                )
        plain = {key: value if ops.is_tensor(value) else float(value) for key, value in arguments.items()}
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "arguments", tuple(plain.items()))
        if not self.symbolic:
            self._check()

    def __repr__(self) -> str:
        shown = (f"{key}={value if ops.is_tensor(value) else format(value, '.4g')}" for key, value in self.arguments)
        return f"{self.name}({', '.join(shown)})"

    def _check(self) -> None:
        if self.common is None:
            from_pymc.check(self.name, self.values)
            return
        for key, value in self.arguments:
            if value <= 0 and key != "mu" and (self.name, key) != ("Cauchy", "alpha"):
                raise PmglmError(f"{key} must be positive in the prior {self!r}.")

    @property
    def symbolic(self) -> bool:
        """Whether an argument is a variable of the user's own PyMC model."""
        return any(ops.is_tensor(value) for _, value in self.arguments)

    @cached_property
    def values(self) -> Mapping[str, Any]:
        """The arguments by name, with a common prior's defaults filled in."""
        return {**(self.common.arguments if self.common else {}), **dict(self.arguments)}

    @property
    def common(self) -> Common | None:
        """The built-in form of this distribution with these arguments, if there is one."""
        form, given = COMMON.get(self.name), {key for key, _ in self.arguments}
        if form is None or not given <= form.arguments.keys():
            return None
        return form if all(key in given for key, default in form.arguments.items() if default is None) else None

    @property
    def proper(self) -> bool:
        """Whether the density integrates to 1."""
        return self.common is None or self.common.scipy is not None

    @property
    def log_concave(self) -> bool:
        """Whether the log density is known to be concave. Any other prior can give a GLM a second mode."""
        if self.common and self.name in ("Gamma", "Beta"):
            return self.values["alpha"] >= 1 and (self.name == "Gamma" or self.values["beta"] >= 1)
        return self.name in _LOG_CONCAVE

    @cached_property
    def support(self) -> Interval:
        """Where the density is positive; the whole line if that rests on the user's own variables."""
        if self.common:
            return self.common.support
        return REAL if self.symbolic else from_pymc.support(self.distribution())

    def distribution(self, **options: Any) -> Any:
        """Make the unnamed PyMC distribution, as `pm.Normal.dist(...)` does.

        Parameters
        ----------
        **options
            Further arguments for `dist`, such as `shape`.

        Returns
        -------
        TensorVariable
            The distribution.

        Examples
        --------
        >>> pmglm.Prior("Normal", mu=0, sigma=0.5).distribution(shape=3).type
        """
        return from_pymc.find(self.name).dist(**self.values, **options)

    def log_density(self, x: Real) -> Floats:
        """Evaluate the log density.

        Parameters
        ----------
        x
            Points inside the support.

        Returns
        -------
        ndarray
            The log density at each point.

        Examples
        --------
        >>> pmglm.Prior("Normal", mu=0, sigma=0.5).log_density([0.0, 1.0])
        """
        if self.common is None:
            return from_pymc.log_density(self.distribution(), x)
        with np.errstate(all="ignore"):
            return self.common.log_density(np.asarray(x, dtype=float), **self.values)

    def draw(self, size: int | tuple[int, ...], rng: np.random.Generator) -> Floats:
        """Make independent draws.

        Parameters
        ----------
        size
            The number of draws, or their shape.
        rng
            A NumPy generator.

        Returns
        -------
        ndarray
            The draws.

        Examples
        --------
        >>> import numpy as np
        >>> pmglm.Prior("Gamma", alpha=2, beta=0.1).draw(3, np.random.default_rng(1))
        """
        if self.common is None:
            return from_pymc.draw(self.distribution(size=size), rng)
        if self.common.scipy is None:
            raise PmglmError(f"The prior {self!r} is improper, so nothing can be drawn from it. Use a proper one.")
        return self.common.scipy(**self.values).rvs(size, random_state=rng)


@functools.lru_cache(maxsize=64)
def centre_and_spread(prior: Prior) -> tuple[float, float]:
    """The mean and sd of a normal with about the same central 68% as a proper prior."""
    if prior.name == "Normal" and prior.common:
        return prior.values["mu"], prior.values["sigma"]
    with np.errstate(all="ignore"):  # the draws of a prior as vague as InverseGamma(0.001, 0.001) overflow
        drawn = np.clip(prior.draw(400, np.random.default_rng(0)), -1e100, 1e100)
    low, high = np.quantile(drawn, [0.16, 0.84])
    return (low + high) / 2, (high - low) / 2
