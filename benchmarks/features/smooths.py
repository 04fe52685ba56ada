"""Smooths and Gaussian processes."""

from benchmarks.features.race import Race, model, real

RACES = {
    "s(x), mcycle": Race(
        lambda: real("MASS/mcycle"),
        model("accel ~ s(times)"),
        rstanarm="rstanarm::stan_gamm4(accel ~ s(times), data = table, cores = cores, refresh = 0)",
        point="mgcv::gam(accel ~ s(times), data = table, method = 'REML')",
    ),
}
