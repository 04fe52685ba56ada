"""Running this checkout's benchmarks on the pmglm of another commit."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def run_at(commit: str, module: str, *arguments: str, stdin: str | None = None, **environment: str) -> Any:
    """The JSON that `python -m module` prints in a new process, where `pmglm` is that commit's."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "pmglm"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        env = os.environ | environment | {"PYTHONPATH": os.pathsep.join([folder, str(ROOT)])}
        command = [sys.executable, "-m", module, *arguments]
        return json.loads(subprocess.check_output(command, input=stdin, text=True, cwd=folder, env=env))
