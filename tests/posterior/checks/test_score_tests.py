"""The algebra of the tests of terms, against statsmodels and dense matrices."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from pmglm.numerics.cores import serial_blas
from pmglm.posterior.checks.alternatives import Columns, Serial, Varying, normal_score
from pmglm.posterior.checks.working import Effects, Working


def least_squares(y, x, effects=()):
    """With the noise's variance known to be 1, at coefficients of 0."""
    return Working(y[None], np.ones((1, 1, len(y))), (x,), effects, seed=0)


def test_further_columns_get_raos_test():
    rng = np.random.default_rng(0)
    x, more = sm.add_constant(rng.normal(size=(200, 2))), rng.normal(size=(200, 3))
    y = rng.poisson(np.exp(0.3 * x[:, 1] + 0.15 * more[:, 0]))
    glm = sm.GLM(y, x, sm.families.Poisson()).fit()
    working = Working((y - glm.mu)[None], glm.mu[None, None], (x,), (), seed=0)
    evidence = Columns((0,), lambda: np.vstack([more.T, x[:, 1]])).evidence(working)
    assert stats.norm.sf(evidence.plain) == pytest.approx(np.squeeze(glm.score_test(exog_extra=more)[1]), rel=1e-5)
    assert evidence.guarded <= evidence.plain
    assert Columns((0,), lambda: x.T).evidence(working) is None


def test_crossed_effects_and_two_parts_are_projected_out_as_dense_matrices_would():
    rng, n = np.random.default_rng(1), 60
    roots = rng.normal(size=(n, 2, 3))
    information = np.einsum("nki,nli->kln", roots, roots)
    columns = (rng.normal(size=(n, 3)), np.ones((n, 1)))
    effects = (
        Effects.of(0, np.arange(n) % 7, rng.normal(size=(n, 2)), rng.normal(size=(7, 2))),
        Effects.of(1, np.arange(n) // 3, np.ones((n, 1)), rng.normal(size=(20, 1))),
    )
    working = Working(rng.normal(size=(2, n)), information, columns, effects, seed=0)
    d = np.zeros((2 * n, 38))
    d[:n, :17], d[n:, 17:] = (np.hstack([e.z.toarray(), x]) for e, x in zip(effects, columns, strict=True))
    w = np.block([[np.diag(entry) for entry in row] for row in information])
    precision, u = np.r_[np.ones(14), np.zeros(3), np.ones(20), 0], working.scores.ravel()
    fitted = np.r_[effects[0].fitted, np.zeros(3), effects[1].fitted, 0]
    spread = w @ d @ np.linalg.inv(d.T @ w @ d + np.diag(precision))
    np.testing.assert_allclose(working.residuals.ravel(), u - spread @ (d.T @ u - fitted), atol=1e-9)
    assert np.mean(working.probes**2) == pytest.approx(np.mean(np.diag(w - spread @ d.T @ w)), rel=0.05)


@pytest.mark.parametrize(
    "name", ["few groups", "pairs", "slopes in pairs", "serial", "several lags", "serial in groups"]
)
@serial_blas()
def test_quadratic_forms_have_uniform_p_values(name):
    rng, place = np.random.default_rng(2), np.arange(120)
    x = sm.add_constant(rng.normal(size=(120, 4)))
    within = np.resize([1.0, -1.0], 120) * rng.normal(size=60)[place // 2]
    alternative, codes = {
        "few groups": (Varying((0,), place % 6, lambda: np.ones((1, 120))), None),
        "pairs": (Varying((0,), place // 2, lambda: np.ones((1, 120))), None),
        "slopes in pairs": (Varying((0,), place // 2, lambda: within[None]), place // 2),
        "serial": (Serial((0,), place, 0 * place, (1.0,)), None),
        "several lags": (Serial((0,), place, place // 6, (1.0, 0.7, 0.5)), place // 6),
        "serial in groups": (Serial((0,), place, place // 4, (-1.0,)), place // 4),
    }[name]
    effects = () if codes is None else (Effects.of(0, codes, np.ones((120, 1))),)
    found = []
    for _ in range(150):
        y = rng.normal(size=120) + (0 if codes is None else rng.normal(size=60)[codes])
        found.append(alternative.evidence(least_squares(y, x, effects)).plain)
    assert stats.kstest(found, "norm").pvalue > 0.001


def test_one_wild_row_is_no_evidence():
    rng = np.random.default_rng(3)
    x, y = np.r_[rng.normal(size=99), 4], np.r_[rng.normal(size=99), 25]
    evidence = Columns((0,), lambda: x[None] ** 2).evidence(least_squares(y, sm.add_constant(x)))
    assert evidence.guarded < 2 < 8 < evidence.plain


def test_normal_scores_keep_rising_beyond_the_smallest_float():
    assert normal_score(9.0, 1) == pytest.approx(stats.norm.isf(2 * stats.norm.sf(3)))
    assert 30 < normal_score(1000, 3) < normal_score(1e4, 3) < normal_score(1e6, 3) < np.inf
