"""Legends stay inside their own panel of a user's grid."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pmglm
from pmglm.plots import style


def inside(ax):
    box, room = ax.get_legend().get_window_extent(), ax.get_window_extent()
    return room.contains(*box.min) and room.contains(*box.max)


@pytest.fixture(scope="module")
def graded():
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    data = pd.DataFrame({"x": x, "satisfaction": np.digitize(x + rng.logistic(size=150), [-1.5, -0.5, 0.5, 1.5])})
    return pmglm.Model("satisfaction ~ x", data, "ordinal").fit(draws=150, random_seed=1, progressbar=False)


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
def test_plots_keep_their_legends_to_their_panels(graded):
    figure, grid = plt.subplots(2, 3, figsize=(9.6, 4.8))
    graded.plot_latent(ax=grid[0, 0])
    graded.plot_effect("x", ax=grid[0, 1])
    graded.plot_ppc(ax=grid[0, 2])
    graded.plot_residuals(ax=grid[1, :2])
    graded.plot_latent_residuals(ax=grid[1, 2])
    figure.draw_without_rendering()
    assert [inside(ax) for ax in grid.flat] == [True] * 6


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("place", ["top", "beside"])
def test_a_legend_at_the_top_hides_nothing(scale, place):
    ax = plt.subplots(2, 2)[1][0, 0]
    for k in range(6):
        ax.plot([0, 1], [1, 10**k], label=f"treatment = {k}")
    ax.set_yscale(scale)
    legend = style.legend(ax, title="Posterior means and 95% intervals; 1,500 of 100,000 rows", place=place)
    assert inside(ax)
    assert ax.transData.transform((1, 10**5))[1] < legend.get_window_extent().y0


def test_long_names_of_levels_leave_room_for_the_plot_and_its_legend():
    ax = style.axes()
    ax.plot(range(16), label="Mean of all rows in the level")
    style.name_levels(ax, [f"Reithrodontomys fulvescens {k}" for k in range(16)])
    legend = style.legend(ax, title="Posterior means and 95% intervals", place="top")
    ax.figure.draw_without_rendering()
    assert ax.get_window_extent().height > 3 * ax.figure.dpi
    assert ax.transData.transform((15, 15))[1] < legend.get_window_extent().y0


def test_a_latents_name_may_come_first_as_it_does_in_the_table(graded):
    first, named = graded.plot_latent("u"), graded.plot_latent(name="u")
    assert (first.get_xlabel(), first.get_ylabel()) == (named.get_xlabel(), named.get_ylabel())
