"""Seconds for every call on a fit of 1,000 rows, slowest first. A plot's time includes drawing it."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

import pmglm
from benchmarks.measure import figure, row, timed
from benchmarks.workloads import Workload, fit_pmglm

BARE = (
    *("summary", "ratios", "predict", "latent", "surprising", "check", "residuals", "r2", "loo", "kfold"),
    *("prior_sensitivity", "to_arviz", "plot_ppc", "plot_latent", "plot_residuals", "plot_forest"),
)


def seconds(family, path):
    workload = Workload(family, 1000)
    table = workload.table()
    fit = fit_pmglm(workload, table, 0)
    calls = {name: getattr(fit, name) for name in BARE} | {
        "draws": lambda: fit.draws("response"),
        "effects": lambda: fit.effects("x0"),
        "plot_effect": lambda: fit.plot_effect("x0"),
        "compare": lambda: pmglm.compare({"a": fit, "b": fit}),
        "prior_predictive": pmglm.Model(workload.formula, table, family).prior_predictive,
        "save": lambda: fit.save(path),
        "load": lambda: pmglm.load(path),
    }

    def drawn(call):
        call()
        for number in plt.get_fignums():
            plt.figure(number).canvas.draw()
        plt.close("all")

    for call in calls.values():  # the first use of a family may compile its kernels
        drawn(call)
    return {name: timed(lambda call=call: drawn(call))[0] for name, call in calls.items()}


def main():
    plt.switch_backend("Agg")
    row("family", "the slowest calls, s", header=True)
    for family in ("bernoulli", "negative_binomial", "zero_inflated_poisson"):
        with tempfile.TemporaryDirectory() as folder:
            found = sorted(seconds(family, Path(folder) / "fit.nc").items(), key=lambda item: -item[1])
        row(f"`{family}`", ", ".join(f"`{name}` {figure(value)}" for name, value in found[:3]))


if __name__ == "__main__":
    main()
