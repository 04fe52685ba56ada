"""A logit on a table in Parquet, on a cluster of this machine, beside the time that Dask takes to read and sum it.

It also gives each pass's time, and the bytes that it sends to a worker and takes from a partition.
"""

import argparse
import pickle
import tempfile
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import pmglm
from benchmarks.measure import figure, megabytes, row, timed
from pmglm.design.partitioned.passes import Partitions


def partition(number, rows, columns):
    rng = np.random.default_rng(number)
    x = rng.normal(size=(columns, rows))
    y = np.linspace(-0.5, 0.5, columns) @ x - 0.5 > rng.logistic(size=rows)
    return pd.DataFrame({**{f"x{j}": column for j, column in enumerate(x)}, "y": y * 1})


def logged(passes):
    """`Partitions.summed`, with a record of each call."""
    summed = Partitions.summed

    def recorded(self, function, title, *others):
        seconds, result = timed(lambda: summed(self, function, title, *others))
        passes.append((title, seconds, function))
        return result

    return recorded


def race(client, folder, columns):
    table, formula = dd.read_parquet(folder), "y ~ " + " + ".join(f"x{j}" for j in range(columns))
    pmglm.Model(formula, table.partitions[:4], "bernoulli").fit(progressbar=False)  # workers load their kernels
    reading = np.median([timed(lambda: table.sum().compute())[0] for _ in range(3)])
    Partitions.summed = logged(passes := [])
    making, model = timed(lambda: pmglm.Model(formula, table, "bernoulli"))
    fitting, fit = timed(lambda: model.fit(random_seed=1, progressbar=False))
    peaks = megabytes(), max(client.run(megabytes).values())
    print(fit.diagnosis, end="\n\n")
    row("read and sum, s", "Model, s", "fit, s", "ratio", "peak MB: client", "worker", header=True)
    row(*map(figure, (reading, making, fitting, (making + fitting) / reading, *peaks)))
    calls = {
        "effects": lambda: fit.effects("x0"),
        "means": fit.means,
        "loo": fit.loo,
        "check": fit.check,
        "predict, summed": lambda: fit.predict().sum().compute(),
        "latent, summed": lambda: fit.latent().sum().compute(),
    }
    print()
    row("pass", "s", "kB to each worker", "kB from a partition", header=True)
    first = table.partitions[0].compute()
    for title, seconds, function in passes:
        row(title, figure(seconds), *(figure(len(pickle.dumps(x)) / 1e3) for x in (function, function(first, 0))))
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=50)
    parser.add_argument("--rows", type=int, default=1_000_000, help="in each partition")
    parser.add_argument("--columns", type=int, default=10)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--after", action="store_true", help="time the calls after the fit too")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Client(n_workers=args.workers, threads_per_worker=1, dashboard_address=None) as client,
    ):
        dd.from_map(partial(partition, rows=args.rows, columns=args.columns), range(args.partitions)).to_parquet(
            folder, write_index=False
        )
        calls = race(client, folder, args.columns)
        if args.after:
            print()
            row(*calls, "peak MB of a worker", header=True)
            row(*(figure(timed(call)[0]) for call in calls.values()), figure(max(client.run(megabytes).values())))


if __name__ == "__main__":
    main()
