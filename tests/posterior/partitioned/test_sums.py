"""Averages and scores are those of all the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pmglm
from pmglm.posterior.predictions import all_rows
from tests.invented import drawn
from tests.posterior.partitioned.pairs import counting_passes, pair, partitioned, table

CALLS = [
    ("means", {}),
    ("means", {"by": ["region", "kind"], "at": {"z": [0, 1]}, "weights": "size"}),
    ("effects", {"variable": "x", "by": "g"}),
    ("effects", {"variable": "kind", "kind": "odds_ratio", "groups": "typical", "across": "region"}),
]


def assert_within_a_hundredth(found, expected):
    assert found.indexes[found.dims[2]].equals(expected.indexes[expected.dims[2]])
    error = np.sqrt(((found - expected) ** 2).mean(["chain", "draw"]))
    assert (error < 0.015 * expected.std(["chain", "draw"])).all()


@pytest.mark.parametrize(("method", "arguments"), CALLS)
def test_averages_match_every_row_under_every_draw(binary, monkeypatch, method, arguments):
    apart, together = (getattr(fit, method)(**arguments, summary=False) for fit in binary)
    monkeypatch.setattr(all_rows, "_SIZES", ())
    exact = getattr(binary[1], method)(**arguments, summary=False)
    assert_within_a_hundredth(apart, exact)
    assert_within_a_hundredth(together, exact)
    assert apart.attrs == exact.attrs


def test_one_pass_serves_and_all_draws_do_if_it_does_not(monkeypatch):
    apart, _ = pair("y ~ x + z", "bernoulli")
    data, passes = table().dropna(), counting_passes(monkeypatch)
    b = np.array([drawn(apart, label) for label in ("Intercept", "x", "z")])
    exact = special.expit(np.c_[np.ones(len(data)), data.x, data.z] @ b).mean(axis=0)
    assert np.std(apart.means(summary=False).values.ravel() - exact) < 0.01 * exact.std()
    assert passes == ["Averaging 40 draws over"]
    monkeypatch.setattr("pmglm.posterior.correction.MOST_ERROR", 1e-9)
    monkeypatch.setattr(all_rows, "_SIZES", (1,))
    np.testing.assert_allclose(apart.means(summary=False).values.ravel(), exact, rtol=1e-12)
    assert passes[-1] == "Averaging 400 draws over"


@pytest.mark.parametrize("method", ["r2", "latent_r2"])
def test_r_squared(binary, method):
    found, expected = (getattr(fit, method)(draws=400) for fit in binary)
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.03 * expected["sd"])


def test_prior_sensitivity(binary):
    found, expected = (fit.prior_sensitivity("x")["likelihood"] for fit in binary)
    np.testing.assert_allclose(found, expected, rtol=0.1)


def test_averages_over_other_partitioned_rows(binary):
    new = table().dropna().assign(g=lambda d: d.g + 3, w=lambda d: d.w * (d.index > 2010))
    arguments = {"variable": "z", "step": 2, "by": "kind", "draws": 30}
    expected = binary[1].effects(data=new, **arguments)
    pd.testing.assert_frame_equal(binary[1].effects(data=partitioned(new), **arguments), expected)
    with pytest.raises(pmglm.PmglmError, match=r"In partition 0: Values are missing.*'w'"):
        binary[0].means(data=partitioned(new.assign(w=new.w.where(new.index > 2010))))
    with pytest.raises(pmglm.PmglmError, match="none with any weight"):
        binary[0].means(data=partitioned(new.assign(w=0)))


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
def test_loo_and_compare(binary, monkeypatch):
    apart, together = (fit.loo() for fit in binary)
    assert [apart[key] for key in ("elpd", "se", "p", "n_data_points")] == pytest.approx(
        [together[key] for key in ("elpd", "se", "p", "n_data_points")], rel=1e-10
    )
    pd.testing.assert_frame_equal(apart.pointwise.compute(), pd.DataFrame(together.pointwise))
    assert "Pareto k diagnostic" in repr(apart)
    others = pair("y ~ z", "bernoulli", 50, weights="w")
    passes = counting_passes(monkeypatch)
    found, expected = (pmglm.compare({"small": b, "large": a}) for a, b in zip(binary, others, strict=True))
    pd.testing.assert_frame_equal(found.drop(columns="weight"), expected.drop(columns="weight"), rtol=1e-9)
    assert len(passes) == 1
    assert found.plot()


def test_the_least_reliable_rows_are_named():
    data = table().assign(size=lambda d: d["size"].where(d.index != 3010, 200.0))
    with pytest.warns(pmglm.PmglmWarning, match="The highest: row 3010 of partition 2"):
        assert pair("size ~ x", "gaussian", data=data)[0].loo().warning


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [("y ~ x", {}, "same rows"), ("y ~ z", {"y": lambda d: d.y.where(d.index != 5000, 1 - d.y)}, "same response")],
)
def test_compare_refuses_other_tables(binary, formula, change, message):
    apart, together = pair(formula, "bernoulli", 20, table().assign(**change), weights="w")
    with pytest.raises(pmglm.PmglmError, match=message):
        pmglm.compare({"a": binary[0], "b": apart})
    with pytest.raises(pmglm.PmglmError, match="partitioned"):
        pmglm.compare({"a": binary[0], "b": together})
