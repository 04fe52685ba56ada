"""The arguments of `Model.fit`, checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from pmglm.errors import PmglmError
from pmglm.numerics.cores import available_cores


def whole(name: str, value: Any, least: int = 1) -> int:
    """The argument as an int, if it is a whole number that is large enough."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise PmglmError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def as_seed(random_seed: Any) -> int:
    """One integer from a `random_seed` argument: an integer, a NumPy generator, or None for a fresh one."""
    if random_seed is None or isinstance(random_seed, np.random.Generator | np.random.RandomState):
        return int.from_bytes((random_seed or np.random.default_rng()).bytes(7))
    return whole("random_seed", random_seed, 0)


@dataclass(frozen=True)
class Options:
    draws: int = 1000
    chains: int = 4
    tune: int | None = None
    cores: int = 1
    target_accept: float | None = None
    seed: int = 0
    progressbar: bool = False
    sampler: str | None = None
    pymc: Mapping[str, Any] = field(default_factory=dict)  # further arguments of `pm.sample`, which are not saved
    imported: bool = False  # the draws were made elsewhere

    def require_own(self, what: str) -> None:
        """Refuse an imported fit what needs a refit or the priors."""
        if self.imported:
            raise PmglmError(
                f"{what} needs the whole model, and this fit's draws were imported from a graph that may have other "
                "priors or likelihoods. Do it in PyMC or, if the graph was unchanged, on fit.model.fit()."
            )

    @classmethod
    def checked(
        cls,
        draws: Any,
        chains: Any,
        tune: Any,
        cores: Any,
        target_accept: Any,
        random_seed: Any,
        progressbar: Any,
        sampler: Any = None,
        **pymc: Any,
    ) -> "Options":
        if sampler not in (None, "fused", "pymc"):
            raise PmglmError(f"sampler must be 'fused' or 'pymc', not {sampler!r}.")
        if target_accept is not None and not (isinstance(target_accept, Real) and 0 < float(target_accept) < 1):
            raise PmglmError(f"target_accept must be between 0 and 1, not {target_accept!r}.")
        return cls(
            whole("draws", draws),
            whole("chains", chains),
            None if tune is None else whole("tune", tune, 10),
            available_cores() if cores is None else whole("cores", cores),
            None if target_accept is None else float(target_accept),
            as_seed(random_seed),
            bool(progressbar),
            sampler,
            pymc,
        )
