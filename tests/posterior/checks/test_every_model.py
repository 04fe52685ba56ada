import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pmglm
from tests.families.cases import CASES
from tests.posterior.checks.helpers import case, fitted

pytestmark = pytest.mark.usefixtures("no_warnings")

STRUCTURES = {
    "groups": ("zero_inflated_poisson", {"formula": "y ~ x + (1 + x|g)", "formulas": {"pi": "~ (1|g)"}}),
    "ordinal groups": ("ordinal", {"formula": "y ~ x + (1|g)"}),
    "smooth": ("gaussian", {"formula": "y ~ s(x) + f"}),
    "horseshoe": ("bernoulli", {"priors": {"f": pmglm.Horseshoe()}}),
    "weights": ("censored_lognormal", {"weights": "n"}),
}


@pytest.mark.parametrize("name", [*CASES, *STRUCTURES])
@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
def test_every_method_works(name):
    family, changes = STRUCTURES.get(name, (name, {}))
    arguments = CASES[family]() | changes
    fit, data = fitted(**arguments, draws=100), arguments["data"]
    for table in (fit.check(), fit.check("mean", by=data.f)):
        assert np.isfinite(table.drop(columns="verdict")).all(axis=None)
        assert (table["lower"] <= table["upper"]).all()
    quantile, deviance = fit.residuals(), fit.residuals("deviance")
    assert 0.75 < quantile.std() < 1.25
    assert np.isfinite(deviance).all()
    assert (fit.residuals("pearson").dropna() * deviance).min() > -0.5
    assert 0 < fit.r2()["lower"] < fit.r2()["upper"] < 1
    assert fit.prior_sensitivity().index.equals(fit.summary().index)
    loo, tree = fit.loo(), fit.to_arviz(log_likelihood=True, posterior_predictive=True, log_prior=True)
    within = np.log(np.exp(tree.log_likelihood[fit._spec.observed]).mean(["chain", "draw"])).sum()
    assert loo.elpd + loo.p == pytest.approx(float(within))
    assert fit.kfold(2, data.g).elpd == pytest.approx(loo.elpd, abs=3 * loo.se + 10 * loo.p)
    axes = plt.subplots(3)[1]
    for ax in (fit.plot_ppc(ax=axes[0]), *fit.plot_residuals(ax=axes[1:])):
        assert all([ax.get_xlabel(), ax.get_ylabel(), ax.get_legend()])


def test_checks_survive_pickling_and_change_nothing():
    fit = case("negative_binomial")
    before = fit.summary()
    assert pickle.loads(pickle.dumps(fit)).check().equals(fit.check())
    assert pickle.loads(pickle.dumps(fit.loo())).elpd == fit.loo().elpd
    assert fit.summary().equals(before)
