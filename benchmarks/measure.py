"""Clocks, memory, and running one measurement in a process of its own.

Peak memory and the limits on a process need Linux. The calibration and the sweep use neither.
"""

import importlib
import json
import os
import pkgutil
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

MEMORY = round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2e9, 1) if sys.platform == "linux" else None
"""The gigabytes that a measurement may take: half of the machine's."""


class NoResult(Exception):
    """Why a measurement gave nothing, in words for a table."""


class Failed(NoResult):
    """It broke, which says nothing of its speed."""


class OutOfTime(NoResult):
    pass


class OutOfMemory(NoResult):
    pass


def timed(function):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def megabytes(field="VmHWM"):
    """This process's peak memory or, with "VmRSS", its present memory. Linux only."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def timed_with_memory(function):
    """The seconds that a call takes, and the most memory that it adds."""
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = megabytes("VmRSS")
    return timed(function)[0], megabytes() - before


def least_ess(tree, most=None):
    """The least bulk or tail ESS of any parameter or, of a longer vector, of the `most` evenly spaced elements."""
    import arviz

    draws = tree["posterior"].to_dataset()
    if most:
        lengths = {dim: size for dim, size in draws.sizes.items() if dim not in ("chain", "draw")}
        draws = draws.thin({dim: max(-(-size // most), 1) for dim, size in lengths.items()})
    sizes = [*arviz.ess(draws).values(), *arviz.ess(draws, method="tail", prob=(0.05, 0.95)).values()]
    return min(float(size.min()) for size in sizes)


def command(words, timeout=None, memory=MEMORY, **environment):
    """The JSON on a command's last line of output. With its children it may take these seconds and gigabytes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+", errors="replace") as errors:
        child = subprocess.Popen(
            list(map(str, words)), stdout=output, stderr=errors, env=os.environ | environment, process_group=0
        )
        try:
            _watch(child, timeout, memory)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        output.seek(0), errors.seek(0)
        if not child.returncode:
            return json.loads(output.read().splitlines()[-1])
        complaint = errors.read().strip()[-1000:]
    if child.returncode == -signal.SIGALRM:
        raise OutOfTime("stopped")
    if re.search("MemoryError|cannot allocate|bad_alloc", complaint):
        raise OutOfMemory("out of memory")
    print(f"{' '.join(map(str, words))} failed:\n{complaint}", file=sys.stderr)
    raise Failed(f"FAILED with status {child.returncode}")


def _watch(child, timeout, memory):
    """Wait for the child. Resident memory is watched, since a limit on addresses would break threads and compilers."""
    start = time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.wait(0.25)
        if _resident(child.pid) > memory * 1e9:
            raise OutOfMemory(f"over {memory:g} GB")
        if timeout and time.monotonic() - start > timeout:
            raise OutOfTime(f"over {timeout:g} s")


def _resident(group):
    """The bytes that a group of processes holds."""
    pages = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has ended
            if os.getpgid(int(pid)) == group:
                pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def apart(target, *arguments, python=sys.executable, **options):
    """The result of `module:function` in this folder, called in a new process, with the options of `command`."""
    return command([python, "-m", "benchmarks.measure", target, json.dumps(arguments)], **options)


def in_r(rscript, script, tool, table, *arguments, **options):
    """The result of an R script in this folder, which is given a tool, a table's file and these arguments."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        return command([rscript, Path(__file__).parent / script, tool, file.name, *arguments], **options)


def attempt(measurement, *arguments, **options):
    """The measurement's result, or the `NoResult` that says why it has none."""
    try:
        return measurement(*arguments, **options)
    except NoResult as reason:
        return reason


def gathered(package, name):
    """The union of the dicts that have this name in a package's modules."""
    modules = [module.name for module in pkgutil.iter_modules(importlib.import_module(package).__path__)]
    found = [getattr(importlib.import_module(f"{package}.{m}"), name, {}) for m in modules if m != "__main__"]
    return {key: value for each in found for key, value in each.items()}


def add_limits(parser, timeout):
    parser.add_argument("--timeout", type=int, default=timeout, help="seconds after which a process is stopped")
    parser.add_argument("--memory", type=float, default=MEMORY, help="gigabytes at which a process is stopped")


def row(*cells, header=False):
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |" + ("\n|" + " --- |" * len(cells) if header else ""), flush=True)


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


if __name__ == "__main__":
    module, function = sys.argv[1].split(":")
    print(json.dumps(getattr(importlib.import_module(f"benchmarks.{module}"), function)(*json.loads(sys.argv[2]))))
