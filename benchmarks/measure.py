"""Clocks, memory, and running one measurement in a process of its own."""

import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path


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


def command(words, timeout=None, **environment):
    """The JSON on a command's last line of output, or None if it fails or runs out of time."""
    done = subprocess.run(
        ["timeout", str(timeout or 0), *map(str, words)], capture_output=True, text=True, env=os.environ | environment
    )
    if done.returncode not in (0, 124):
        print(f"failed: {' '.join(map(str, words[-3:]))}: {done.stderr.strip()[-300:]}", file=sys.stderr)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def apart(target, *arguments, timeout=None, **environment):
    """The result of `module:function` in this folder, called in a new process."""
    return command([sys.executable, "-m", "benchmarks.measure", target, json.dumps(arguments)], timeout, **environment)


def row(*cells, header=False):
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |" + ("\n|" + " --- |" * len(cells) if header else ""), flush=True)


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


if __name__ == "__main__":
    module, function = sys.argv[1].split(":")
    print(json.dumps(getattr(importlib.import_module(f"benchmarks.{module}"), function)(*json.loads(sys.argv[2]))))
