"""Effects whose levels are related: in time, on a map, or by descent."""

import functools

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.sparse import csgraph

from benchmarks.calibration.worlds.core import world
from pmglm import Prior


def _response(w, family, covariance, label):
    """One effect for each row, with this covariance. The first is ranked."""
    effects = w.rng.multivariate_normal(np.zeros(w.rows), covariance, method="eigh", check_valid="ignore")
    w.truth[label], eta = effects[0], w.eta + effects
    return w.rng.normal(eta, w("sigma")) if family == "gaussian" else w.rng.poisson(np.exp(eta))


def series(w, family):
    """Two series with gaps."""
    w.formula, name, g = "y ~ x + ar(t, by=g)", "ar(t, by=g)", np.arange(w.rows) % 2
    w.data["g"], w.data["t"] = g, (t := np.arange(w.rows) // 2 + np.arange(w.rows) // 7)
    w.priors[f"cor({name})"], w.truth[f"cor({name})"] = Prior("Uniform", lower=-1, upper=1), w.rng.uniform(-1, 1)
    correlations = w.truth[f"cor({name})"] ** abs(np.subtract.outer(t, t)) * np.equal.outer(g, g)
    return _response(w, family, w(f"sd({name})") ** 2 * correlations, f"{name}[0:0]")


def kin(w, family):
    """Sibs and cousins."""
    w.formula, w.data["g"] = "y ~ x + (1 | gr(g, cov=A))", (g := np.arange(w.rows))
    matrix = 0.5 * np.eye(w.rows) + 0.375 * np.equal.outer(g // 3, g // 3) + 0.125 * np.equal.outer(g // 9, g // 9)
    w.options["matrices"] = {"A": pd.DataFrame(matrix)}
    return _response(w, family, w("sd(1|g)") ** 2 * matrix, "1|g[0]")


@functools.cache
def _map():
    """A grid of 5 by 6, a path of 9 and an island, and the covariance of their scaled field."""
    row, column = np.divmod(np.arange(30), 6)
    parts = [abs(row[:, None] - row) + abs(column[:, None] - column) == 1, np.eye(9, k=1) + np.eye(9, k=-1)]
    inverses = [np.linalg.pinv(csgraph.laplacian(1.0 * part), rtol=1e-10) for part in parts]
    scaled = [inverse / np.exp(np.log(np.diag(inverse)).mean()) for inverse in inverses]
    return linalg.block_diag(*parts, 0), linalg.block_diag(*scaled, 1)


def areas(w, family):
    (neighbours, field), share = _map(), w.rng.beta(2, 2)
    w.formula, w.data["area"], w.options["matrices"] = (
        "y ~ x + car(area, W)",
        range(40),
        {"W": pd.DataFrame(neighbours)},
    )
    w.priors["share(car(area))"], w.truth["share(car(area))"] = Prior("Beta", alpha=2, beta=2), share
    covariance = w("sd(car(area))") ** 2 * ((1 - share) * np.eye(40) + share * field)
    return _response(w, family, covariance, "car(area)[0]")


WORLDS = {
    f"{name}, {family}": world(family, functools.partial(make, family=family), rows=40)
    for name, make in {"ar": series, "known covariance": kin, "car": areas}.items()
    for family in ("gaussian", "poisson")
}
