"""Monotonic effects and the R2-D2 prior. Bambi has neither."""

import numpy as np
import pandas as pd

from benchmarks.features.race import Race, model, real

EXPOSURES = ("agegp", "alcgp", "tobgp")


def esoph():
    table = real("datasets/esoph")
    return table.assign(**{name: pd.factorize(table[name])[0] for name in EXPOSURES})


def monotonic_in_pymc(table):
    import pymc as pm
    import pytensor.tensor as pt

    with pm.Model() as graph:
        eta = pm.Normal("Intercept", -1.4, 10)
        for name in EXPOSURES:
            level = table[name].to_numpy()
            climbed = np.tri(level.max() + 1, level.max(), -1)
            centred = climbed - climbed[level].mean(axis=0)
            steps = pm.Normal(name, 0, 8) * pm.Dirichlet(f"{name}_share", np.ones(level.max()))
            eta += pt.dot(centred, steps)[level]
        pm.Binomial("y", (table.ncases + table.ncontrols).to_numpy(), logit_p=eta, observed=table.ncases.to_numpy())
    return graph


def genes():
    """One gene's expression in 64 cell lines, and that of 300 others."""
    return real("ISLR/NCI60").iloc[:, :301].set_axis(["y", *(f"g{k}" for k in range(300))], axis=1)


def r2d2(table):
    import pmglm

    return pmglm.Model("y ~ .", table, priors={"coefficients": pmglm.R2D2()})


def r2d2_in_pymc(table):
    """Standardised and not centred, as brms writes it."""
    import pymc as pm

    y, x = table.y.to_numpy(), table.drop(columns="y").to_numpy(float)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    with pm.Model() as graph:
        sigma, r2 = pm.Exponential("sigma", 1 / y.std()), pm.Beta("R2", 1, 2)
        phi = pm.Dirichlet("phi", np.full(x.shape[1], 0.5))
        b = pm.Deterministic("b", pm.Normal("z", shape=x.shape[1]) * sigma * pm.math.sqrt(phi * r2 / (1 - r2)))
        pm.Normal("y", pm.Normal("Intercept", y.mean(), 2.5 * y.std()) + x @ b, sigma, observed=y)
    return graph


RACES = {
    "mo(x), esoph": Race(
        esoph,
        model("cbind(ncases, ncontrols) ~ mo(agegp) + mo(alcgp) + mo(tobgp)", "binomial"),
        pymc=monotonic_in_pymc,
    ),
    "R2D2, Boston": Race(
        lambda: real("MASS/Boston").rename(columns={"medv": "y"}),
        r2d2,
        pymc=r2d2_in_pymc,
        options={"target_accept": 0.9},
    ),
    "R2D2, NCI60": Race(genes, r2d2, pymc=r2d2_in_pymc, options={"target_accept": 0.95}),
}
