"""Predictors that are missing, or measured with error."""

import numpy as np

from benchmarks.features.race import Race, model, real

COMPLETE, INCOMPLETE = ["npreg", "glu", "ped", "age"], ["bmi", "bp", "skin"]


def pima():
    """Diabetes in 300 women, of whom 100 lack a measurement."""
    table = real("MASS/Pima.tr2")
    return table.assign(y=1 * (table["type"] == "Yes"))


def hitters():
    """The pay of 263 baseball players. A season's batting average measures skill with a binomial error."""
    table = real("ISLR/Hitters").dropna()
    average = table.Hits / table.AtBat
    return table.assign(y=np.log(table.Salary), average=average, s=np.sqrt(0.26 * 0.74 / table.AtBat))


def _standardised(columns):
    return ((columns - columns.mean()) / columns.std()).to_numpy()


def imputing(table):
    """A chain of normal regressions on standardised columns, with the missing values non-centred."""
    import pymc as pm
    import pytensor.tensor as pt

    x = pt.as_tensor(_standardised(table[COMPLETE]))
    with pm.Model() as graph:
        for k, name in enumerate(INCOMPLETE, len(COMPLETE)):
            values, sd = _standardised(table[name]), pm.Gamma(f"{name}_sigma", 2, 2)
            lost, seen = np.flatnonzero(np.isnan(values)), np.flatnonzero(~np.isnan(values))
            mean = pm.Normal(f"{name}_Intercept", 0, 3.5) + x @ pm.Normal(f"{name}_beta", 0, 3.5, shape=k)
            pm.Normal(f"{name}_seen", mean[seen], sd, observed=values[seen])
            drawn = mean[lost] + sd * pm.Normal(f"{name}_z", shape=len(lost))
            x = pt.concatenate([x, pt.as_tensor(np.nan_to_num(values))[lost].set(drawn)[:, None]], axis=1)
        eta = pm.Normal("Intercept", 0, 5) + x @ pm.Normal("beta", 0, 5, shape=len(COMPLETE + INCOMPLETE))
        pm.Bernoulli("y", logit_p=eta, observed=table.y.to_numpy())
    return graph


def correcting(table):
    """The true values are non-centred about their mean given the measurement."""
    import pymc as pm

    y, x, years = (_standardised(column) for column in (table.y, table.average, np.log(table.Years)))
    s = (table.s / table.average.std()).to_numpy()
    with pm.Model() as graph:
        mean = pm.Normal("x_Intercept", 0, 3.5) + pm.Normal("x_years", 0, 3.5) * years
        sd = pm.Gamma("x_sigma", 2, 2)
        pm.Normal("x", mean, pm.math.sqrt(sd**2 + s**2), observed=x)
        share = sd**2 / (sd**2 + s**2)
        true = mean + share * (x - mean) + pm.math.sqrt(share) * s * pm.Normal("z", shape=len(x))
        a, b, c = (pm.Normal(name, 0, 3.5) for name in ("Intercept", "average", "years"))
        pm.Normal("y", a + b * true + c * years, pm.Exponential("sigma", 1), observed=y)
    return graph


RACES = {
    "mi(x), Pima.tr2": Race(
        pima,
        model(f"y ~ {' + '.join(COMPLETE + [f'mi({name})' for name in INCOMPLETE])}", "bernoulli"),
        pymc=imputing,
    ),
    "me(x, s), Hitters": Race(hitters, model("y ~ me(average, s) + log(Years)"), pymc=correcting),
}
