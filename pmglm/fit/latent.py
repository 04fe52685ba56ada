"""What a fit says of its latent variables."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats
from pmglm.design import Matrices
from pmglm.errors import PmglmError
from pmglm.families.latents import Threshold
from pmglm.fit.core import FitCore
from pmglm.inference.options import whole
from pmglm.plots import latent as plots
from pmglm.posterior.draws import Posterior
from pmglm.posterior.labels import row_labels
from pmglm.posterior.latents import questions
from pmglm.posterior.latents.recovery import Recovered
from pmglm.posterior.scenario import as_frame
from pmglm.tables import summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Latents(FitCore):
    """The part of `Fit` that explores u, e, z and the other latent variables."""

    def latent(
        self, name: str | None = None, data: Any = None, prob: float = 0.95, draws: int | None = None
    ) -> pd.DataFrame:
        """Each row's latent variable given its response: `mean`, `sd`, `lower` and `upper`.

        Means and sds come from the closed forms of the conditional distribution, averaged over the draws.

        - For z the mean is Pr(z = 1 | y), and `probability_lower` and `probability_upper` are its interval.
        - A binomial row has a u for each trial. The four columns are for a trial taken at random;
          `cases_mean`, `rest_mean` and so on are for its successes and its failures.
        - Under the cauchit link u has no mean or sd: those are NaN, and `median` is given.

        Parameters
        ----------
        name
            Which latent variable, where there are two: `"z"`, the default, or `"e"`.
        data
            New rows. One without a response gets the latent's own distribution at its predictors.
        draws
            Use only this many draws, evenly spaced.
        """
        posterior, rows = self._posterior.thinned(draws), self._rows(data)
        table = self._recovered(name, rows, posterior).table(prob)
        if (known := self._some_observed(data, rows)) is not None:
            observed = self._rows(as_frame(data)[known])
            table.loc[known] = self._recovered(name, observed, posterior).table(prob).to_numpy()
        return table

    def plot_latent(
        self,
        by: Any = None,
        name: str | None = None,
        prob: float = 0.95,
        *,
        draws: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The latent variable on each row, with its interval.

        u is drawn against eta with its thresholds, or its censoring limits; e, w and p in order of size,
        e and w against their Gamma prior; and z as Pr(z = 1 | y) among the zeros. `by` puts something else
        along the axis: `"eta"`, a column's name, or a value for each row. Of many rows, 1,500 across the
        range are drawn.
        """
        posterior = self._few(draws)
        recovered = self._recovered(name, None, posterior)
        if isinstance(by, str) and by == "eta" and by not in self._spec.design.schema.columns:
            by = plots.eta(posterior)
        elif by is not None:
            by = row_labels(self._spec, by, "by")
            if by.cat.categories.dtype.kind in "iuf":
                by = by.astype(float)
        return plots.plot(recovered.latent, posterior, recovered.table(prob), by, prob, ax)

    def latent_residuals(self, prob: float = 0.95, *, draws: int | None = None) -> pd.DataFrame:
        """u - eta on each row of a binary, binomial or ordinal fit, with the columns of `latent`.

        Before y is seen it is the link's noise: standard normal under probit (Albert and Chib 1995).
        """
        name = self._threshold("latent_residuals").name
        return self._recovered(name, None, self._posterior.thinned(draws)).table(prob, residual=True)

    def plot_latent_residuals(self, prob: float = 0.95, *, draws: int = 200, ax: "Axes | None" = None) -> "Axes":
        """A QQ plot of u - eta, sorted within each draw, against the link's noise.

        Every trial and every unit of weight is an observation. Of more than 5,000, about that many are used.
        """
        latent = self._threshold("plot_latent_residuals")
        ordered = questions.ordered_residuals(latent, self._posterior.thinned(draws))
        return plots.plot_quantiles(latent, ordered, prob, ax)

    def latent_r2(self, prob: float = 0.95, *, draws: int | None = None) -> pd.Series:
        """R-squared for u, Var(eta) / (Var(eta) + the noise's variance) (McKelvey and Zavoina 1975).

        Gives its `mean`, `sd`, `lower` and `upper`. Group effects and offsets count as explained.
        """
        latent = self._threshold("latent_r2")
        if not latent.has_mean:
            raise PmglmError("Under the cauchit link u has no variance to explain. Use r2(), or another link.")
        return summarise(questions.r_squared(latent, self._posterior.thinned(draws))[None], ["latent_r2"], prob).iloc[0]

    def surprising(
        self, n: int = 10, name: str | None = None, prob: float = 0.95, *, draws: int | None = None
    ) -> pd.DataFrame:
        """The `n` rows whose responses the model least expected, with their latent values.

        They are in order of `tail_probability`, the posterior predictive probability of a response at
        least as far out on the same side; for a binary row, that of its outcome. Then come the columns of
        `latent`.
        """
        spec, count, posterior = self._spec, whole("n", n), self._few(draws)
        table = self.latent(name, prob=prob, draws=posterior.size)
        tail, used = questions.tail_probabilities(posterior), np.flatnonzero(questions.units(spec))
        y, levels = spec.data["y"], spec.family.categories or spec.rows.response.levels
        table.insert(0, "tail_probability", tail)
        table.insert(0, "observed", pd.Categorical.from_codes(y.astype(int), levels) if levels else y)
        return table.iloc[used[np.argsort(tail[used], kind="stable")[:count]]]

    def structural_zeros(self, by: Any = None, prob: float = 0.95, *, draws: int | None = None) -> pd.DataFrame:
        """How many of a zero-inflated fit's `zeros` have z = 0: `mean`, `sd`, `lower` and `upper`.

        There is one row, "all", or a row for each level of `by`: a column's name, or a value for each row.
        Numbers with more than 20 values are cut at their quartiles. A row of weight w counts w times.
        """
        z = self._recovered("z", None, self._posterior.thinned(draws))
        if by is None:
            return questions.structural_zeros(z, np.zeros(len(self._spec.rows), int), pd.Index(["all"]), prob)
        groups = row_labels(self._spec, by, "by", most_numbers=20)
        index = groups.cat.categories.rename(groups.name)
        return questions.structural_zeros(z, groups.cat.codes.to_numpy(), index, prob)

    def _few(self, draws: int | None) -> Posterior:
        """The draws asked for or, by default, 4,000 on 5,000 rows and down to 400 on a larger table."""
        rows = len(self._spec.rows)
        return self._posterior.thinned(max(20_000_000 // rows, 400) if draws is None else draws)

    def _threshold(self, method: str) -> Threshold:
        family = self._spec.family
        for latent in family.latents:
            if isinstance(latent, Threshold):
                return latent
        raise PmglmError(
            f"{method} needs the u of a bernoulli, binomial or ordinal model under the logit, probit, "
            f"cloglog or cauchit link; this is {family.name} with the {family.link} link. "
            "Use residuals() or r2()."
        )

    def _recovered(self, name: str | None, rows: Matrices | None, posterior: Posterior) -> Recovered:
        sampled = self._run.latents if rows is None else {}
        return Recovered(self._spec.family.require_latent(name), posterior, rows, sampled)

    def _latent_draws(self, name: str | None, rows: Matrices | None, posterior: Posterior) -> Floats:
        """Rows x draws. Calls for different latents on the same rows and draws give one joint draw."""
        return self._recovered(name, rows, posterior).draws()
