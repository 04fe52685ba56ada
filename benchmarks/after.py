"""Seconds for the calls after a fit, beside Bambi's, with 4,000 draws.

Bambi samples 1,000 rows either way and is then given the larger table as new data, since the work of
these calls does not depend on where the draws came from.
"""

import argparse
from dataclasses import replace

from benchmarks.measure import NoResult, add_limits, apart, attempt, figure, row, timed
from benchmarks.workloads import Workload, fit_bambi, fit_pmglm

MODELS = {"logit": Workload("bernoulli", 1000), "negative binomial": Workload("negative_binomial", 1000)}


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    add_limits(parser, timeout=120)
    arguments = parser.parse_args()
    limits = {"timeout": arguments.timeout, "memory": arguments.memory}
    row("model", "rows", "call", "pmglm, s", "Bambi, s", "ratio", header=True)
    for model in arguments.models:
        for rows in arguments.rows:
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
