"""Effective draws per second of a default fit in a new process, beside the peers'.

The clock runs from building the model to holding the draws. The effective draws are the least bulk or
tail ESS of any parameter, as ArviZ or R's posterior package counts them.
"""

import argparse
import importlib
import re
import tempfile
from pathlib import Path

from benchmarks.measure import apart, command, figure, row, timed
from benchmarks.workloads import FAMILIES, WORKLOADS, fit_bambi, fit_pmglm


def one(tool, name, seed, options):
    import arviz

    importlib.import_module(tool)
    arguments = (WORKLOADS[name], WORKLOADS[name].table(seed), seed)
    fit = {
        "pmglm": lambda: fit_pmglm(*arguments, **options).idata,
        "bambi": lambda: fit_bambi(*arguments, **options)[1],
    }
    seconds, tree = timed(fit[tool])
    draws = tree["posterior"].to_dataset()
    sizes = [*arviz.ess(draws).values(), *arviz.ess(draws, method="tail", prob=(0.05, 0.95)).values()]
    return {"seconds": seconds, "ess": min(float(size.min()) for size in sizes)}


def in_r(tool, name, arguments):
    workload = WORKLOADS[name]
    family = (workload.link or "logit") if workload.family == "bernoulli" else workload.family
    lacks = tool == "MCMCpack" and (workload.groups or family == "negative_binomial")
    if not arguments.rscript or name in FAMILIES or workload.second or lacks:
        return {}
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        workload.table(arguments.seed).to_csv(file.name, index=False)
        script = Path(__file__).with_name("peers.R")
        return command(
            [arguments.rscript, script, tool, file.name, workload.formula, family, arguments.seed], arguments.timeout
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression")
    parser.add_argument("--rscript", help="an Rscript that has rstanarm and MCMCpack")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout", type=int, default=60, help="seconds after which a peer's process is stopped")
    parser.add_argument("--warm", action="store_true", help="only fill Bambi's compile cache, with short fits")
    arguments = parser.parse_args()
    row("model", "pmglm", "Bambi", "rstanarm", "MCMCpack", "ratio to the best", header=True)
    for name in filter(re.compile(arguments.only).search, WORKLOADS):
        options = {"draws": 10, "tune": 10} if arguments.warm else {}
        _, ours = (apart("fits:one", "pmglm", name, arguments.seed, {}) for _ in range(2))  # the first may compile
        peers = [apart("fits:one", "bambi", name, arguments.seed, options, timeout=arguments.timeout)]
        if not arguments.warm:
            peers += [in_r(tool, name, arguments) for tool in ("rstanarm", "MCMCpack")]
            best = max((_rate(peer) for peer in peers if peer), default=None)
            row(name, *map(_cell, [ours, *peers]), figure(_rate(ours) / best) if best else "")


def _rate(result):
    return result["ess"] / result["seconds"]


def _cell(result):
    if not result:
        return "no result" if result is None else ""
    return f"{figure(_rate(result))} ({figure(result['seconds'])} s)"


if __name__ == "__main__":
    main()
