import warnings

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def uncompiled():
    """PyTensor runs graphs in Python, which for a few evaluations is far quicker than compiling them."""
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", append=True)
        yield


@pytest.fixture
def small_batches(monkeypatch):
    """A table of a few dozen rows is then worked in many batches, as a large one is."""
    for module in ("draws", "scenario", "latents.standings"):
        monkeypatch.setattr(f"pmglm.posterior.{module}.BATCH", 1500)
    monkeypatch.setattr("pmglm.posterior.estimates._AT_ONCE", 5)
    monkeypatch.setattr("pmglm.fit.coefficients._LEVELS_AT_ONCE", 3)
