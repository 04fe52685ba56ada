import json
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest

import pmglm
from pmglm import Model, PmglmError, Prior
from pmglm.posterior.prior_draws import log_priors
from pmglm.storage import FORMAT
from tests.families.cases import CASES

SAVED = Path(__file__).parent / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")


def fitted(**arguments):
    return Model(**arguments).fit(draws=100, chains=2, random_seed=0, progressbar=False)


def assert_survives(fit, path):
    fit.save(path)
    loaded = pmglm.load(path)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict(), check_exact=True, check_freq=False)
    assert loaded.idata.equals(fit.idata)
    assert repr(loaded) == repr(fit)
    assert loaded._spec.priors == fit._spec.priors
    assert loaded._spec.chosen == fit._spec.chosen
    ours, theirs = (log_priors(each._posterior) for each in (loaded, fit))
    np.testing.assert_equal(ours, theirs)
    return loaded


@pytest.fixture(scope="module")
def fit():
    return fitted(**CASES["zero_inflated_poisson"]())


@pytest.mark.parametrize("name", CASES)
def test_every_family(name, tmp_path):
    assert_survives(fitted(**CASES[name]()), tmp_path / "fit.nc")


def test_every_kind_of_term_and_prior(tmp_path):
    data = CASES["negative_binomial"]()["data"].assign(private="unused", **{"a/b": lambda d: d.n > 7})
    data.loc[3, "x"] = np.nan
    fit = fitted(
        formula="y ~ s(x) + poly(n, 3):f + `a/b` + (1 + I(x / 2) | g) + offset(log(n))",
        data=data,
        family="negative_binomial",
        formulas={"m": "~ I(n / 2)"},
        priors={
            "poly(n, 3):f": pmglm.Horseshoe(2),
            "m_Intercept": Prior("Cauchy", alpha=0, beta=1),
            "cor(g)": pmglm.LKJ(3),
        },
        weights="n",
        missing="drop",
    )
    loaded = assert_survives(fit, tmp_path / "fit.nc")
    new = data.dropna().assign(g="new", x=lambda d: d.x + 1)
    assert loaded.predict(new).equals(fit.predict(new))
    assert b"unused" not in (tmp_path / "fit.nc").read_bytes()


def test_a_joint_prior_keeps_its_centre(tmp_path):
    """With no intercept, the levels of a factor share a prior that is centred on the response."""
    data = CASES["gaussian"]()["data"]
    assert_survives(fitted(formula="y ~ 0 + f + x", data=data.assign(y=data.y + 50)), tmp_path / "fit.nc")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 17, 2, name="id"),
        pd.Index(["a", "a", "é/", "", "x", None]),
        pd.Index([1, "a", 2.5, (1, "b"), None, True]),
        pd.date_range("2020", periods=6, tz="Europe/Paris", name=3),
        pd.period_range("2020", periods=6, freq="M"),
        pd.interval_range(0, 6),
        pd.CategoricalIndex(list("aabbcc"), list("cba"), ordered=True),
        pd.MultiIndex.from_product([["a", "b"], [1, 2, 3]], names=["y", None]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_any_index(index, tmp_path):
    data = pd.DataFrame({"y": [1, 3, 2, 5, 4, 4], "x": range(6)}, index=index)
    assert_survives(fitted(formula="y ~ x", data=data), tmp_path / "fit.nc")


def test_a_new_process_gives_identical_results(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    results = "[table.to_numpy().tolist() for table in (fit.summary(), fit.predict(), fit.latent(), fit.residuals())]"
    code = f"import sys, pmglm; fit = pmglm.load(sys.argv[1]); print({results})"
    output = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "fit.nc"], capture_output=True, text=True, check=True
    )
    assert output.stdout.strip() == str(eval(results))
    assert (tmp_path / "fit.nc").stat().st_size < 200_000


def test_arviz_reads_the_file_and_a_loaded_fit_can_be_saved_over_it(fit, tmp_path):
    assert_survives(assert_survives(fit, tmp_path / "fit.nc"), tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as tree:
        assert tree.posterior.beta.equals(fit.idata.posterior.beta)


def test_a_full_disk_leaves_the_old_file(fit, tmp_path):
    resource = pytest.importorskip("resource")
    fit.save(tmp_path / "fit.nc")
    old, limits = (tmp_path / "fit.nc").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"fit\.nc"):
            fit.save(tmp_path / "fit.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"fit.nc": old}


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def test_a_file_that_is_held_open(fit, tmp_path, monkeypatch):
    fit.save(tmp_path / "fit.nc")
    with h5netcdf.File(tmp_path / "fit.nc", "r"):
        assert pmglm.load(tmp_path / "fit.nc").summary().equals(fit.summary())
    monkeypatch.setattr(Path, "replace", raising(PermissionError(13, "Access is denied")))  # as on Windows
    with pytest.raises(PmglmError, match="another program holds it open"):
        fit.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


@pytest.mark.parametrize("place", ["xarray.load_datatree", "pmglm.design.schema.make_plan", "pyarrow.ipc.open_stream"])
def test_a_fault_of_the_machine_is_not_called_damage(fit, tmp_path, monkeypatch, place):
    fit.save(tmp_path / "fit.nc")
    for kind in (MemoryError, ImportError, AttributeError, TypeError):
        monkeypatch.setattr(place, raising(kind("the cause")))
        with pytest.raises((kind, PmglmError), match="the cause") as caught:
            pmglm.load(tmp_path / "fit.nc")
        assert caught.type is kind or "a library is older" in str(caught.value)
        assert caught.type is kind or kind in (AttributeError, TypeError)


def test_truncated_damaged_and_foreign_files(fit, tmp_path):
    path = tmp_path / "fit.nc"
    fit.save(path)
    whole = path.read_bytes()
    draw = fit.idata.posterior.pi.values[0, 50].tobytes()
    for content in (b"", b"y,x\n1,2\n", whole[: len(whole) // 2], whole[:-1], whole.replace(draw, bytes(8))):
        path.write_bytes(content)
        with pytest.raises(PmglmError, match="cut short, damaged"):
            pmglm.load(path)
    fit.idata.to_netcdf(tmp_path / "other.nc")
    with pytest.raises(PmglmError, match=r"not written by fit\.save"):
        pmglm.load(tmp_path / "other.nc")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(format=FORMAT + 1), "Upgrade pmglm"),
        (lambda header: header.pop("priors"), "damaged"),
        (lambda header: header["schema"].update(formula="y ~ np.load('x')"), "cannot be read"),
        (lambda header: header["priors"]["x"].update(name="sample"), "not a continuous"),
    ],
)
def test_a_newer_or_altered_description(fit, tmp_path, change, message):
    fit.save(tmp_path / "fit.nc")
    with h5netcdf.File(tmp_path / "fit.nc", "r+") as file:
        header = json.loads(file.attrs["pmglm"])
        change(header)
        file.attrs["pmglm"] = json.dumps(header)
    with pytest.raises(PmglmError, match=message):
        pmglm.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_file_of_every_format_opens(version):
    """Beside each file are the results that the version which saved it gave."""
    fit = pmglm.load(SAVED / f"format-{version}.nc")
    expected = json.loads((SAVED / f"format-{version}.json").read_text(encoding="utf-8"))
    assert fit.summary()["mean"].to_dict() == pytest.approx(expected["summary"], rel=1e-12)
    assert fit.predict()["mean"].to_dict() == pytest.approx(expected["predict"], rel=1e-12)
    assert fit.latent("z")["mean"].to_dict() == pytest.approx(expected["latent"], rel=1e-12)
    assert {key: repr(prior) for key, prior in fit._spec.priors.items()} == expected["priors"]
