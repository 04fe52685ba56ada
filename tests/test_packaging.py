"""The conda environment and the workflow say what pyproject.toml says."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


PROJECT = tomllib.loads(text("pyproject.toml"))["project"]


def test_conda_is_asked_for_the_same_versions():
    conda = set(re.findall(r"^  - (\S+)", text("environment.yml").replace("matplotlib-base", "matplotlib"), re.M))
    by_pip = {re.split("[<>]", line)[0] for line in set(PROJECT["dependencies"]) - conda}
    assert by_pip == {"nutpie", "pymc", "pytensor"}


def test_the_workflow_runs_every_python_that_is_claimed():
    claimed = re.findall(r"Python :: (3\.\d+)", "\n".join(PROJECT["classifiers"]))
    (matrix,) = re.findall(r"python: \[(.*)\]", text(".github/workflows/tests.yml"))
    assert re.findall(r"3\.\d+", matrix) == claimed
    assert PROJECT["requires-python"] == f">={claimed[0]}"
