"""Random numbers from the standard distributions, with parameters that differ from element to element."""

import numpy as np

from pmglm.arrays import Floats, Real

type Shape = tuple[int, ...]


def uniform(shape: Shape, rng: np.random.Generator) -> Floats:
    """Strictly between 0 and 1."""
    found = rng.random(shape)
    return np.maximum(found, 2.0**-54, out=found)


def bernoulli(p: Real, shape: Shape, rng: np.random.Generator) -> Floats:
    found = rng.random(shape)
    return np.less(found, p, out=found)


def gamma(a: Real, shape: Shape, rng: np.random.Generator) -> Floats:
    return rng.standard_gamma(a, shape)


def beta(a: Real, b: Real, shape: Shape, rng: np.random.Generator) -> Floats:
    return rng.beta(np.maximum(a, 1e-300), np.maximum(b, 1e-300), shape)
