"""Run every experiment, or those whose names match, and print a table. Fails if the ranks are not uniform."""

import argparse
import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pandas as pd
from scipy import stats

from benchmarks.calibration.ranks import EXPERIMENTS, PLANTED, run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--replicates", type=int, help="of each experiment, in place of its own number")
    arguments = parser.parse_args()
    everything = EXPERIMENTS | PLANTED
    names, found = [name for name in everything if re.search(arguments.only, name)], {}
    print("| experiment | replicates | quantities | least p-value |\n| --- | --- | --- | --- |")
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn")) as pool:
        for name, p in zip(names, pool.map(partial(run, replicates=arguments.replicates), names), strict=True):
            found[name], worst = p, p.idxmin().replace("|", r"\|")
            title = f"planted error: {name}" if name in PLANTED else name
            replicates = arguments.replicates or everything[name].replicates
            print(f"| {title} | {replicates} | {len(p)} | {p.min():.2g} (`{worst}`) |", flush=True)
    sound = pd.concat([p for name, p in found.items() if name not in PLANTED])
    limit = 0.01 / len(sound)
    print(
        f"\n{len(sound)} tests: {(sound < 0.05).sum()} under 0.05, where chance gives {0.05 * len(sound):.0f}; "
        f"the least is {sound.min():.2g}, against a limit of {limit:.1g}. "
        f"Their own uniformity has p = {stats.kstest(sound, 'uniform').pvalue:.2g}."
    )
    return any((p.min() < limit) != (name in PLANTED) for name, p in found.items())


if __name__ == "__main__":
    sys.exit(main())
