"""Seconds for the whole posterior of real models, beside the point estimates of lme4, glmmTMB and mgcv.

Each fit has a new process, and the clock runs from the table to the result. The ratio is the quickest R tool's
time over pmglm's time for 1,000 effective draws: a default fit that has fewer is charged for the shortfall.
"""

import argparse
import re
import statistics
import warnings

from benchmarks.held_out import HELD_OUT
from benchmarks.measure import NoResult, add_limits, apart, attempt, figure, in_r, least_ess, megabytes, row, timed
from benchmarks.real import CLASSIC
from benchmarks.workloads import fit_pmglm

MODELS = CLASSIC | HELD_OUT
WANTED = 1000  # effective draws


def posterior(name, seed):
    import pmglm  # noqa: F401  (importing is not timed)

    table = MODELS[name].table()
    with warnings.catch_warnings(record=True) as said:
        seconds, fit = timed(lambda: fit_pmglm(MODELS[name], table, seed))
    found = {"seconds": seconds, "megabytes": megabytes(), "warned": bool(said)}
    return found | {"ess": least_ess(fit.idata, most=300)}


def ratio(ours, peers):
    """0 if pmglm gave no result, and None if no peer did."""
    if isinstance(ours, NoResult):
        return 0.0
    times = [peer["seconds"] for peer in peers if not isinstance(peer, NoResult)]
    return min(times) / (ours["seconds"] * max(WANTED / ours["ess"], 1)) if times else None


def race(name, arguments):
    """Print a model's row, and return its ratio."""
    model, limits = MODELS[name], {"timeout": arguments.timeout, "memory": arguments.memory}
    for _ in range(arguments.runs):
        if isinstance(ours := attempt(apart, "points:posterior", name, arguments.seed, **limits), NoResult):
            break
    table, tools = model.table(), model.tools if arguments.rscript else ()
    peers = {
        tool: attempt(in_r, arguments.rscript, "points.R", tool, table, model.formula, model.family, **limits)
        for tool in tools
    }
    found = ratio(ours, peers.values())
    details = ["", ""] if isinstance(ours, NoResult) else [figure(ours["ess"]), figure(ours["megabytes"])]
    theirs = ", ".join(f"{tool} {cell(result)}" for tool, result in peers.items())
    row(name, f"{len(table):,}", cell(ours), *details, theirs, "" if found is None else figure(found))
    return found


def cell(result):
    if isinstance(result, NoResult):
        return str(result)
    return f"{figure(result['seconds'])} s" + " (warned)" * result.get("warned", False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression")
    parser.add_argument("--rscript", help="an Rscript that has lme4, glmmTMB and mgcv")
    parser.add_argument("--held-out", action="store_true", help="time the further models, which nothing is tuned to")
    parser.add_argument("--runs", type=int, choices=(1, 2), default=2, help="of pmglm; the first of 2 may compile")
    parser.add_argument("--seed", type=int, default=1)
    add_limits(parser, timeout=600)
    arguments = parser.parse_args()
    row("model", "rows", "pmglm", "least ESS", "peak MB", "point estimate", "ratio", header=True)
    names = filter(re.compile(arguments.only).search, HELD_OUT if arguments.held_out else CLASSIC)
    if ratios := [found for name in names if (found := race(name, arguments)) is not None]:
        mean = statistics.geometric_mean(ratios) if min(ratios) else 0
        print(
            f"\nOf {len(ratios)} ratios, the geometric mean is {figure(mean)} and the least is {figure(min(ratios))}."
        )


if __name__ == "__main__":
    main()
