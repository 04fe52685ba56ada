"""Smooths and Gaussian processes.

Bambi 0.21's `hsgp` passes an argument that PyMC 6 lacks, so the peer is PyMC's own `HSGP`. It is given about the basis
and boundary that the length scale needs, which pmglm has to find.
"""

from benchmarks.features.race import Race, model, real


def smooth(table, formula, family="gaussian", in_r="gaussian()", formula_in_r=None, knots="NULL"):
    common = f"{formula_in_r or formula}, family = {in_r}, data = table, knots = {knots}"
    return Race(
        table,
        model(formula, family),
        rstanarm=f"rstanarm::stan_gamm4({common}, cores = cores, refresh = 0)",
        point=f"mgcv::gam({common}, method = 'REML')",
    )


def process(table, response, inputs, m, c, family="gaussian"):
    x = ", ".join(inputs)
    return Race(
        table,
        model(f"{response} ~ gp({x})", family),
        pymc=lambda table: hilbert(table[inputs].to_numpy(), table[response].to_numpy(), m, c, family),
        options={"target_accept": 0.95},
        point=f"mgcv::gam({response} ~ s({x}, bs = 'gp'), family = {family}(), data = table, method = 'REML')",
    )


def hilbert(x, y, m, c, family):
    """PyMC's own approximation, under pmglm's priors for the scales."""
    import numpy as np
    import pymc as pm

    (level, unit), inputs = (y.mean(), y.std()) if family == "gaussian" else (np.log(y.mean()), 1.0), x.shape[1]
    median, spread = (0.25, 1.0) if inputs == 1 else (0.5, 0.7)
    with pm.Model() as graph:
        lengths = pm.LogNormal("lengthscale", np.log(median * np.ptp(x, axis=0)), spread)
        covariance = pm.HalfStudentT("sd", nu=3, sigma=2.5 * unit) ** 2 * pm.gp.cov.ExpQuad(inputs, ls=lengths)
        basis, sds = pm.gp.HSGP(m=m, c=c, cov_func=covariance).prior_linearized(x)
        eta = pm.Normal("Intercept", level, 2.5 * unit) + (basis - basis.mean(axis=0)) @ (
            sds * pm.Normal("z", shape=int(np.prod(m)))
        )
        if family == "gaussian":
            pm.Normal("y", eta, pm.Exponential("sigma", 1 / unit), observed=y)
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=y)
    return graph


def births():
    """The births in the United States on each of 7,305 days."""
    table = real("mosaicData/Births")
    return table.assign(day=table.day_of_year, when=table.year + table.day_of_year / 366)[["births", "day", "when"]]


def wages():
    return real("AER/CPSSW8")[["earnings", "age", "education"]]


RACES = {
    "s(x), mcycle": smooth(lambda: real("MASS/mcycle"), "accel ~ s(times)"),
    "s(x, z), quakes": smooth(lambda: real("datasets/quakes"), "depth ~ s(long, lat)"),
    "a cycle, births": smooth(
        births,
        "births ~ s(when) + s(day, bs='cc', range=[0, 366])",
        formula_in_r="births ~ s(when) + s(day, bs = 'cc')",
        knots="list(day = c(0, 366))",
    ),
    # rstanarm cannot take te(), whose penalties overlap, so it gets mgcv's nearest kin.
    "te(x, z), earnings": Race(
        wages,
        model("earnings ~ te(age, education)", "gamma"),
        rstanarm="rstanarm::stan_gamm4(earnings ~ t2(age, education), family = Gamma('log'), data = table, "
        "cores = cores, refresh = 0)",
        point="mgcv::gam(earnings ~ te(age, education), Gamma('log'), table, method = 'REML')",
    ),
    "gp(x), mcycle": process(lambda: real("MASS/mcycle"), "accel", ["times"], [30], 1.5),
    "gp(x), discoveries": process(lambda: real("datasets/discoveries"), "value", ["time"], [60], 2, "poisson"),
    "gp(x, z), quakes": process(lambda: real("datasets/quakes"), "depth", ["long", "lat"], [36, 20], 1.4),
}
