"""How well the model predicts, how much it owes to its priors, and trees for ArviZ to judge the same."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from pmglm.arrays import Floats
from pmglm.design import Matrices
from pmglm.errors import PmglmError, PmglmWarning, name_rows
from pmglm.fit.core import FitCore
from pmglm.posterior import export, trees
from pmglm.posterior.draws import Posterior
from pmglm.posterior.labels import row_labels
from pmglm.posterior.prior import prior_draws
from pmglm.posterior.scoring import psis, validation
from pmglm.posterior.scoring.sensitivity import sensitivity

if TYPE_CHECKING:
    from pmglm.posterior.scoring.elpd import LOO, KFold


class Validation(FitCore):
    """Cross-validation, prior sensitivity and export."""

    if TYPE_CHECKING:  # `Fit` has it from `Latents`

        def _latent_draws(self, name: str | None, rows: Matrices | None, posterior: Posterior) -> Floats: ...

    def loo(self, refit: bool = False) -> "LOO":
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling, as ArviZ's `ELPDData`.

        Latent variables are integrated out. One observation is left out at a time, so one of the w in a row
        of weight w. `pointwise` has each row's `elpd`, `p` and `pareto_k`, on the data's own index.
        Where an observation is alone in a group, that group's effects are integrated out too.

        A row's estimate is unreliable if its k is above 0.7 (less, with under 2,200 draws). That raises a
        `PmglmWarning`; with `refit=True` the model is instead fitted again without each such observation.
        """
        from pmglm.posterior.scoring.elpd import as_loo

        return as_loo(self._loo(refit))

    def kfold(self, k: int | None = None, groups: Any = None) -> "KFold":
        """K-fold cross-validation by k refits under the same priors, as ArviZ's `ELPDData`.

        Parameters
        ----------
        k
            The number of folds: by default 10, or one for each group or observation if there are fewer.
        groups
            A column of the model, or a value for each row. Whole groups are then held out, which measures
            the prediction of a single observation from a new group: the group's effects are integrated over
            the population. The standard error treats the groups, not the rows, as independent.
        """
        from pmglm.posterior.scoring.elpd import as_kfold

        return as_kfold(self._kfold(k, self._groups(groups), self._posterior.rng("folds")))

    def prior_sensitivity(self, priors: str | Sequence[str] | None = None) -> pd.DataFrame:
        """How far each parameter moves when the `prior` or the `likelihood` is raised to a power.

        This is ArviZ's power-scaling (Kallioinen and others 2024), which needs no refit. The verdict is "ok"
        if `prior` is under 0.05. Above that, the prior outweighs the data if `likelihood` is under 0.05, and
        may conflict with them otherwise. `priors` gives the labels whose priors to scale; by default all.
        """
        return sensitivity(self._posterior, [priors] if isinstance(priors, str) else priors)

    def to_arviz(
        self,
        *,
        posterior_predictive: bool | None = None,
        log_likelihood: bool | None = None,
        log_prior: bool | None = None,
        prior: bool = False,
        latents: bool = False,
        draws: int | None = None,
    ) -> xr.DataTree:
        """A new ArviZ tree with the groups asked for; with the first three if none is asked for.

        These hold draws x observations, where a row of weight w is w observations; `constant_data["row"]`
        has each one's position in the data. `prior` adds `prior` and `prior_predictive`. `latents` adds the
        latent variables to `posterior`. `draws` thins to one chain of that many, without `sample_stats`.
        """
        if not any([posterior_predictive, log_likelihood, log_prior, prior, latents]):
            posterior_predictive, log_likelihood, log_prior = (
                wanted is None for wanted in (posterior_predictive, log_likelihood, log_prior)
            )
        spec, posterior = self._spec, self._posterior.thinned(draws)
        positions = export.repeated(posterior)
        rows = None if positions is None else spec.rows.take(positions)
        hidden = {}
        if latents:
            spec.family.require_latent()
            for latent in spec.family.latents:
                values = self._latent_draws(latent.name, rows, posterior)
                hidden[latent.name] = values.T.reshape(*posterior.shape, -1)
        groups = {"posterior": trees.parameters(posterior, hidden).copy(deep=True), **export.data(spec, positions)}
        if posterior is self._posterior:
            groups["sample_stats"] = self._tree()["sample_stats"].to_dataset().copy(deep=True)
        if posterior_predictive:
            groups["posterior_predictive"] = export.replicates(posterior, rows)
        if log_likelihood:
            groups["log_likelihood"] = export.log_likelihood(posterior, rows)
        if log_prior:
            groups["log_prior"] = export.log_prior(posterior)
        if prior:
            before = prior_draws(spec, min(posterior.size, 1000), int(posterior.rng("prior").integers(2**56)))
            groups |= {"prior": trees.parameters(before), "prior_predictive": trees.replicates(before, rows)}
        return xr.DataTree.from_dict(groups)

    def _loo(self, refit: bool, opening: str = "The ") -> validation.Scores:
        if not isinstance(refit, bool | np.bool_):
            raise PmglmError(f"refit must be True or False, not {refit!r}.")
        efficiency = float(np.nan_to_num(self.diagnosis.ess_bulk / self._posterior.size, nan=1.0).mean())
        scores = validation.leave_one_out(self._posterior, efficiency, self._options if refit else None)
        if len(bad := scores.unreliable):
            warnings.warn(
                f"{opening}leave-one-out estimate is unreliable on {name_rows(self._spec.rows.index[bad])}, "
                f"whose Pareto k is above {psis.good_k(scores.draws):.2f}. Use refit=True to fit again "
                "without each, or k-fold cross-validation if they are many.",
                PmglmWarning,
                stacklevel=3,
            )
        return scores

    def _groups(self, groups: Any) -> pd.Categorical | None:
        return None if groups is None else row_labels(self._spec, groups, "groups").array

    def _kfold(self, k: int | None, groups: pd.Categorical | None, rng: np.random.Generator) -> validation.Scores:
        return validation.k_fold(self._posterior, self._options, k, groups, rng)
