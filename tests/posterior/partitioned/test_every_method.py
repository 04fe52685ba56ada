"""No call takes the model's own sample for the table: each is right, says that it is of a sample, or is refused."""

import pickle
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pmglm
from pmglm.fit.partitioned import AS_THEY_ARE, ON_A_SAMPLE, PartitionedFit
from tests.posterior.partitioned.pairs import SIZE, counting_passes, pair, partitioned, table

SAME = {
    "summary": (), "ratios": (), "estimate": ("x / z",), "group_effects": (), "ranks": ("g",), "draws": ("x",),
}  # fmt: skip
ELSEWHERE = {
    *("model", "diagnosis", "probability", "plot_group_effects", "plot_forest", "plot_smooth", "idata", "save", "icc"),
    *("predict", "latent", "latent_residuals", "residuals", "means", "effects", "exceedance", "loo"),
    *("r2", "latent_r2", "prior_sensitivity"),
}
PUBLIC = [name for name in vars(pmglm.Fit) if not name.startswith("_")]


@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in ELSEWHERE])
def test_each_method(binary, name):
    apart, together = binary
    call = getattr(apart, name)
    if name in SAME:
        assert call(*SAME[name]).equals(getattr(together, name)(*SAME[name]))
    elif name in ("check", "plot_survival"):
        assert name in ON_A_SAMPLE
    elif name in ON_A_SAMPLE:
        axes = call("x") if name == "plot_effect" else call(draws=20)
        assert any("of the 2,988 rows" in text.get_text() for text in np.ravel(axes)[-1].texts)
    else:
        assert name not in AS_THEY_ARE
        with pytest.raises(pmglm.PmglmError, match=r"not offered for a partitioned table.*data\.compute"):
            call()


def test_other_refusals(binary):
    apart, together = binary
    calls = [
        lambda: apart.draws("mean"),
        lambda: together.draws("mean", partitioned(table())),
        lambda: apart.latent(by="kind"),
        lambda: apart.ranks(),
        lambda: apart.exceedance(by="kind", threshold=0),
        lambda: apart.loo(refit=True),
        lambda: apart.means(by=partitioned(table()).region),
        lambda: apart.check(by=table().region),
        lambda: pmglm.compare({"a": apart, "b": apart}, k=3),
        lambda: pmglm.pool([apart, apart]),
        lambda: pmglm.lrt(apart.model, apart.model),
        lambda: apart.model.mle(),
        lambda: apart.model.to_pymc(),
        lambda: pmglm.regression("a", "y ~ x", partitioned(table()), "bernoulli"),
    ]
    for call in calls:
        with pm.Model(), pytest.raises(pmglm.PmglmError, match="not offered for a partitioned table"):
            call()


def test_a_check_is_of_rows_at_random(monkeypatch):
    data = table().assign(y=lambda d: 1 * (d["size"] < 0.02))
    apart, _ = pair("y ~ x", "bernoulli", 10, data)
    passes = counting_passes(monkeypatch)
    found = apart.check("mean", by="region", order="size")
    assert "of the 3,000 rows" in repr(found)
    assert "nearer than the sample's" in repr(found)
    assert abs(apart.check("mean")["observed"].item() - data.y.mean()) < 3 * np.sqrt(0.02 / (4 * SIZE))
    assert apart._spec.data["y"].mean() > 0.08
    assert len(passes) == 1


def test_the_prior_predictive_says_which_rows(binary):
    tree = binary[0].model.prior_predictive(5)
    assert "all 2,988 rows" in tree.attrs["note"]
    np.testing.assert_array_equal(tree.observed_data["y"], table().dropna().y)


def test_a_pickle_keeps_the_table(binary):
    again = pickle.loads(pickle.dumps(binary[0]))
    assert isinstance(again, PartitionedFit)
    pd.testing.assert_frame_equal(again.means(draws=5), binary[1].means(draws=5))


@pytest.fixture(scope="module")
def saved(binary, tmp_path_factory):
    binary[0].save(path := tmp_path_factory.mktemp("fits") / "apart.nc")
    return path


def test_a_saved_fit_needs_no_dask_and_shows_no_sample_as_data(binary, saved, monkeypatch):
    for name in [name for name in sys.modules if name.split(".")[0] == "dask"]:
        monkeypatch.delitem(sys.modules, name)
    loaded, rows = pmglm.load(saved), table().head(5)
    assert repr(loaded) == repr(binary[0])
    assert set(loaded.idata.children) == {"posterior", "sample_stats"}
    pd.testing.assert_frame_equal(loaded.predict(rows), binary[1].predict(rows))
    pd.testing.assert_frame_equal(loaded.effects("x", data=rows), binary[1].effects("x", data=rows))
    for call in (loaded.predict, loaded.latent, loaded.means, loaded.loo, loaded.check, loaded.model.replace):
        with pytest.raises(pmglm.PmglmError, match=r"pmglm\.load\(path, data=table\)"):
            call()


def test_a_saved_fit_takes_its_table_again(binary, saved):
    loaded = pmglm.load(saved, data=partitioned(table()))
    pd.testing.assert_frame_equal(loaded.means("region", draws=5), binary[1].means("region", draws=5))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: partitioned(d.assign(x=d.x + 0.01)), "'x' has other values"),
        (lambda d: partitioned(d.assign(y=d.y.where(d.index != 5000, 1 - d.y), w=d.w + (d.index == 5000))), "not the"),
        (lambda d: partitioned(d).repartition(npartitions=2), "2 partitions"),
        (lambda d: d, "must be the Dask DataFrame"),
    ],
)
def test_a_saved_fit_refuses_another_table(saved, other, message):
    with pytest.raises(pmglm.PmglmError, match=message):
        pmglm.load(saved, data=other(table()))
