"""Whether the model could have produced the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.errors import PmglmError, did_you_mean
from pmglm.fit.validation import Validation
from pmglm.plots import predictive
from pmglm.plots import residuals as residual_plots
from pmglm.plots.style import plain
from pmglm.posterior.checks import residuals, verdicts
from pmglm.posterior.checks.observations import Observations, few_draws
from pmglm.posterior.labels import row_labels
from pmglm.tables import summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RESIDUALS = ("quantile", "pearson", "deviance")


class Checking(Validation):
    """Posterior predictive checks and residuals."""

    def check(
        self, statistic: Any = None, by: Any = None, *, prob: float = 0.95, draws: int | None = None
    ) -> pd.DataFrame:
        """Statistics of the data beside the same statistics of replicates, each with a verdict.

        `replicated`, `lower` and `upper` are the replicates' median and interval. `p` is the probability
        that a replicate exceeds the data, ties counting half. The verdict is "ok" unless `p` is within
        0.05 / (rows in the table) of 0 or 1, so a right model fails any row less than 10% of the time.

        Replicates keep the fitted group effects and draw fresh latent variables. A row of weight w is w
        observations. A censored value is drawn from its range, afresh under each draw.

        Parameters
        ----------
        statistic
            Instead of the statistics that suit the family: a function from an array of responses to a
            number; "mean", "median", "sd", "var", "min" or "max"; or a list or dict of these.
        by
            A column of the model, or a value for each row, to check each level of. Numbers with more than
            12 distinct values are cut at their quartiles.
        prob
            The interval's probability. It does not change the verdicts.
        draws
            How many replicates: by default 1,000 on a small table, falling to 200 on a large one.
        """
        levels = None if by is None else row_labels(self._spec, by, "by", most_numbers=12)
        return verdicts.checks(Observations.of(self._posterior, draws), statistic, levels, prob)

    def plot_ppc(
        self, kind: str | None = None, *, prob: float = 0.95, draws: int | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """The data beside their replicates, made as in `check`.

        By default a "rootogram" for counts, a "calibration" curve for binary and binomial data, a "density"
        for a continuous response and "bars" for categories. The other kinds are "ecdf" and "loo_pit".
        """
        return predictive.plot(Observations.of(self._posterior, draws), kind, prob, ax)

    def residuals(self, kind: str = "quantile", *, draws: int | None = None) -> pd.Series:
        """The residual of one observation on each row, whatever the row's weight.

        "quantile" residuals (Dunn and Smyth 1996) are standard normal under a right model of any family. They
        come from the posterior predictive CDF over `draws` draws, at a random point of the range that a
        discrete or censored response covers. "pearson" and "deviance" are those of R's `glm`, with the
        parameters at their posterior means on the link's scale. A censored row has no Pearson residual.
        """
        index = self._spec.rows.index
        return pd.Series(self._residuals(kind, draws, np.arange(len(index))), index, name=f"{kind}_residual")

    def plot_residuals(
        self, kind: str = "quantile", *, draws: int | None = None, ax: "Sequence[Axes] | None" = None
    ) -> list["Axes"]:
        """Two panels: the residuals against normal quantiles, and against the fitted values.

        A row of weight w is drawn as w observations. `ax` is a pair of axes.
        """
        positions = Observations.of(self._posterior, draws).positions
        what = "category code" if self._spec.family.categories else "mean"
        label = f"Fitted {what} of {plain(self._spec.rows.response.name)}"
        return residual_plots.plot(
            self._residuals(kind, draws, positions),
            residuals.fitted(self._posterior)[positions],
            kind,
            label + " per trial" * ("trials" in self._spec.data),
            self._posterior.rng("points"),
            ax,
        )

    def r2(self, prob: float = 0.95, *, draws: int | None = None) -> pd.Series:
        """Bayesian R-squared, Var(E[y]) / (Var(E[y]) + mean Var[y]): its `mean`, `sd`, `lower` and `upper`.

        Group effects count as explained. With trials y is the proportion; for ordered categories, the code;
        for unordered ones the variances are summed over each category's indicator.
        """
        posterior = few_draws(self._posterior, draws, len(self._spec.rows), least=400)
        return summarise(residuals.r_squared(posterior)[None], ["r2"], prob).iloc[0]

    def _residuals(self, kind: str, draws: int | None, positions: Ints) -> Floats:
        if kind not in _RESIDUALS:
            raise PmglmError(
                f"kind must be one of {', '.join(_RESIDUALS)}, not {kind!r}." + did_you_mean(str(kind), _RESIDUALS)
            )
        if kind != "quantile":
            return (residuals.pearson if kind == "pearson" else residuals.deviance)(self._posterior)[positions]
        ranges = residuals.pit_ranges(few_draws(self._posterior, draws, len(self._spec.rows), least=100))
        lower, upper = ranges[:, positions]
        return residuals.normal_scores(residuals.uniform_within(lower, upper, self._posterior.rng("residuals")))
