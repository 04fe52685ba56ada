"""Series, maps and kin. Bambi has none of them, so each peer is a PyMC model in the form that suits its table."""

import numpy as np
import pandas as pd
from scipy import signal, sparse
from scipy.sparse import csgraph

from benchmarks.features.race import Race, model, real


def _with_matrix(formula, family, matrix):
    return lambda table: model(formula, family, matrices={"M": matrix(table)})(table)


def _scale(pm, name, table):
    return pm.Exponential(name, scale=table.y.std())


# ---- series


def _ovary():
    table = real("nlme/Ovary").assign(y=lambda d: d.follicles, step=lambda d: d.groupby("Mare").cumcount())
    return table.assign(a=np.sin(2 * np.pi * table.Time), b=np.cos(2 * np.pi * table.Time))


def _ovary_in_pymc(table):
    """Each mare's rows are one normal vector, padded to one length, with the process integrated out."""
    import pymc as pm

    y, a, b = (table.pivot(index="Mare", columns="step", values=name).to_numpy() for name in "yab")
    seen, steps = ~np.isnan(y), np.arange(y.shape[1])
    with pm.Model() as graph:
        beta, rho = pm.Normal("beta", [12, 0, 0], 20), pm.Uniform("rho", -1, 1)
        sigma, mare, sd = (_scale(pm, name, table) for name in ("sigma", "mare", "sd"))
        whole = mare**2 + sd**2 * (rho**steps)[abs(steps[:, None] - steps)] + sigma**2 * np.eye(len(steps))
        covariance = whole * (seen[:, None] & seen[..., None]) + ~seen[..., None] * np.eye(len(steps))
        mean = (beta[0] + beta[1] * np.nan_to_num(a) + beta[2] * np.nan_to_num(b)) * seen
        pm.MvNormal("y", mean, covariance, observed=np.nan_to_num(y))
    return graph


def _seatbelts():
    return real("datasets/Seatbelts").assign(y=lambda d: d.DriversKilled, t=lambda d: range(len(d)))


def _seatbelts_in_pymc(table):
    """The counts are large, so the process is centred."""
    import pymc as pm

    with pm.Model() as graph:
        beta, rho, sd = pm.Normal("beta", [5, 0], 3), pm.Uniform("rho", -1, 1), pm.Exponential("sd", 1)
        b = pm.AR("b", rho[None], sd * pm.math.sqrt(1 - rho**2), init_dist=pm.Normal.dist(0, sd), shape=len(table))
        pm.Poisson("y", pm.math.exp(beta[0] + beta[1] * table.law.to_numpy() + b), observed=table.y)
    return graph


def _long_series(length):
    rng = np.random.default_rng(0)
    process = signal.lfilter([0.3], [1, -0.9], rng.normal(size=length))
    return pd.DataFrame({"t": range(length), "y": rng.normal(process, 0.5), "count": rng.poisson(np.exp(1 + process))})


# ---- maps


def _rooks(table):
    """The pairs of cells that share a side."""
    cells = table.pivot(index="row", columns="column", values="area").to_numpy(float)
    pairs = [np.column_stack([side[1:].ravel(), side[:-1].ravel()]) for side in (cells, cells.T)]
    return pd.DataFrame(np.vstack(pairs)).dropna().astype(int)


def _brambles():
    """Canes counted in 15 x 15 cells."""
    canes = real("boot/brambles")
    return _on_grid(np.histogram2d(canes.x, canes.y, 15, [[0, 1], [0, 1]])[0])


def _on_grid(counts):
    row, column = np.indices(counts.shape).reshape(2, -1)
    return pd.DataFrame({"y": counts.ravel(), "row": row, "column": column, "area": range(counts.size)})


def _large_map(side):
    rng, (row, column) = np.random.default_rng(0), np.indices((side, side))
    return _on_grid(rng.poisson(4 * np.exp(rng.normal(0.6 * np.sin(row / 4) * np.cos(column / 5), 0.2))))


def _bym2_in_pymc(table):
    """As in PyMC's own example of BYM2, with the pairs' differences and an exact sum of 0."""
    import pymc as pm

    (one, other), size = _rooks(table).to_numpy().T, len(table)
    laplacian = csgraph.laplacian(sparse.coo_array((np.ones(len(one)), (one, other)), (size, size)), symmetrized=True)
    scale = np.exp(np.log(np.diag(np.linalg.pinv(laplacian.toarray(), hermitian=True, rtol=1e-10))).mean())
    with pm.Model() as graph:
        u, v = pm.ZeroSumNormal("u", 1000, shape=size), pm.Normal("v", shape=size)
        pm.Potential("field", -0.5 * ((u[one] - u[other]) ** 2).sum())
        sd, share = pm.Exponential("sd", 1), pm.Beta("share", 1, 1)
        b = pm.Deterministic("b", sd * (pm.math.sqrt(1 - share) * v + pm.math.sqrt(share / scale) * u))
        pm.Poisson("y", pm.math.exp(pm.Normal("intercept", 1, 3) + b), observed=table.y)
    return graph


# ---- kin


def _galton(rows=None):
    table = real("HistData/GaltonFamilies")[:rows].assign(y=lambda d: d.childHeight, child=lambda d: range(len(d)))
    return table.assign(
        male=1 * (table.gender == "male"), tall=1 * (table.y > table.groupby("gender").y.transform("median"))
    )


def _sibs(table):
    return pd.DataFrame((np.equal.outer(*[table.family.to_numpy(str)] * 2) + np.eye(len(table))) / 2)


def _heights_in_pymc(table):
    """On the matrix's eigenvectors the rows are independent, with the effects integrated out."""
    import pymc as pm

    sizes, axes = np.linalg.eigh(_sibs(table))
    x, y = axes.T @ np.column_stack([np.ones(len(table)), table.male]), axes.T @ table.y.to_numpy()
    with pm.Model() as graph:
        spread = pm.math.sqrt(_scale(pm, "sigma", table) ** 2 + _scale(pm, "sd", table) ** 2 * sizes)
        pm.Normal("y", x @ pm.Normal("beta", [66, 0], 20), spread, observed=y)
    return graph


def _tall_in_pymc(table):
    import pymc as pm

    with pm.Model() as graph:
        b = pm.Exponential("sd", scale=1.8) * (np.linalg.cholesky(_sibs(table)) @ pm.Normal("z", shape=len(table)))
        pm.Bernoulli("y", logit_p=pm.Normal("intercept", 0, 5) + pm.Deterministic("b", b), observed=table.tall)
    return graph


_CAR = _with_matrix("y ~ car(area, M)", "poisson", _rooks)
RACES = {
    "ar, Ovary": Race(
        _ovary,
        model("y ~ a + b + (1 | Mare) + ar(step, by=Mare)"),
        pymc=_ovary_in_pymc,
        point="glmmTMB::glmmTMB(y ~ a + b + (1 | Mare) + ar1(factor(step) + 0 | Mare), table)",
    ),
    "ar, Seatbelts counts": Race(
        _seatbelts,
        model("y ~ law + ar(t)", "poisson"),
        pymc=_seatbelts_in_pymc,
        point="glmmTMB::glmmTMB(y ~ law + ar1(factor(t) + 0 | one), cbind(table, one = 1), poisson)",
    ),
    "car, bramble counts": Race(_brambles, _CAR, pymc=_bym2_in_pymc),
    "gr, Galton's heights": Race(
        _galton, _with_matrix("y ~ male + (1 | gr(child, cov=M))", "gaussian", _sibs), pymc=_heights_in_pymc
    ),
    "gr, Galton's tall children": Race(
        lambda: _galton(300), _with_matrix("tall ~ (1 | gr(child, cov=M))", "bernoulli", _sibs), pymc=_tall_in_pymc
    ),
    **{f"growth of ar, {n:,}": Race(lambda n=n: _long_series(n), model("y ~ ar(t)")) for n in (5000, 50_000)},
    **{
        f"growth of ar, counts, {n:,}": Race(lambda n=n: _long_series(n), model("count ~ ar(t)", "poisson"))
        for n in (5000, 50_000)
    },
    **{f"growth of car, {side**2:,}": Race(lambda side=side: _large_map(side), _CAR) for side in (32, 100)},
}
