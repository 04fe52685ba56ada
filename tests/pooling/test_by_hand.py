"""Pooled results as exact functions of invented draws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmglm
from pmglm.pooling.diagnosis import PooledDiagnosis, missing_information
from pmglm.pooling.mixture import Mixture
from pmglm.posterior.scenario import Scenario
from tests.invented import invented, table

FIRST = table("gaussian")
SECOND = FIRST.assign(x=2 * FIRST.x + FIRST.z + 1, g=FIRST.g.mask(FIRST.t > 2.7, "g0"))


def sd(column):
    return column.std(ddof=0)


def pooled(formula, *centres, **options):
    pairs = zip((FIRST, SECOND), centres or ({}, {}), strict=True)
    return pmglm.pool(invented(pmglm.Model(formula, data, **options), own) for data, own in pairs)


def test_the_missing_information_is_rubins():
    draws = np.array([[[-1.0, 1], [0, 4], [4, 10]]])
    within, between = (1 + 4 + 9) / 3, np.var([0, 2, 7], ddof=1)
    total = within + 4 / 3 * between
    assert_allclose(missing_information(draws), [[4 / 3 * between / total], [draws.std() / total**0.5]])


def test_each_fits_chains_come_in_turn():
    both = pooled("y ~ z", {"Intercept": 5, "z": 0.05}, {"Intercept": 5, "z": -0.15})
    each = np.array([fit.draws("z").values for fit in both.imputations])
    assert_allclose(both.draws("z"), each.reshape(4, 60))
    assert_allclose(both.draws("z", draws=6), [fit.draws("z", draws=6).values[0] for fit in both.imputations])
    assert both.idata.posterior["imputation"].values.tolist() == [0, 0, 1, 1]
    assert both.probability("z > 0") == pytest.approx(np.mean(each > 0))
    assert both.estimate("z")["median"].item() == pytest.approx(np.median(each))
    between = 1.5 * each.mean(axis=(1, 2)).var(ddof=1)
    row = both.summary(0.5).loc["z", ["lower", "missing"]]
    assert_allclose(row, [np.quantile(each, 0.25), between / (between + each.var(axis=(1, 2)).mean())])
    for kind in ("difference", "ratio"):
        found = both.effects("z", kind, values=[0, 1])
        assert found["p_increase"].item() == pytest.approx(np.mean(each > 0))
    assert both.effects("z", prob=0.5)["lower"].item() == pytest.approx(np.quantile(each, 0.25))


def test_the_diagnosis_adds_divergences_and_takes_the_worst_mixing():
    model = pmglm.Model("y ~ z", FIRST)
    each = [replace(invented(model, draws=draws).diagnosis, divergences=k) for draws, k in ((60, 2), (50, 5))]
    found = PooledDiagnosis.of(each)
    assert (found.divergences, found.chains, found.draws) == (7, 4, 60)
    tables = np.array([one.mixing.of() for one in each])
    assert_allclose(found.mixing.of(), [*tables.min(axis=0)[:2], tables.max(axis=0)[2]])


def test_a_groups_size_is_its_mean_over_the_tables():
    sizes = sum(data.groupby("g").w.sum() for data in (FIRST, SECOND)) / 2
    assert_allclose(pooled("y ~ (1 | g)", weights="w").group_effects()["n"], sizes)


def test_the_formula_of_a_further_parameter_is_put_in_the_first_coding():
    both = pooled("y ~ z", formulas={"sigma": "~ scale(x)"})
    a, b = (both.imputations[1].draws(label).values for label in ("sigma_Intercept", "`sigma_scale(x)`"))
    assert_allclose(both.draws("`sigma_scale(x)`")[2:], b * sd(FIRST.x) / sd(SECOND.x))
    assert_allclose(both.draws("sigma_Intercept")[2:], a + b * (FIRST.x.mean() - SECOND.x.mean()) / sd(SECOND.x))


def test_an_offset_with_a_learnt_centre_leaves_the_intercept_no_common_meaning():
    assert list(pooled("y ~ z + offset(center(x))").summary().index) == ["z", "sigma"]


def test_a_monotonic_effect_is_centred_by_the_weights():
    data = FIRST.assign(k=np.arange(40) % 4)
    models = (pmglm.Model("y ~ mo(k)", rows, weights="w") for rows in (data, data.assign(k=data.k.values[::-1])))
    assert "Intercept" not in pmglm.pool(map(invented, models)).summary().index


def test_rows_are_alike_only_if_they_are_so_in_every_table():
    tables = [pd.DataFrame({"y": np.arange(6.0), "x": x}) for x in ([0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1])]
    fits = [invented(pmglm.Model("y ~ x", data)) for data in tables]
    mixture = Mixture.mixing(fits[0]._posterior, [Scenario.of(fit._posterior, None, "own") for fit in fits])
    assert mixture.distinct()[1].tolist() == [0, 0, 1, 2, 2, 2]
