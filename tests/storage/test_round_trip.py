"""All that a saved model or run holds comes back, field by field, whether or not a printed result shows it."""

import dataclasses
import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import pmglm
from pmglm import Model, Prior
from pmglm.inference.diagnosis.report import Run, diagnose
from pmglm.inference.sampling.options import Options
from pmglm.storage import specs
from tests.families.cases import CASES as FAMILIES
from tests.invented import invented, table
from tests.terms import cases

NORMAL = Prior("Normal", mu=1, sigma=2)
# The user's whole table is not saved, and the knots that a family chose come back as if they had been given.
UNSAVED = {"source", "kept", "knots"}


def assert_same(ours, theirs, path="spec"):
    if dataclasses.is_dataclass(theirs):
        assert type(ours) is type(theirs), path
        for name in {field.name for field in dataclasses.fields(theirs)} - UNSAVED:
            assert_same(getattr(ours, name), getattr(theirs, name), f"{path}.{name}")
    elif isinstance(theirs, Mapping):
        assert ours.keys() == theirs.keys(), path
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{path}[{key!r}]")
    elif sparse.issparse(theirs) or isinstance(theirs, sparse.linalg.LinearOperator):
        assert_same(*(each @ np.eye(each.shape[1]) for each in (ours, theirs)), path)
    elif isinstance(theirs, np.ndarray | float) and np.asarray(theirs).dtype == float:
        assert np.shape(ours) == np.shape(theirs), path
        assert np.isclose(ours, theirs, 1e-9, 1e-11, equal_nan=True).all(), path
    elif isinstance(theirs, np.ndarray | pd.Index):
        assert np.array_equal(ours, theirs), path
    elif isinstance(theirs, list | tuple):
        for k, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{path}[{k}]")
    else:
        assert ours == theirs, path


def assert_comes_back(spec):
    description, groups = specs.encode(spec)
    assert_same(specs.decode(json.loads(json.dumps(description)), xr.DataTree.from_dict(groups), None, None), spec)


@pytest.mark.parametrize("case", [case for case in cases.CASES if not case.startswith(("uncompiled", "never"))])
def test_every_kind_of_term(case):
    assert_comes_back(cases.model_of(case)._spec)


@pytest.mark.parametrize(
    "name",
    ["censored_proportional_hazards", "late_entry", "truncated_gaussian", "multinomial", "categorical", "binomial",
     "precise_gamma", "se_sigma_gaussian", "ordinal_cs_sigma"],
)  # fmt: skip
def test_every_kind_of_response(name):
    assert_comes_back(Model(**FAMILIES[name]() | {"data": table(name)}, weights="w")._spec)


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("gamma", "y ~ 0 + f + t", {"formulas": {"shape": "~ 0 + f + z"}, "priors": {"f[b]": NORMAL}}),
        ("gaussian", "y ~ x + t + z", {"formulas": {"sigma": "~ x + t"}, "priors": {"Intercept": NORMAL, "t": 2}}),
        ("ordinal", "y ~ x + t", {"formulas": {"sigma": "~ I(t + 50)"}, "priors": {"cutpoint[1]": NORMAL}}),
        ("poisson", "y ~ gap + flag + grade", {"missing": "drop", "link": "sqrt"}),
        ("poisson", "y ~ mi(gap) + x + t", {"priors": {"gap_Intercept": NORMAL}}),
    ],
)
def test_priors_of_ones_own_dropped_rows_and_every_type_of_column(family, formula, options):
    data = table(family).assign(gap=lambda d: d.z.mask(d.w == 0), flag=lambda d: d.z > 0)
    data["grade"] = pd.Categorical(data.f, ["c", "a", "b"], ordered=True)
    assert_comes_back(dataclasses.replace(Model(formula, data, family, **options)._spec, borrowed=("x",)))


def test_the_run_and_its_options(tmp_path):
    model = Model("y ~ x + z", table("gaussian"), priors={"x": 1})
    spec, values = model._spec, invented(model, draws=30)._run.values
    cells, diverging = np.dstack(list(values.values())), np.arange(60).reshape(2, 30) % 25 == 1
    diagnosis = dataclasses.replace(diagnose(spec, cells, diverging, "a method"), remarks=("A remark.",))
    run = Run(values, {"diverging": diverging, "energy": cells[..., 0]}, diagnosis)
    options = Options(30, 2, tune=7, target_accept=0.93, seed=11, sampler="fused", imported=True)
    pmglm.Fit(spec, run, options, model).save(tmp_path / "fit.nc")
    loaded = pmglm.load(tmp_path / "fit.nc")
    assert loaded._options == options
    for field in dataclasses.fields(run):
        if field.name != "diagnosis":
            assert_same(getattr(loaded._run, field.name), getattr(run, field.name), field.name)
    for name in ("labels", "divergences", "chains", "draws", "method", "remarks", "problems"):
        assert getattr(loaded.diagnosis, name) == getattr(diagnosis, name)
    np.testing.assert_array_equal(loaded.diagnosis.mixing.of(), diagnosis.mixing.of())
