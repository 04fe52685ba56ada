"""How far the posterior moves when the prior or the likelihood is raised to a power near 1."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.posterior import trees
from pmglm.posterior.correction import over_fitted_rows
from pmglm.posterior.draws import Batch, Posterior
from pmglm.posterior.prior_draws import log_priors
from pmglm.posterior.scoring import held_out
from pmglm.summaries import Results

THRESHOLD = 0.05
_LEAST_DRAWS = 100
_SLACK = 10.0  # an error of 0.1 sd in a partitioned table's log-likelihood hardly moves a sensitivity


def sensitivity(posterior: Posterior, priors: Sequence[str] | None) -> pd.DataFrame:
    """A row per free label of the summary, by ArviZ's `psense`. `priors` names the priors to scale; None is all."""
    spec, densities = posterior.spec, log_priors(posterior)
    if posterior.size < _LEAST_DRAWS:
        raise PmglmError(f"Power-scaling needs at least {_LEAST_DRAWS} draws. Fit again with more draws.")
    for name in priors or ():
        if name not in densities:
            raise PmglmError(
                f"priors names {name!r}, but the priors are on {listing(densities, 20)}."
                + did_you_mean(str(name), densities)
            )

    labels = [label for label in spec.summary_labels if label not in spec.fixed]
    zero = np.zeros(posterior.size)
    prior = _psense(
        posterior, labels, sum((densities[name] for name in densities if name in (priors or densities)), zero)
    )
    likelihood = _psense(posterior, labels, over_fitted_rows(_log_likelihood, posterior, np.asarray, _SLACK)[0])
    verdict = np.select(
        [prior < THRESHOLD, likelihood < THRESHOLD],
        ["ok", "the prior outweighs the data: choose it with care"],
        "the prior and the data may conflict: try a wider prior",
    )
    return Results({"prior": prior, "likelihood": likelihood, "verdict": verdict}, index=labels)


def _log_likelihood(posterior: Posterior) -> Floats:
    """1 x draws."""

    def one(batch: Batch) -> Floats:
        weights = posterior.spec.weights[batch.positions]
        return weights[weights > 0] @ held_out.log_likelihood(posterior, batch.at, batch.rows)[weights > 0]

    return sum(posterior.map(one), np.zeros((1, posterior.size)))


def _psense(posterior: Posterior, labels: list[str], log_density: Floats) -> Floats:
    from arviz_stats import psense

    if np.ptp(log_density) == 0:  # a flat density is the same at any power
        return np.zeros(len(labels))
    draws = np.array([posterior.by_label[label] for label in labels])
    groups = {
        "posterior": trees.by_row(posterior, "value", draws),
        "log_prior": trees.by_row(posterior, "scaled", log_density[None]),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # ArviZ's own use of xarray
        return psense(xr.DataTree.from_dict(groups), sample_dims=["chain", "draw"])["value"].to_numpy()
