"""Compiled code on disk: reused by any formula, and harmless when it is missing, damaged or foreign."""

import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest

import pmglm
from pmglm.compiler import native
from pmglm.compiler.kernel import compile_kernel
from pmglm.numerics import ops
from pmglm.numerics.expression import symbol

FIT = """
import sys, pmglm
from pmglm.compiler import native
if sys.argv[2] == "forbid":
    native._compile = None
table = pmglm.datasets.snoring().assign(k=[0, 1, 1, 0])
print(pmglm.Model(sys.argv[1], table, "binomial").fit(random_seed=1, progressbar=False).summary().to_json())
assert not {"pymc", "pytensor"} & set(sys.modules)
"""


def start(folder, formula, compiling, **variables):
    environment = {**os.environ, **variables, "PMGLM_CACHE_DIR": str(folder)}
    return subprocess.Popen([sys.executable, "-c", FIT, formula, compiling], env=environment, stdout=subprocess.PIPE)


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return text


def test_two_processes_fill_it_and_a_new_formula_compiles_nothing(tmp_path):
    """One of them has Numba's compiler switched off, as for debugging other code."""
    first, second = [start(tmp_path, "prop(cases, n) ~ snoring", "allow", NUMBA_DISABLE_JIT=flag) for flag in "01"]
    assert output(first) == output(second)
    assert b"C(k)[1]" in output(start(tmp_path, "prop(cases, n) ~ log1p(snoring) + C(k)", "forbid"))
    assert {path.suffix for path in tmp_path.iterdir()} == {".bin"}


def test_a_pymc_prior_that_calls_scipy_works_in_a_new_process():
    prior = pmglm.Prior("TruncatedNormal", mu=0, sigma=1, upper=0.5)
    model = pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial", priors={"snoring": prior})
    here = model.fit(random_seed=1, progressbar=False).summary().to_json()
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).fit(random_seed=1).summary().to_json())"
    there = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(model), capture_output=True, check=True)
    assert there.stdout.decode().strip() == here


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Compiles or loads a kernel as a new process would, checks it, and says whether it had to compile."""
    compile_kernel([symbol("x")], [symbol("x")])([1.0], {})
    monkeypatch.setenv("PMGLM_CACHE_DIR", str(tmp_path))
    compilations, compile_ = [], native._compile
    monkeypatch.setattr(native, "_compile", lambda *args: compilations.append(1) or compile_(*args))
    kept = []

    def go(factor=2.0):
        compilations.clear()
        kept.append(native._LOADED)
        monkeypatch.setattr(native, "_LOADED", {})
        kernel = compile_kernel([symbol("x")], [factor * ops.exp(symbol("x"))])
        assert kernel([np.arange(3.0)], {})[0] == pytest.approx(factor * np.exp(np.arange(3)))
        return bool(compilations)

    return go


def test_a_stored_kernel_serves_only_the_same_function(run):
    assert [run(2.0), run(2.0), run(2.0000001)] == [True, False, True]


def test_another_version_or_processor_does_not_read_it(run, monkeypatch):
    run()
    monkeypatch.setattr(native, "_surroundings", lambda: "elsewhere")
    assert run()


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-9] + b"x" + b[-8:]])
def test_a_damaged_file_is_replaced(run, tmp_path, damage):
    run()
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [True, False]


def test_a_file_under_the_wrong_name_is_not_used(run, tmp_path):
    run(2.0), run(3.0)
    first, second = tmp_path.iterdir()
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert [run(2.0), run(3.0)] == [True, True]


def test_a_folder_that_cannot_be_written_costs_only_time(run, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PMGLM_CACHE_DIR", str(tmp_path / "file" / "folder"))
    assert [run(), run()] == [True, True]


def test_a_model_that_pymc_must_compile_names_the_switch_that_stops_it(monkeypatch):
    model = pmglm.Model("y ~ 1", {"y": [0, 1, 1, 0]}, "bernoulli", link="probit", latent="explicit")
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(pmglm.PmglmError, match="NUMBA_DISABLE_JIT"):
        model.fit(sampler="pymc")
