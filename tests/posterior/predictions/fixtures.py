import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pmglm


@pytest.fixture(scope="session")
def fitted():
    def fit(*args, draws=1000, **kwargs):
        return pmglm.Model(*args, **kwargs).fit(draws=draws, random_seed=1, progressbar=False)

    return fit


@pytest.fixture(scope="session")
def table():
    rng, rows = np.random.default_rng(0), 400
    data = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "w": rng.uniform(0.5, 3, rows),
            "t": rng.uniform(1, 4, rows),
            "d": rng.integers(0, 2, rows),
            "f": rng.choice(["a", "b", "c"], rows),
            "code": rng.integers(0, 12, rows),
        },
        index=rng.choice(["p", "q", "r"], rows),
    )
    data["g"] = "g" + data.code.astype(str)
    eta = 0.3 + 0.5 * data.x + 0.4 * (data.f == "b")
    shift = rng.normal(size=12)[data.code] + 0.5 * rng.normal(size=12)[data.code] * data.x
    return data.assign(
        count=rng.poisson(np.exp(eta) * data.t),
        zeroed=rng.poisson(4, rows) * (rng.random(rows) < expit(0.5 + data.x)),
        grouped=rng.poisson(np.exp(eta + 0.6 * shift)),
        event=(rng.random(rows) < expit(eta + 1.5 * shift)) * 1,
        wavy=np.sin(2 * data.x) * np.where(data.d, 1, -1) + rng.normal(0, 0.3, rows),
    )


@pytest.fixture(scope="session")
def counts(fitted, table):
    return fitted("count ~ poly(x, 2) + scale(w) + f + d + offset(log(t))", table, "poisson")


@pytest.fixture(scope="session")
def multilevel(fitted, table):
    return fitted("event ~ x + (1 + x | g)", table, "bernoulli")


@pytest.fixture(scope="session")
def linear_probability(fitted):
    return fitted("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial", "identity")
