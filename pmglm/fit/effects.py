"""What a change in one column does to the response."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from pmglm.fit.core import FitCore
from pmglm.plots import effects as plots
from pmglm.posterior.predictions.curves import effect_curves
from pmglm.posterior.predictions.effects import effects
from pmglm.posterior.predictions.smooths import smooth_curves
from pmglm.posterior.scenario import Groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Effects(FitCore):
    def effects(
        self,
        variable: str,
        kind: Literal["difference", "ratio"] = "difference",
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        values: Sequence[Any] | None = None,
        step: float | None = None,
        data: Any = None,
        groups: Groups = "own",
        prob: float = 0.95,
        draws: int | None = None,
    ) -> pd.DataFrame:
        """The average change in E[y] when one column changes on every row, through every part of the model.

        A column of numbers gives a slope. A factor, or a column of 0 and 1, gives each level against the
        reference. Rows count by their weights; binomial rows give the change per trial, and count by their
        trials; an ordinal or categorical response gives the change in each category's probability. The table
        has `mean`, `sd`, `lower`, `upper` and `p_increase`, the posterior probability that E[y] rises.

        Parameters
        ----------
        variable
            A column that the model's formulas read.
        kind
            The `"difference"` or the `"ratio"` of the two averages. A number's ratio is for one unit more.
        by
            Columns, within each of whose values the rows are averaged separately.
        at
            Values to set columns to on every row, as in `{"age": [30, 60]}`; each combination is reported.
        values
            Compare these values of the variable with the first of them.
        step
            Compare the variable plus this much with the variable as it is.
        data
            The rows to average over; by default the fitted rows.
        groups, prob, draws
            As in `predict`.
        """
        posterior = self._posterior.thinned(draws)
        return effects(posterior, variable, kind, by, at, values, step, data, groups, prob)

    def plot_effect(
        self,
        variable: str,
        scale: Literal["response", "link"] = "response",
        by: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        groups: Groups = "own",
        prob: float = 0.95,
        ax: "Axes | None" = None,
        label: str | None = None,
    ) -> "Axes | list[Axes]":
        """The fitted curve along one column, with its band, over the data.

        Each point of the curve is an average over the rows' other columns, as in `effects`; it uses 1,000
        draws and up to 200 rows, stratified by their prediction. The data are shown as they are, or as
        means or proportions where rows would be unreadable. They are not adjusted for the other columns.

        Parameters
        ----------
        scale
            `"response"` for E[y], or `"link"` for the main linear predictor.
        by
            A curve for the rows of each value of this column; for a continuous one, a curve with it held at
            its 10%, 50% and 90% points. With an ordinal or categorical response, a panel for each.
        at
            A value to hold each of some columns at, which hides the data; for the variable itself, its range.
        groups, prob
            As in `predict`.
        ax, label
            Give several fits the same `ax`, and each a `label`, to compare them.
        """
        return plots.plot_effect(effect_curves(self._posterior, variable, scale, by, at, groups, prob), prob, ax, label)

    def plot_smooth(
        self, variable: str | None = None, by: str | None = None, *, prob: float = 0.95, ax: "Axes | None" = None
    ) -> "Axes | list[Axes]":
        """A panel for each `s(x)` term: all that x adds to the linear predictor, centred on the data.

        `s(x, by=f)` has a curve for each level of a factor; for a number, the curve is its coefficient.
        `variable` and `by` choose among the model's smooths.
        """
        return plots.plot_smooths(smooth_curves(self._posterior, variable, by, prob), prob, ax)
