"""Tables with a row for each row are lazy, and hold what they would in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmglm
from tests.posterior.partitioned.pairs import pair, partitioned, table


def assert_same(lazy, expected, columns=slice(None)):
    found = lazy.compute()
    pd.testing.assert_frame_equal(lazy._meta, found.iloc[:0], check_index_type=False)
    pd.testing.assert_frame_equal(found.loc[:, columns], pd.DataFrame(expected).loc[:, columns], rtol=1e-9)


@pytest.mark.parametrize("groups", ["own", "new"])
def test_predictions_keep_the_partitions_and_leave_out_incomplete_rows(binary, groups):
    apart, together = binary
    lazy = apart.predict(groups=groups, draws=40)
    assert lazy.divisions == partitioned(table()).divisions
    assert_same(lazy, together.predict(groups=groups, draws=40))


def test_latents_and_residuals(binary):
    apart, together = binary
    assert_same(apart.latent(draws=20), together.latent(draws=20), ["mean", "sd"])
    assert_same(apart.latent_residuals(draws=20), together.latent_residuals(draws=20), ["mean", "sd"])
    pd.testing.assert_series_equal(apart.residuals("deviance").compute(), together.residuals("deviance"))


def test_each_partition_has_its_own_random_residuals():
    data = pd.DataFrame({"y": [0, 1] * 200})
    fit = pmglm.Model("y ~ 1", dd.from_pandas(data, npartitions=2), "bernoulli").fit(progressbar=False, random_seed=1)
    found = fit.residuals().compute().to_numpy()
    assert abs(np.corrcoef(found[:200:2], found[200::2])[0, 1]) < 0.4
    assert stats.kstest(found, "norm").pvalue > 0.001


def test_either_fit_takes_either_table(binary):
    apart, together = binary
    new = table().dropna().assign(y=lambda d: d.y.where(d.index % 3 > 0), g=lambda d: d.g + 3)
    expected = together.predict(new, draws=20)
    pd.testing.assert_frame_equal(apart.predict(new, draws=20), expected)
    assert_same(together.predict(partitioned(new), draws=20), expected)
    assert_same(apart.latent(data=partitioned(new), draws=20), together.latent(data=new, draws=20), ["mean", "sd"])


def test_categories():
    apart, together = pair("grade ~ x", "ordinal", draws=10)
    assert_same(apart.predict(), together.predict())


def test_nothing_is_read_until_it_is_computed_but_arguments_are_checked(binary):
    def unreadable(frame):
        raise OSError("read")

    data = partitioned(table())
    data = data.map_partitions(unreadable, meta=data._meta)
    lazy = binary[0].predict(data)
    with pytest.raises(OSError, match="read"):
        lazy.compute()
    with pytest.raises(pmglm.PmglmError, match="no column 'z'"):
        binary[0].predict(data.drop(columns="z"))
    with pytest.raises(pmglm.PmglmError, match="prob must be"):
        binary[0].latent(prob=95)


def test_a_row_that_lacks_every_predictor_is_refused(binary):
    data = table().dropna()
    with pytest.raises(pmglm.PmglmError, match="row 10"):
        binary[0].predict(partitioned(data.drop(10).reindex(data.index).assign(size=1))).compute()


def test_warnings_reach_the_user():
    apart, _ = pair("y ~ size", "bernoulli", 10, link="identity", centres={"Intercept": 0.4, "size": 0.1})
    far = partitioned(table().assign(size=100.0))
    with pytest.warns(pmglm.PmglmWarning, match="Their predictions are NaN"):
        assert apart.predict(far)["mean"].compute().isna().all()
    with pytest.warns(pmglm.PmglmWarning, match="from partition 0") as caught:
        apart.means(data=far)
    assert len(caught) == 1
