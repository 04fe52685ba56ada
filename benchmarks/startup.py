"""Seconds to import, and for the first fit ever, with empty compile caches, beside Bambi's."""

import sys
import tempfile

from benchmarks.measure import apart, command, figure, row

IMPORT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def first_fit(tool, workload):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"PMGLM_CACHE_DIR": folder, "NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        return apart("fits:one", tool, workload, 1, {}, **caches)["seconds"]


def main():
    tools = ("pmglm", "bambi")
    found = {
        "import, best of 3": [min(command([sys.executable, "-c", IMPORT.format(t)]) for _ in range(3)) for t in tools]
    }
    for workload in ("logit, 50 rows", "negative binomial, m = 0.1, 500 rows"):
        found[f"first fit: {workload}"] = [first_fit(tool, workload) for tool in tools]
    row("", "pmglm, s", "Bambi, s", "ratio", header=True)
    for name, (ours, theirs) in found.items():
        row(name, figure(ours), figure(theirs), figure(theirs / ours))


if __name__ == "__main__":
    main()
