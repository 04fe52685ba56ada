"""Known standard errors, and precisions."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.features.race import Race, model, real

TALL = 100_000


def polls():
    """Clinton's lead in 4,207 polls, with its sampling error."""
    table = real("dslabs/polls_us_election_2016").dropna(subset="samplesize")
    first, second = table.rawpoll_clinton / 100, table.rawpoll_trump / 100
    error = np.sqrt((first + second - (first - second) ** 2) / table.samplesize)
    days = (pd.to_datetime(table.enddate) - pd.Timestamp("2016-11-08")).dt.days
    columns = {"y": 100 * (first - second), "s": 100 * error, "n": table.samplesize, "x": days / 100}
    return pd.DataFrame(columns | {"study": table.pollster, "state": table.state}).reset_index(drop=True)


def estimates(rows):
    """Twenty estimates from each study."""
    rng = np.random.default_rng(0)
    study, x, n = rng.integers(rows // 20, size=rows), rng.normal(size=rows), rng.integers(10, 400, rows)
    y = rng.normal(0.3 + 0.1 * x + rng.normal(0, 0.2, rows // 20)[study], 2 / np.sqrt(n))
    return pd.DataFrame({"y": y, "s": 2 / np.sqrt(n), "n": n, "x": x, "study": [f"s{k}" for k in study]})


def costs(rows):
    """Mean claims, each of n."""
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=(rows, 5)), 1 + rng.poisson(rng.gamma(1, 5, rows))
    y = rng.gamma(0.7 * n, np.exp(7 + x @ [0.3, -0.2, 0.1, 0.05, 0]) / (0.7 * n))
    return pd.DataFrame(x, columns=list("abcde")).assign(y=y, n=n)


def _normal(table, sd, grouped):
    """y ~ x, with this function of sigma as each row's sd, and perhaps an effect for each study."""
    import pymc as pm

    with pm.Model() as graph:
        beta, unit = pm.Normal("beta", 0, 10 * table.y.std(), shape=2), table.y.std()
        mu = beta[0] + beta[1] * (table.x - table.x.mean()).to_numpy()
        if grouped:
            codes, levels = pd.factorize(table.study)
            mu += pm.Normal("effects", 0, pm.Exponential("tau", 1 / unit), shape=len(levels))[codes]
        pm.Normal("y", mu, sd(lambda: pm.HalfNormal("sigma", 100 * unit)), observed=table.y)
    return graph


def _by_study(table):
    return _normal(table, lambda _: table.s.to_numpy(), True)


def _with_sigma(table):
    return _normal(table, lambda sigma: (sigma() ** 2 + table.s.to_numpy() ** 2) ** 0.5, False)


def _offset_formula(formula, dispersion, offset, **options):
    def build(table):
        import bambi

        formulas = bambi.Formula(formula, f"{dispersion} ~ 1 + offset(shift)")
        return bambi.Model(formulas, table.assign(shift=offset * np.log(table.n)), **options)

    return build


_TMB = "glmmTMB::glmmTMB({}, table, dispformula = ~ {})"
_COSTS = "y ~ a + b + c + d + e"

RACES = {}
for _size, _table in {"polls": polls, "100,000 rows": partial(estimates, TALL)}.items():
    RACES[f"se(), by study, {_size}"] = Race(
        _table,
        model("se(y, s) ~ x + (1 | study)"),
        pymc=_by_study,
        point=_TMB.format("y ~ x + (1 | study)", "offset(log(s)), map = list(betadisp = factor(NA))"),
    )
    RACES[f"se(sigma=True), {_size}"] = Race(
        _table,
        model("se(y, s, sigma=True) ~ x"),
        pymc=_with_sigma,
        point="table$row <- seq_len(nrow(table)); "
        + _TMB.format("y ~ x + (1 | row)", "offset(log(s)), map = list(betadisp = factor(NA))"),
    )
    RACES[f"precision, gaussian by study, {_size}"] = Race(
        _table,
        model("y ~ x + (1 | study)", precision="n"),
        bambi=_offset_formula("y ~ x + (1 | study)", "sigma", -0.5),
        point=_TMB.format("y ~ x + (1 | study)", "offset(-log(n) / 2)"),
    )
for _rows in (5_000, TALL):
    RACES[f"precision, gamma, {_rows:,} rows"] = Race(
        partial(costs, _rows),
        model(_COSTS, "gamma", precision="n"),
        bambi=_offset_formula(_COSTS, "alpha", 1.0, family="gamma", link={"mu": "log", "alpha": "log"}),
        point=_TMB.format(_COSTS, "offset(log(n)), family = Gamma('log')"),
    )
