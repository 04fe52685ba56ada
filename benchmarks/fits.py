"""Effective draws per second of a default fit in a new process, beside the peers'.

The clock runs from building the model to holding the draws. The effective draws are the least bulk or
tail ESS of any parameter, as ArviZ or R's posterior package counts them.
"""

import argparse
import importlib
import re

from benchmarks.measure import (
    Failed,
    NoResult,
    OutOfTime,
    add_limits,
    apart,
    attempt,
    figure,
    in_r,
    least_ess,
    row,
    timed,
)
from benchmarks.real import CLASSIC
from benchmarks.workloads import FAMILIES, WORKLOADS, fit_bambi, fit_pmglm

REAL = {name: model for name, model in CLASSIC.items() if not model.smooth}
MODELS = WORKLOADS | REAL


def one(tool, name, seed, options):
    importlib.import_module(tool)
    arguments = (MODELS[name], MODELS[name].table(seed), seed)
    fit = {
        "pmglm": lambda: fit_pmglm(*arguments, **options).idata,
        "bambi": lambda: fit_bambi(*arguments, **options)[1],
    }
    seconds, tree = timed(fit[tool])
    return {"seconds": seconds, "ess": least_ess(tree)}


def by_r(tool, name, arguments, limits):
    """None where the tool lacks the model."""
    workload = MODELS[name]
    family = (workload.link or "logit") if workload.family == "bernoulli" else workload.family
    lacks = tool == "MCMCpack" and (workload.groups or family == "negative_binomial")
    if not arguments.rscript or name in FAMILIES or workload.second or lacks:
        return None
    words = (workload.table(arguments.seed), workload.formula, family, arguments.seed)
    return attempt(in_r, arguments.rscript, "peers.R", tool, *words, **limits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression")
    parser.add_argument("--rscript", help="an Rscript that has rstanarm and MCMCpack")
    parser.add_argument("--real", action="store_true", help="time real multilevel tables in place of simulated ones")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--warm", action="store_true", help="only fill Bambi's compile cache, with short fits")
    add_limits(parser, timeout=60)
    arguments = parser.parse_args()
    limits = {"timeout": arguments.timeout, "memory": arguments.memory}
    row("model", "pmglm", "Bambi", "rstanarm", "MCMCpack", "ratio to the best", header=True)
    for name in filter(re.compile(arguments.only).search, REAL if arguments.real else WORKLOADS):
        options = {"draws": 10, "tune": 10} if arguments.warm else {}
        _, ours = (apart("fits:one", "pmglm", name, arguments.seed, {}) for _ in range(2))  # the first may compile
        peers = [attempt(apart, "fits:one", "bambi", name, arguments.seed, options, **limits)]
        if not arguments.warm:
            peers += [by_r(tool, name, arguments, limits) for tool in ("rstanarm", "MCMCpack")]
            row(name, *map(cell, [ours, *peers]), ratio(ours, peers, arguments.timeout))


def _rate(result):
    return result["ess"] / result["seconds"]


def ratio(ours, peers, timeout):
    """A peer that broke might have been the best. One that was stopped is credited with 4,000 effective draws."""
    if any(isinstance(peer, Failed) for peer in peers):
        return "unknown"
    best = max((_rate(peer) for peer in peers if isinstance(peer, dict)), default=0)
    if any(isinstance(peer, OutOfTime) for peer in peers) and (bound := 4000 / timeout) > best:
        return f"over {figure(_rate(ours) / bound)}"
    return figure(_rate(ours) / best) if best else ""


def cell(result):
    if result is None or isinstance(result, NoResult):
        return str(result or "")
    return f"{figure(_rate(result))} ({figure(result['seconds'])} s)"


if __name__ == "__main__":
    main()
