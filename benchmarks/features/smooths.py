"""Smooths and Gaussian processes.

Bambi's `hsgp` is given about the basis and boundary that the length scale needs, which pmglm has to find.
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


def process(table, response, x, hsgp, family="gaussian"):
    return Race(
        table,
        model(f"{response} ~ gp({x})", family),
        bambi=model(f"{response} ~ hsgp({x}, {hsgp})", family, library="bambi"),
        options={"target_accept": 0.95},
        point=f"mgcv::gam({response} ~ s({x}, bs = 'gp'), family = {family}(), data = table, method = 'REML')",
    )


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
        rstanarm="rstanarm::stan_gamm4(earnings ~ t2(age, education), Gamma('log'), table, cores = cores, refresh = 0)",
        point="mgcv::gam(earnings ~ te(age, education), Gamma('log'), table, method = 'REML')",
    ),
    "gp(x), mcycle": process(lambda: real("MASS/mcycle"), "accel", "times", "m=30, c=1.5"),
    "gp(x), discoveries": process(lambda: real("datasets/discoveries"), "value", "time", "m=60, c=2", "poisson"),
    "gp(x, z), quakes": process(
        lambda: real("datasets/quakes"), "depth", "long, lat", "m=[36, 20], c=1.4, iso=False, scale=False"
    ),
}
