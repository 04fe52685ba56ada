"""Group effects that are correlated across formulas."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.features.race import Race, model, real


def _hurdle(table):
    """Non-centred, with the hurdle's two halves written apart."""
    import pymc as pm

    codes, levels = pd.factorize(table.BROOD)
    x, y = (table.cHEIGHT / table.cHEIGHT.std()).to_numpy(), table.TICKS.to_numpy()
    with pm.Model() as graph:
        beta = pm.Normal("beta", [[2.2, 0], [0, 0]], [[3.5], [6.2]], shape=(2, 2))
        sd, rho = pm.Exponential("sd", [1, 1 / 0.6]), 2 * pm.Beta("partial", 2, 2) - 1
        z = pm.Normal("z", shape=(2, len(levels)))
        a = pm.Deterministic("a", sd[0] * z[0])
        b = pm.Deterministic("b", sd[1] * (rho * z[0] + pm.math.sqrt(1 - rho**2) * z[1]))
        pm.Bernoulli("any", logit_p=beta[1, 0] + beta[1, 1] * x + b[codes], observed=y > 0)
        some = np.flatnonzero(y)
        eta = beta[0, 0] + beta[0, 1] * x[some] + a[codes[some]]
        pm.Potential("counts", y[some] * eta - pm.math.exp(eta) - pm.math.log1mexp(-pm.math.exp(eta)))
    return graph


RACES = {
    "groups across mu and pi, grouse ticks": Race(
        partial(real, "lme4/grouseticks"),
        model("TICKS ~ cHEIGHT + (1 | p | BROOD)", "hurdle_poisson", formulas={"pi": "~ cHEIGHT + (1 | p | BROOD)"}),
        pymc=_hurdle,
    ),
}
