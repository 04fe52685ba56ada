"""What every kind of term must do, on each model of `cases.py`."""

import functools
import pickle
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pmglm
from pmglm.graph import add_regression
from pmglm.inference.diagnosis.report import Run, diagnose
from pmglm.inference.sampling.choice import sample
from pmglm.inference.sampling.options import Options
from pmglm.posterior.draws import Posterior
from pmglm.posterior.prior_draws import log_priors, prior_draws
from pmglm.terms import registry
from pmglm.terms.plain import Plain
from tests.graph.engines import assert_same_density_and_gradient
from tests.terms.cases import CASES, certain, model_of, table

pytestmark = [
    pytest.mark.usefixtures("trial_kinds", "uncompiled"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::pmglm.PmglmWarning"),
]


@pytest.fixture(params=CASES)
def case(request):
    return request.param


def cells_of(spec, values):
    return np.concatenate([np.atleast_3d(values[variable.name]) for variable in spec.variables], axis=2)


@functools.cache
def fit_of(case):
    """A short fit. Where PyMC would have to compile the model, draws from the prior stand in."""
    model = model_of(case)
    if (spec := model._spec).compiled:
        with warnings.catch_warnings(action="ignore"):
            return model.fit(draws=20, chains=2, tune=100, random_seed=1, progressbar=False)
    values, never = prior_draws(spec, 40, 1).values, np.zeros((1, 40), bool)
    run = Run(values, {"diverging": never}, diagnose(spec, cells_of(spec, values), never, "the prior"))
    return pmglm.Fit(spec, run, Options())


def test_every_kind_has_a_case():
    layouts = [layout for case in CASES for layout in model_of(case)._spec.design.schema.layouts.values()]
    terms = {type(term) for layout in layouts for term in layout.terms}
    priors = {type(prior) for case in CASES for prior in model_of(case).priors.values()}
    assert {Plain, *registry.KINDS, *registry.SHRINKAGES} <= terms | priors


def test_both_engines_give_the_same_density_and_gradient(case):
    if not (model := model_of(case))._spec.compiled:
        pytest.skip("The graph is its only engine.")
    assert_same_density_and_gradient(model)


def test_predictions_use_the_graphs_predictors(case):
    spec = model_of(case)._spec
    with pm.Model():
        regression = add_regression(spec, explicit=False)
    drawn = pm.draw([*regression.variables.values(), *regression.predictors.values()], random_seed=1)
    values = {name: np.asarray(x)[None, None] for name, x in zip(regression.variables, drawn, strict=False)}
    posterior = Posterior(spec, values, 0)
    for part, theirs in zip(spec.parts, drawn[len(values) :], strict=True):
        np.testing.assert_allclose(posterior.eta(part, part.predictor(spec.rows))[:, 0], theirs, atol=1e-9)


@pytest.mark.parametrize("groups", ["own", "new", "typical", "average"])
def test_a_subset_of_rows_predicts_as_the_whole(case, groups):
    fit, data = fit_of(case), certain(case)
    whole, rows = fit.draws("mean", data, groups=groups).values, table(case) if data is None else data
    for chosen in ([17], [29, 3, 3, 11]):
        found = fit.draws("mean", rows.iloc[chosen], groups=groups).values
        np.testing.assert_allclose(found, whole[:, :, chosen], rtol=1e-9)


def test_weights_equal_repeated_rows(case):
    weighted, rows = model_of(case), table(case)
    if weighted._spec.design.schema.weights is None:
        pytest.skip("It takes no weights.")
    repeated = weighted.replace(data=rows.loc[rows.index.repeat(rows.w)].reset_index(drop=True), weights=None)
    ours, theirs = (prior_draws(model._spec, 5, 1) for model in (weighted, repeated))
    assert ours.spec.labels == theirs.spec.labels
    if weighted.family.constraints:  # its prior draws come by NUTS, which magnifies rounding
        densities = (list(log_priors(Posterior(own.spec, ours.values, 1)).values()) for own in (ours, theirs))
        np.testing.assert_allclose(*densities, rtol=1e-6)
    else:
        np.testing.assert_allclose(cells_of(ours.spec, ours.values), cells_of(ours.spec, theirs.values), 1e-6, 1e-9)

    def log_likelihood(model):
        graph, values = model.to_pymc(), fit_of(case)._run.values
        fixed = pm.do(graph, {name: x[0, 0] for name, x in values.items()})
        return fixed.logp(fixed.observed_RVs).eval()

    assert log_likelihood(weighted) == pytest.approx(log_likelihood(repeated), rel=1e-7)


def test_prior_draws_match_the_density(case):
    """Against NUTS on the density with no rows or, with no compiled form, against the draws of PyMC's own variables."""
    model = model_of(case)
    spec, shares = model._spec, np.array([0.1, 0.5, 0.9])
    direct = cells_of(spec, prior_draws(spec, 20_000, 1).values)[0]
    if spec.compiled:
        run = sample(spec.reweighted(0 * spec.weights), Options(draws=1000, chains=2, seed=1))
        values, effective = run.values, np.minimum(run.diagnosis.ess, 2000)
    else:
        graph, names, effective = model.to_pymc(), [variable.name for variable in spec.variables], 500
        drawn = pm.draw([graph[name] for name in names], effective, random_seed=1)
        values = {name: x[None] for name, x in zip(names, drawn, strict=True)}
    below = (cells_of(spec, values)[:, :, None] < np.quantile(direct, shares, axis=0)).mean(axis=(0, 1))
    errors = np.sqrt((shares * (1 - shares))[:, None] * (1 / effective + 1 / len(direct)))
    assert np.min(effective) > 200
    assert abs((below - shares[:, None]) / errors)[:, direct.any(axis=0)].max() < 4.5


def test_a_fit_saves_and_loads(case, tmp_path):
    fit, rows = fit_of(case), table(case).assign(x=lambda rows: rows.x + 0.3)
    fit.save(tmp_path / "fit.nc")
    for other in (pmglm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(other) == repr(fit)
        pd.testing.assert_frame_equal(other.predict(rows, groups="new"), fit.predict(rows, groups="new"))


@pytest.mark.parametrize("column", ["x", "n"])
def test_slopes_equal_finite_differences(case, column):
    fit, data, h = fit_of(case), certain(case), 1e-6
    rows = table(case) if data is None else data
    schema = fit._spec.design.schema
    if column not in schema.columns or schema.columns[column].group:
        pytest.skip("The model has no slope by this column.")
    above, below = (fit.draws("mean", rows.assign(**{column: rows[column] + step})).values for step in (h, -h))
    expected = np.average((above - below) / (2 * h), axis=2, weights=fit._spec.weights).mean(axis=(0, 1))
    assert fit.effects(column, data=data)["mean"].to_numpy() == pytest.approx(expected, rel=1e-5, abs=1e-7)
