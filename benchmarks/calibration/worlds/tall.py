"""Tables so tall that some of their rows stand for all."""

import numpy as np

from benchmarks.calibration.worlds.core import SD, negative_binomial, world


def awkward(w):
    """A level of 12 rows, at the end of the table, and a column with heavy tails."""
    w.data["rare"], w.data["t"] = (
        1.0 * (np.arange(w.rows) >= w.rows - 12),
        np.clip(w.rng.standard_t(2, w.rows) / 50, -4, 4),
    )
    w.formula = "y ~ x + rare + t"
    for name in ("rare", "t"):
        w.truth[name] = w.rng.normal(0, SD)
        w.eta = w.eta + w.truth[name] * w.data[name].to_numpy()
    return w


WORLDS = {
    "a summary of 200,000 rows": world(
        "bernoulli", lambda w: awkward(w).eta > w.rng.logistic(size=w.rows), rows=200_000
    ),
    "a summary of partitions": world(
        "negative_binomial", lambda w: negative_binomial(awkward(w)).rvs(random_state=w.rng), rows=80_000
    ),
}
