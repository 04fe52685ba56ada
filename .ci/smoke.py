"""Fit, plot, save and load with whichever pmglm is installed, once by each route that rests on another library.

It needs only pmglm's own requirements, so it can try an environment as a user would have it.
"""

import json
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

import matplotlib
import numpy as np

import pmglm

SAVED = Path(__file__).parent.parent / "tests" / "storage" / "saved"
ESTIMATE, ERROR = 0.39734, 0.05001  # the slope of the snoring example and its standard error, by maximum likelihood


def check_slope(fit: pmglm.Fit) -> None:
    np.testing.assert_allclose(fit.summary().loc["snoring", ["mean", "sd"]], [ESTIMATE, ERROR], atol=0.01)


def main(folder: Path) -> None:
    model = pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), family="binomial")
    fit = model.fit(random_seed=1)
    check_slope(fit)
    fit.plot_effect("snoring").figure.savefig(folder / "effect.png")

    fit.save(folder / "fit.nc")
    assert pmglm.load(folder / "fit.nc").predict().equals(fit.predict())
    for path in (SAVED / "format-1.nc", SAVED / "format-2.nc"):
        expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))["summary"]
        np.testing.assert_allclose(pmglm.load(path).summary()["mean"][list(expected)], list(expected.values()))

    check_slope(model.replace(priors={"snoring": pmglm.Prior("Gumbel", mu=0, beta=2)}).fit(random_seed=1))  # PyTensor's
    check_slope(model.fit(random_seed=1, sampler="pymc"))


if __name__ == "__main__":
    matplotlib.use("Agg")
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
    found = ", ".join(f"{name} {version(name)}" for name in ("pmglm", "pandas", "pymc", "pytensor", "numba", "nutpie"))
    print(f"Fitted, saved and loaded on {platform.machine()}, Python {platform.python_version()}: {found}")
