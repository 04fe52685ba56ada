"""A parameter whose value is known."""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.links import Interval


@dataclass(frozen=True)
class Fixed:
    """What a number in `priors=` stands for: a prior with all its mass at one value, which has no coordinate."""

    value: float

    proper = True
    symbolic = False

    @property
    def support(self) -> Interval:
        return self.value, self.value

    def log_density(self, x: Real) -> Floats:
        return np.zeros(np.shape(x))

    def draw(self, size: int | tuple[int, ...], rng: np.random.Generator) -> Floats:
        return np.full(size, self.value)


def stated(prior: object) -> str:
    """What follows a label in the printed model."""
    return f"= {prior.value:.10g} (fixed)" if isinstance(prior, Fixed) else f"~ {prior!r}"
