"""The loop that enlarges a basis, with scripted runs and reviews, and the scores that a review reads."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pmglm import Model, Prior
from pmglm.inference.sampling.options import Options
from pmglm.posterior import enlarging
from pmglm.posterior.draws import sharing
from tests.invented import drawn, table, weighted


def test_the_scores_are_slopes_by_each_predictor_at_the_mean_of_the_draws():
    fit, data = weighted("gaussian", "x + offset(z)", formulas={"sigma": "~ t"})
    sigma = np.exp(np.log(drawn(fit, "sigma")).mean(axis=1))
    z = (data.y - drawn(fit, "mu").mean(axis=1)) / sigma
    found = [enlarging._scores(fit._posterior, part) for part in fit._spec.parts]
    assert_allclose(found, [z / sigma, z**2 - 1], atol=1e-6)


def test_the_limit_is_a_third_of_the_monte_carlo_error_of_a_long_run():
    assert [enlarging._limit(Options(draws, 4)) for draws in (100, 10_000)] == pytest.approx([0.005, 1 / 600])


@pytest.mark.parametrize(
    ("width", "errors", "runs", "cuts"),
    [
        (20, [0.004], ["full"], []),
        (20, [0.006, 0.001], ["full", "full"], [False]),
        (20, [0.06, 0.001, 0.001], ["full", "short", "full"], [False, False]),
        (200, [0.003, 0.004], ["short", "full"], [True]),
        (200, [0.04, 0.004, 0.004], ["short", "short", "full"], [True, True]),
    ],
)
def test_the_last_run_is_a_full_one_on_the_basis_that_is_returned(monkeypatch, width, errors, runs, cuts):
    made, changed, left = [], [], iter(errors)

    def run(kind):
        return lambda spec, *_: made.append(kind) or SimpleNamespace(values={}, basis=spec)

    def reviews(_, limit):
        return {"gp": SimpleNamespace(error=(error := next(left)), needed=error > limit)}

    monkeypatch.setattr(enlarging, "_widest", lambda _: width)
    monkeypatch.setattr(enlarging, "sample_roughly", run("short"))
    monkeypatch.setattr(enlarging, "_reviews", reviews)
    monkeypatch.setattr(enlarging, "_changed", lambda basis, _, may_cut: changed.append(may_cut) or basis + 1)
    monkeypatch.setattr(enlarging, "_with_verdict", lambda run, *_: run)
    basis, last = enlarging.sample_enlarging(0, Options(), run("full"))
    assert (made, changed, basis, last.basis) == (runs, cuts, len(cuts), len(cuts))


def test_an_enlarged_basis_keeps_the_weights_that_it_was_given_and_the_users_priors():
    data, priors = table("gaussian"), {"lengthscale(gp(t))": 0.015, "x": Prior("Normal", mu=3, sigma=1)}
    spec = Model("y ~ x + gp(t)", data, weights="w", priors=priors)._spec
    fold = spec.reweighted(data.w.to_numpy() * (data.n.to_numpy() > 5) * 1.0)
    larger, _ = enlarging._enlarged(fold, lambda each: enlarging.prior_draws(each, 50, 0), 0.02)
    for found, before in ((enlarging.sized_for_prior(spec), spec), (larger, fold)):
        assert len(found.labels) > len(spec.labels)
        assert found.priors["x"] == priors["x"]
        assert_allclose(found.weights, before.weights)


def test_thinning_takes_the_same_draws_of_parameters_and_of_anything_sampled_with_them():
    posterior = weighted("poisson", "x")[0]._posterior
    x = posterior.by_label["x"]
    for few in sharing([posterior] * 3, 70):
        assert_allclose([few.by_label["x"], few.among(x.reshape(2, 60))[0]], [x[::5]] * 2)
