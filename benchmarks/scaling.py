"""Seconds and added memory of each call as the rows grow, and the largest fits."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import apart, figure, megabytes, row, timed, timed_with_memory
from benchmarks.workloads import Workload, fit_pmglm


def calls(rows, skipped):
    import statsmodels.formula.api as smf

    import pmglm

    workload = Workload("bernoulli", rows, 10, link="probit")
    table = workload.table()
    model, fit = pmglm.Model(workload.formula, table, "bernoulli", "probit"), fit_pmglm(workload, table, 0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fit.nc"
        available = {
            "`Model(...)`": model.replace,
            "`Model(...).mle()`": lambda: model.replace().mle().summary(),
            "statsmodels' `probit(...).fit()`": lambda: smf.probit(workload.formula, table).fit(disp=0).bse,
            **{f"`{name}`": getattr(fit, name) for name in ("latent", "predict", "check", "residuals", "loo")},
            "`save`": lambda: fit.save(path),
            "`load`": lambda: pmglm.load(path),
        }
        return {name: timed_with_memory(call) for name, call in available.items() if name.strip("`") not in skipped}


def tall():
    """The fit, and the floor: the exact log-likelihood of its draws, by matrix products and a compiled kernel."""

    workload = Workload("bernoulli", 1_000_000, 20)
    table = workload.table()
    seconds, fit = timed(lambda: fit_pmglm(workload, table, 0))
    peak = megabytes()
    floor, _ = timed(lambda: sum(fit._posterior.map(lambda b: fit._spec.family.compiled("log_density", b.at).sum(0))))
    return f"{figure(seconds)} s, {seconds / floor:.1f} times the floor of {figure(floor)} s; {_quality(fit, peak)}"


def grouped():
    workload = Workload("bernoulli", 200_000, 3, groups=(10_000,))
    table = workload.table()
    seconds, fit = timed(lambda: fit_pmglm(workload, table, 0))
    return f"{figure(seconds)} s; {_quality(fit, megabytes())}"


def building():
    import pmglm

    workload = Workload("gaussian", 1_000_000, 20, levels=50)
    table = workload.table()
    seconds, added = timed_with_memory(lambda: pmglm.Model(workload.formula, table))
    return f"{figure(seconds)} s; {added / (8 * 70 * 1e6 / 2**20):.1f} times the matrix in memory"


def _quality(fit, peak):
    return f"least ESS {np.min(fit.diagnosis.judged_ess):,.0f}; {peak:,.0f} MB at the peak, table included"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--skip", nargs="*", default=[])
    arguments = parser.parse_args()
    if found := [apart("scaling:calls", rows, arguments.skip) for rows in arguments.rows]:
        row("call", *(f"{rows:,} rows" for rows in arguments.rows), header=True)
        for name in found[0]:
            row(name, *(f"{figure(at[name][0])} s, {at[name][1]:.0f} MB" for at in found))
    print()
    row("job", "result", header=True)
    jobs = {
        "tall": "fit a logit of 1,000,000 x 20",
        "grouped": "fit a logit of 200,000 rows in 10,000 groups",
        "building": "build a model of 1,000,000 x 20 and a 50-level factor",
    }
    for name, title in jobs.items():
        if name not in arguments.skip:
            row(title, apart(f"scaling:{name}"))


if __name__ == "__main__":
    main()
