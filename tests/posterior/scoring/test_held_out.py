"""The proposal for what is unknown of a held-out row, and the integrals that it guides, against normal theory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from pmglm import Model
from pmglm.posterior import population
from pmglm.posterior.draws import Posterior
from pmglm.posterior.scoring import held_out
from tests.invented import drawn, invented, table

Y = np.array([[-2.0], [0.3], [3.0]])


def normal_rows(mu, log_sigma):
    spec = Model("y ~ 1", {"y": Y[:, 0]})._spec
    return spec.family, spec.at({"mu": mu + 0 * Y, "sigma": log_sigma + 0 * Y}, {"y": Y})


def conditional(gap, sd, sigma):
    """The mean of u given gap = sd u + noise, and its sd under 0.7 of the information."""
    return np.broadcast_arrays(sd * gap / (sd**2 + sigma**2), (1 + 0.7 * (sd / sigma) ** 2) ** -0.5)


@pytest.mark.parametrize("sigma", [1e-3, 0.5, 4.0])
def test_the_proposal_is_the_conditional_under_each_draws_own_mean_sd_and_sigma(sigma):
    mu, sd, moved = np.array([[0.5, -0.4, 1.0]]), np.array([[1.5, 0.8, 2.0]]), np.array([[-0.5, 0.1, 0.4]])
    family, at = normal_rows(mu, np.log(sigma) + moved)
    found = held_out._proposals(family, at, {"mu": {"mu": sd}})["mu"]({})
    assert_allclose(found, conditional(Y - mu, sd, sigma * np.exp(moved)), rtol=1e-4)


@pytest.mark.parametrize("shared", [0.0, -0.3])
def test_the_means_proposal_is_given_the_term_of_sigma_and_widens_where_it_raises_sigma_itself(shared):
    one = np.ones((1, 1))
    terms = {"mu": {"mu": 1.5 * one} | ({"sigma": shared * one} if shared else {}), "sigma": {"sigma": 0.6 * one}}
    family, at = normal_rows(0.2, np.log(0.5))
    proposals, sigma = held_out._proposals(family, at, terms), 0.5 * np.exp(0.6 * 0.8)
    raised = np.maximum(shared * conditional(Y - 0.2, 1.5, sigma)[0], 0)
    assert list(proposals) == ["sigma", "mu"]
    assert_allclose(proposals["mu"]({"sigma": 0.8 * one}), conditional(Y - 0.2, 1.5, sigma * np.exp(raised)), 1e-4)


def test_a_row_informs_its_sigma_as_the_square_of_the_noises_share():
    one, u = np.ones((1, 1)), np.linspace(-12, 12, 4001)
    family, at = normal_rows(0.0, 0.0)
    mass = special.softmax(stats.norm.logpdf(Y, 0, np.exp(0.6 * u)) - u**2 / 2, axis=1)
    mean = mass @ u
    gained, share = 1 / (mass @ u**2 - mean**2) - 1, 1 / (1 + 1.5**2)
    found = held_out._proposal(family, at, "sigma", {"mu": {"mu": 1.5 * one}, "sigma": {"sigma": 0.6 * one}})({})
    assert_allclose(found[0][:, 0], share**2 * mean * (1 + gained) / (1 + share**2 * gained) / 2, rtol=1e-3)
    assert found[1] == 1.5  # wide, and halfway back to 0, since there may be a mode at either place


def test_the_means_proposal_is_given_what_the_term_of_sigma_adds_to_the_mean():
    one, (family, at) = np.ones((1, 1)), normal_rows(0.2, np.log(0.5))
    terms = {"sigma": {"sigma": 0.6 * one, "mu": -1.1 * one}, "mu": {"mu": 1.5 * one}}
    found = held_out._proposals(family, at, terms)["mu"]({"sigma": 0.8 * one})
    assert_allclose(found, conditional(Y - 0.2 + 1.1 * 0.8, 1.5, 0.5 * np.exp(0.6 * 0.8)), rtol=1e-4)


@pytest.mark.parametrize("at_once", [1, 200, 10**6])
def test_each_element_is_integrated_under_its_own_sds_however_the_points_are_batched(at_once, monkeypatch):
    monkeypatch.setattr(population, "_AT_ONCE", at_once)
    mu, sd, other = Y + np.array([[0.0, 1, -1]]), np.array([[0.2, 0.9, 0.3]]), np.array([[0.1], [0.4], [0.2]])
    loadings = {"mu": {"mu": sd, "sigma": -other}, "sigma": {"sigma": other}}
    (found,) = population.integrate(
        lambda at: [np.exp(at["mu"].eta + at["sigma"].eta)], normal_rows(mu, 0)[1], loadings
    )
    assert_allclose(found, np.exp(mu + ((sd - other) ** 2 + other**2) / 2), rtol=1e-3)


def test_a_term_in_two_predictors_is_approximated_along_its_own_direction():
    one, u = np.ones((1, 1)), np.linspace(-12, 12, 4001)
    family, at = normal_rows(0.2, 0.0)
    mass = special.softmax(stats.norm.logpdf(Y, 0.2 + 1.5 * u, np.exp(-0.2 * u)) - u**2 / 2, axis=1)
    _, slope, curvature = held_out._approximation(family, at, "mu", {"mu": 1.5 * one, "sigma": -0.2 * one})
    precision = curvature[:, 0] + 1.5**-2
    assert_allclose(
        [slope[:, 0] / precision / 1.5, 1 / precision / 1.5**2 + (mass @ u) ** 2], [mass @ u, mass @ u**2], 1e-3
    )


@pytest.mark.parametrize("sigma", [0.01, 1.0])
def test_sampling_and_quadrature_give_the_marginal_normal(sigma):
    family, at = normal_rows(np.full((1, 20_000), 0.2), np.log(sigma))
    terms, right = {"mu": {"mu": np.full((1, 1), 1.5)}}, stats.norm.logpdf(Y[:, 0], 0.2, np.hypot(1.5, sigma))
    assert_allclose(held_out._sampled(family, at, terms, np.random.default_rng(0)), right, atol=0.015)
    assert_allclose(held_out._by_quadrature(family, at.map(lambda x: x[:, :1]), terms)[:, 0], right, atol=1e-6)


def test_an_unseen_group_and_a_true_predictor_add_their_variances():
    data = table("gaussian", 8).assign(g=list("aabbcdef"), s=lambda rows: rows.t / 4)
    model = Model("y ~ me(x, s) + offset(z) + (1 | g)", data, formulas={"x": "~ t"})
    centres = {"Intercept": 0.2, "me(x, s)": -1.3, "sigma": 0.5, "sd(1|g)": 0.9}
    fit = invented(model, centres | {"x_Intercept": 0.4, "x_t": -0.3, "x_sigma": 0.8}, spread=0, draws=1000)
    variance = 1 / (data.s**-2 + 0.8**-2)
    true = variance * (data.x / data.s**2 + (0.4 - 0.3 * data.t) / 0.8**2)
    right = stats.norm.logpdf(data.y, 0.2 + data.z - 1.3 * true, np.sqrt(0.25 + 0.81 + 1.69 * variance))
    lone, found = held_out.alone(fit._posterior.thinned(1), np.ravel)
    assert lone.tolist() == [4, 5, 6, 7]
    assert_allclose(found, right[4:], atol=1e-6)
    without = Posterior(fit._spec.reweighted(1.0 * (np.arange(8) > 1)), fit._posterior.values, 0)
    assert_allclose(held_out.log_predictive(without, np.arange(2)), right[:2], atol=0.05)
    scores = (drawn(fit, "x")[:, 0] - 0.4 + 0.3 * data.t) / 0.8**2
    assert_allclose(fit._posterior.model_scores(fit._spec.uncertain[0].mean)[:, 0], scores)


def test_loadings_are_the_cholesky_factor_and_integrate_three_correlated_predictors():
    names, root = ["mu", "sigma", "nu"], np.array([[0.5, 0, 0], [-0.3, 0.4, 0], [0.2, 0.35, 0.3]])
    covariance = root @ root.T
    loadings = population.factorised({(names[i], names[j]): covariance[[[i]], j] for i, j in np.ndindex(3, 3)})
    assert_allclose([[np.sum(loadings[a].get(b, 0)) for a in names] for b in names], root)
    at = Model("y ~ 1", {"y": Y[:, 0]}, "student_t")._spec.at(dict.fromkeys(names, np.zeros((1, 1))), {})
    (found,) = population.integrate(lambda at: [np.exp(sum(at[name].eta for name in names))], at, loadings)
    assert found.item() == pytest.approx(np.exp(covariance.sum() / 2), rel=0.02)
