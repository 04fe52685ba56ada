"""Each step of the Gibbs sampler for a divided R-squared, against dense algebra and its invariant law."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pmglm import R2D2, Model, Prior
from pmglm.inference.gaussian import divided
from tests.invented import repeated, table

DATA = table("gaussian", 7)
LONG, SCALES = repeated(DATA), np.array([0.3, 1.1, 0.05, 0.6])
X = LONG[["x", "z", "n"]].assign(square=LONG.x**2).to_numpy()
OTHERS, Y = np.vander(LONG.t, 2, increasing=True), (LONG.y - LONG.z / 2).to_numpy()


def chain_of(concentration=0.7):
    priors = {"coefficients": R2D2(0.4, 5, concentration), "sigma": Prior("Gamma", alpha=3, beta=2)}
    priors |= {"Intercept": Prior("Normal", mu=1, sigma=3), "t": Prior("Normal", mu=-1, sigma=2)}
    spec = Model("y ~ t + x + z + n + I(x**2) + offset(z / 2)", DATA, weights="w", priors=priors)._spec
    chain = divided._Chain(divided._Problem.of(spec), np.random.default_rng(0))
    chain.scales = SCALES.copy()
    return chain


def precision(scales):
    d = np.hstack([OTHERS, X])
    return d, d.T @ d + np.diag([0, 0, *(X.var(axis=0) / scales)])


def test_the_density_of_omega_has_the_coefficients_and_sigma_integrated_out():
    def right(scales):
        (d, h), r2 = precision(scales), scales.sum() / (1 + scales.sum())
        q = Y @ Y - Y @ d @ np.linalg.solve(h, d.T @ Y)
        prior = stats.beta.logpdf(r2, 2, 3) + np.log(r2 * (1 - r2))
        return prior - (np.linalg.slogdet(h)[1] + np.log(scales).sum() + (len(Y) - 2) * np.log(q)) / 2

    gains = [1.0, 0.2, 7.0]
    assert (
        np.ptp([one[0] - right(k * SCALES) for k, one in zip(gains, chain_of()._marginals(gains), strict=True)]) < 1e-9
    )


def test_the_coefficients_come_from_their_conditional_and_are_weighed_by_their_priors():
    chain, draws = chain_of(), []
    ((_, scales, factor, q),) = chain._marginals([1.0])
    for normals in np.eye((size := 6 + len(chain.problem.y)) + 1, size, -1):
        stream, chain.weight = iter(normals), -np.inf
        chain.rng = SimpleNamespace(
            standard_normal=lambda count, stream=stream: np.fromiter(stream, float, count),
            chisquare=lambda df: q / 0.64 * df / (len(Y) - 2),
            standard_exponential=lambda: 1.0,
        )
        assert chain._draw_coefficients(scales, factor, q)
        own = stats.norm.logpdf(chain.coefficients[:2], [1, -1], [3, 2]).sum() + np.log(2 * np.pi * 6)
        assert chain.weight == pytest.approx(own + stats.gamma.logpdf(0.8, 3, scale=0.5) + np.log(0.8))
        draws.append(chain.reported)
    (d, h), root = precision(SCALES), (draws[1:] - draws[0])[:, :6]
    assert_allclose(draws[0], [*np.linalg.solve(h, d.T @ Y), 0.8, 2.05 / 3.05])
    assert_allclose(root.T @ root, 0.64 * np.linalg.inv(h), atol=1e-10)


@pytest.mark.parametrize("concentration", [0.5, 1.5])
def test_the_step_of_the_scales_keeps_their_prior_when_the_coefficients_come_from_it(concentration):
    chain, rng, after = chain_of(concentration), np.random.default_rng(1), []
    r2 = rng.beta(2, 3, 2000)
    for scales in rng.dirichlet([concentration] * 4, 2000) * (r2 / (1 - r2))[:, None]:
        chain.scales, chain.sigma = scales, 3.0
        chain.coefficients[2:] = rng.normal(0, 3 * np.sqrt(scales)) / X.std(axis=0)
        for _ in range(3):
            chain._draw_scales()
        after.append(chain.scales)
    omega = np.sum(after, axis=1)
    assert stats.kstest(omega / (1 + omega), stats.beta(2, 3).cdf).pvalue > 1e-3
    assert stats.kstest(np.array(after)[:, 0] / omega, stats.beta(concentration, 3 * concentration).cdf).pvalue > 1e-3
