import warnings

import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _no_warnings_and_no_figures_left():
    with warnings.catch_warnings():
        warnings.simplefilter("error", append=True)
        yield
    plt.close("all")
