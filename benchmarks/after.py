"""Seconds for the calls after a fit, beside Bambi's, with 4,000 draws.

Bambi samples 1,000 rows either way and is then given the larger table as new data, since the work of
these calls does not depend on where the draws came from. With `--against`, the race is instead with
another commit, on a table of 20 columns.
"""

import argparse
import json
from dataclasses import replace

from benchmarks.commits import run_at
from benchmarks.measure import NoResult, add_limits, apart, attempt, figure, row, timed
from benchmarks.workloads import Workload, fit_bambi, fit_pmglm

MODELS = {"logit": Workload("bernoulli", 1000), "negative binomial": Workload("negative_binomial", 1000)}
TALL = {
    "logit": Workload("bernoulli", 1_000_000, 20),
    "probit": Workload("bernoulli", 1_000_000, 20, "probit"),
    "negative binomial": Workload("negative_binomial", 1_000_000, 20),
    "zero-inflated Poisson": Workload("zero_inflated_poisson", 1_000_000, 20),
}


def ours(model, rows):
    workload = replace(MODELS[model], rows=rows)
    fit = fit_pmglm(workload, workload.table(), 0)
    calls = {
        "predict": fit.predict,
        "effects": lambda: fit.effects("x0"),
        "loo": fit.loo,
        "response draws": lambda: fit.draws("response"),
    }
    return {name: timed(call)[0] for name, call in calls.items()}


def theirs(model, rows, calls):
    import arviz
    import bambi

    workload = MODELS[model]
    fitted, tree = fit_bambi(workload, workload.table(), 0)
    table = workload.table(rows=rows)

    def predict():
        draws = fitted.predict(tree, data=table, inplace=False)["posterior"][fitted.family.likelihood.parent]
        return draws.mean(("chain", "draw")), draws.quantile([0.025, 0.975], ("chain", "draw"))

    def effects():
        fitted.data = table
        return bambi.interpret.slopes(fitted, tree, "x0", average_by="all")

    available = {
        "predict": predict,
        "loo": lambda: arviz.loo(fitted.compute_log_likelihood(tree, data=table, inplace=False)),
        "response draws": lambda: fitted.predict(tree, kind="response", data=table, inplace=False),
        "effects": effects,
    }
    return {name: timed(call)[0] for name, call in available.items() if name in calls}


def by_row(model, rows):
    """Seconds for the calls that summarise every row, once a small fit has loaded their kernels and ArviZ."""
    for size in (300, rows):
        workload = replace(TALL[model], rows=size)
        fit = fit_pmglm(workload, workload.table(), 0)
        seconds = {name: timed(getattr(fit, name))[0] for name in ("latent", "loo", "predict")}
    return seconds


def race(commit, models, sizes):
    row("model", "rows", "call", f"{commit}, s", "HEAD, s", "ratio", header=True)
    for model in models:
        for rows in sizes:
            task = "benchmarks.measure", "after:by_row", json.dumps([model, rows])
            old, new = (run_at(version, *task) for version in (commit, "HEAD"))
            for name in new:
                row(model, f"{rows:,}", name, *map(figure, (old[name], new[name], old[name] / new[name])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+")
    parser.add_argument("--models", nargs="+", help=f"of {list(MODELS)} or, with --against, of {list(TALL)}")
    parser.add_argument(
        "--against", metavar="COMMIT", help="race latent, loo and predict of HEAD against this commit's"
    )
    add_limits(parser, timeout=120)
    arguments = parser.parse_args()
    if arguments.against:
        return race(arguments.against, arguments.models or ["logit"], arguments.rows or [1_000_000])
    limits = {"timeout": arguments.timeout, "memory": arguments.memory}
    row("model", "rows", "call", "pmglm, s", "Bambi, s", "ratio", header=True)
    for model in arguments.models or MODELS:
        for rows in arguments.rows or [1000, 100_000]:
            own, other = apart("after:ours", model, rows), {}
            # On a large table each of Bambi's calls gets a process, since one may run out of memory or time.
            for calls in [list(own)] if rows < 10_000 else [[name] for name in own]:
                found = attempt(apart, "after:theirs", model, rows, calls, **limits)
                other |= dict.fromkeys(calls, found) if isinstance(found, NoResult) else found
            for name, seconds in own.items():
                peer = other[name]
                cells = (peer, "") if isinstance(peer, NoResult) else (figure(peer), figure(peer / seconds))
                row(model, f"{rows:,}", name, figure(seconds), *cells)


if __name__ == "__main__":
    main()
