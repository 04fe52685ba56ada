"""A partitioned table gives the model of the whole table."""

import json
import threading
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pmglm
from pmglm import PmglmError
from pmglm.design.partitioned import passes
from pmglm.numerics import thinning
from pmglm.spec.build import specify_design
from pmglm.storage import specs

ROWS = 12_000


@pytest.fixture(autouse=True)
def as_if_taller(monkeypatch):
    monkeypatch.setattr(thinning, "SIZE", 1500)


@pytest.fixture(scope="module")
def data():
    """Sorted by x, with a level and a combination of levels that only a few rows have."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.sort(rng.normal(size=ROWS)), "z": rng.gamma(2, size=ROWS)})
    data = data.assign(f=np.r_[rng.choice(["b", "c"], ROWS - 4), ["a"] * 4], g=np.arange(ROWS) % 7)
    data = data.assign(d=np.isin(np.arange(ROWS), [5000, 5001, 9000]) * 1.0, w=rng.integers(0, 4, ROWS) + 1)
    return data.assign(y=rng.poisson(np.exp(0.3 * data.x + np.sin(data.z))))


def in_parts(data, ends=(0, 10, 4000, 4000, 9000)):
    """The first and the fourth partition are empty."""
    bounds = zip((0, *ends), (*ends, len(data)), strict=True)
    return dd.from_map(lambda rows: data.iloc[slice(*rows)], list(bounds), meta=data.iloc[:0])


@pytest.mark.parametrize(
    ("terms", "tolerance"),
    [
        ("scale(x) + f + d + I(z > 11) + C(round(z / 4))", 1e-9),
        ("poly(scale(log(z)), 3) + center(x):f + (1 | f:g)", 1e-6),
        ("ns(z, 3) + bs(x, 4) + I(x > median(x) + 9 * (z > 1)):z", 2e-3),
        ("s(z) + s(g, k=5)", 0.01),
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_levels_centres_and_knots_come_from_all_rows(data, terms, tolerance, weights):
    apart, whole = (pmglm.Model(f"y ~ {terms}", t, "poisson", weights=weights)._spec for t in (in_parts(data), data))
    assert len(apart.rows) < ROWS / 2
    assert apart.labels == whole.labels
    ours, theirs = apart.design.schema.evaluate(data).predictors["mu"].x, whole.rows.predictors["mu"].x
    # A smooth's columns may be turned and scaled, so it is their span that must agree.
    ours = ours @ np.linalg.lstsq(ours, theirs)[0] if "s(z)" in terms.split() else ours
    assert (np.sqrt(np.mean((ours - theirs) ** 2, axis=0)) <= tolerance * (1 + theirs.std(axis=0))).all()
    assert (apart.totals.rows, apart.totals.weight) == (ROWS, whole.weights.sum())
    for term, counts in whole.totals.levels.items():
        assert_array_equal(apart.totals.levels[term], counts)


def test_the_posterior_is_that_of_the_whole_table_on_any_scheduler(data):
    data = data.assign(z=data.z.mask(data.index % 50 == 3))
    model = pmglm.Model("y ~ scale(x) + f + z", in_parts(data), "poisson", weights="w", missing="drop")
    assert all(words in str(model) for words in ("11,760 in 6 partitions", "240, for missing values in z (240)"))
    found = model.fit(random_seed=0, progressbar=False).summary()
    with dask.config.set(scheduler="synchronous"):
        pd.testing.assert_frame_equal(model.replace().fit(random_seed=0, progressbar=False).summary(), found)
    mle = model.replace(data=data).mle()
    assert (abs(found["mean"] - mle.coef) < 0.2 * mle.se).all()
    assert_allclose(found["sd"], mle.se, rtol=0.1)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("y", 2.5, "whole numbers"),
        ("y", -1, "whole numbers"),
        ("z", np.nan, "missing='drop'"),
        ("z", np.inf, "infinite"),
        ("w", 1.5, "not a whole number"),
    ],
)
def test_a_bad_value_is_named_with_its_partition_and_row(data, column, value, words):
    data = data.astype({column: float}).assign(w=lambda rows: rows.w + rows.index % 300)
    data.loc[8765, column] = value + (150 if column == "w" else 0)
    with pytest.raises(PmglmError, match=words) as error:
        pmglm.Model("y ~ x + z", in_parts(data), "poisson", weights="w")
    assert "partition 4" in str(error.value)
    assert "row 8765" in str(error.value)


@pytest.mark.parametrize(
    ("formula", "change", "options", "words"),
    [
        ("y ~ f", lambda d: d.assign(f=d.f.mask(d.index == 7000, "B")), {}, "differ only by case"),
        ("y ~ x + v", lambda d: d.assign(v=2 * d.x), {}, "collinear"),
        ("y ~ f * C(g)", lambda d: d, {}, "empty cell"),
        ("y ~ (1 | id)", lambda d: d.assign(id=d.index), {}, "id has over 10,000 levels"),
        ("y ~ x", lambda d: d.iloc[:0], {}, "no rows"),
        ("y ~ x", lambda d: d.assign(x=np.nan), {"missing": "drop"}, "No row is complete"),
        ("y ~ q", lambda d: d, {}, "no column 'q'"),
        ("y ~ gp(x)", lambda d: d, {}, r"Write s\(\)"),
        ("y ~ mi(x)", lambda d: d, {}, r"mi\(\) or me\(\)"),
    ],
)
def test_what_is_refused_in_memory_or_past_a_limit(data, formula, change, options, words):
    with pytest.raises(PmglmError, match=words):
        pmglm.Model(formula, dd.from_pandas(change(data), 1 if "id" in formula else 3), "poisson", **options)


def test_a_table_that_has_changed_is_refused(data):
    parts = [data.iloc[:6000], data.iloc[6000:]]
    model = pmglm.Model("y ~ x", dd.from_map(lambda k: parts[k], range(2)), "poisson")
    parts[1] = parts[1].iloc[:-1]
    with pytest.raises(PmglmError, match="11,999"):
        model.fit(progressbar=False)


def test_small_files_keep_their_numbers_and_a_fit_reads_each_a_few_times(data, tmp_path, monkeypatch):
    dd.from_pandas(data.assign(**{f"unused{k}": 0.0 for k in range(20)}), 6).to_parquet(tmp_path)
    read, run = [], passes._Task.run
    monkeypatch.setattr(passes._Task, "run", lambda self, k, frame: read.append((k, *frame)) or run(self, k, frame))
    pmglm.Model("y ~ x", dd.read_parquet(tmp_path), "poisson").fit(random_seed=0, progressbar=False)
    assert set(read) == {(k, "x", "y") for k in range(6)}
    assert len(read) <= 6 * 6


def test_a_cluster_that_loses_a_worker_gives_the_same_sum_and_an_interrupt_cancels(data, monkeypatch):
    from distributed import Client

    source = passes.Partitions(dd.from_pandas(data, 9), ("x",))
    expected = source.summed(lambda frame, k: frame.x.sum() / (k + 1), "")
    options = {"processes": False, "dashboard_address": None, "protocol": "inproc://"}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        lost = threading.Event()

        def lose_a_worker(self, share, force=False):
            if share > 0.3 and not lost.is_set():
                lost.set()
                client.sync(client.cluster.workers[0].close)

        monkeypatch.setattr(passes.Progress, "update", lose_a_worker)
        assert source.summed(lambda frame, k: frame.x.sum() / (k + 1), "") == expected
        assert lost.is_set()

        def interrupt(self, share, force=False):
            if share:
                raise KeyboardInterrupt

        monkeypatch.setattr(passes.Progress, "update", interrupt)
        held = client.scatter(7)  # which is lost if the scheduler drops the client
        with pytest.raises(KeyboardInterrupt):
            source.summed(lambda frame, k: time.sleep(0.05 * (k > 0)), "")
        assert client.submit(abs, held).result(timeout=10) == 7
        assert not any(key.startswith(("run", "total")) for key in map(str, client.futures))


def test_rare_events_that_each_stand_for_several_are_not_taken_for_ties(data, monkeypatch):
    monkeypatch.setattr(thinning, "SIZE", 2000)
    times = data.assign(event=data.index % 25 == 0)
    for table in (times, in_parts(times)):
        assert not pmglm.Model("Surv(z, event) ~ x", table, "proportional_hazards").family.base.edges


@pytest.mark.parametrize(
    ("response", "tolerance"), [("Surv(z, w > 1)", 2e-3), ("Surv(days, w > 1)", 1e-12), ("days", 1e-12)]
)
def test_the_knots_and_ties_of_a_hazard_come_from_all_rows(data, response, tolerance, tmp_path):
    """Many events are on the first few days, and each late day has one or two."""
    data = data.assign(days=np.ceil(data.z**3))
    apart, whole = (pmglm.Model(f"{response} ~ x", t, "proportional_hazards")._spec for t in (in_parts(data), data))
    description, groups = specs.encode(apart)
    loaded = specs.decode(json.loads(json.dumps(description)), xr.DataTree.from_dict(groups), None, None)
    assert bool(whole.family.base.edges) == ("days" in response)
    for spec in (apart, loaded, specify_design(apart.design, apart.family)):
        assert_allclose(spec.family.base.times, whole.family.base.times, rtol=tolerance)
        assert spec.family.base.edges == whole.family.base.edges


def test_an_ordinal_scale_is_1_at_the_means_of_all_rows(data):
    data = data.assign(y=data.y.clip(upper=2), year=2000 + data.z)
    spec = pmglm.Model("y ~ x", in_parts(data), "ordinal", formulas={"sigma": "~ year"})._spec
    assert_allclose(spec.design.schema.evaluate(data).predictors["sigma"].x[:, 0], data.z - data.z.mean(), atol=1e-9)


def test_groups_that_rest_on_a_centre_are_counted_under_that_of_all_rows(data):
    (counts,) = pmglm.Model("y ~ (1 | g:I(z > mean(z)))", in_parts(data), "poisson")._spec.totals.levels.values()
    assert_array_equal(counts, data.groupby([data.g, data.z > data.z.mean()]).size())


def test_a_level_that_only_a_centre_reveals_is_refused_if_the_sample_lacks_it(data):
    x = np.where(data.g == 0, -1.0, data.x + 1)
    x[[7, 700]] = 2.0
    with pytest.raises(PmglmError, match="sample of the table lacks: 0:True"):
        pmglm.Model("y ~ (1 | g:I(z > mean(z)))", in_parts(data.assign(z=x + data.z / 1e3)), "poisson")


def test_columns_that_a_few_rows_tell_apart_are_fitted_by_their_difference(data):
    table = in_parts(data.assign(v=data.z + data.d))
    with pytest.raises(PmglmError, match=r"judged on a sample.*I\(a - b\)"):
        pmglm.Model("y ~ z + v", table, "poisson")
    assert "I(v - z)" in pmglm.Model("y ~ z + I(v - z)", table, "poisson").priors


def test_a_shuffled_table_has_one_order_in_every_pass(data):
    source = passes.Partitions(dd.from_pandas(data, 12).shuffle("g", npartitions=3), ("x",))
    first, *others = (source.summed(lambda frame, _: frame.index.tolist(), "") for _ in range(4))
    assert others == [first] * 3
