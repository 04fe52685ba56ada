"""A fit as ArviZ's trees."""

import xarray as xr

from pmglm.fit.latent import latent_draws
from pmglm.inference.diagnosis.report import Run
from pmglm.posterior import export, trees
from pmglm.posterior.draws import Posterior
from pmglm.posterior.prior_draws import prior_draws
from pmglm.terms import ROW


def sampled_tree(posterior: Posterior, run: Run) -> xr.DataTree:
    """The draws, their statistics and, unless the table is partitioned, the response."""
    statistics = {name: ((), values) for name, values in run.statistics.items()}
    groups = {
        "posterior": trees.parameters(posterior, run.latents),
        "sample_stats": trees.by_draw(posterior.shape, statistics),
    }
    if not posterior.spec.design.whole:
        groups["observed_data"] = trees.observed(posterior.spec)
    return xr.DataTree.from_dict(groups)


def extended_tree(
    whole: Posterior,
    run: Run,
    *,
    posterior_predictive: bool | None,
    log_likelihood: bool | None,
    log_prior: bool | None,
    prior: bool,
    latents: bool,
    mean: bool,
    draws: int | None,
) -> xr.DataTree:
    """A new tree with the groups that `Fit.to_arviz` describes."""
    if not any([posterior_predictive, log_likelihood, log_prior, prior, latents, mean]):
        posterior_predictive, log_likelihood, log_prior = (
            wanted is None for wanted in (posterior_predictive, log_likelihood, log_prior)
        )
        log_prior = log_prior and not whole.imported
    spec, posterior = whole.spec, whole.thinned(draws)
    positions = export.repeated(posterior)
    rows = None if positions is None else spec.rows.take(positions)
    hidden = {}
    if latents and run.latents:
        hidden = {name: posterior.among(values) for name, values in run.latents.items()}
    elif latents:
        for name in spec.latent_names or [spec.family.require_latent().name]:
            values = latent_draws(run.latents, name, rows, posterior)
            hidden[name] = values.T.reshape(*posterior.shape, -1)
    groups = {
        "posterior": trees.parameters(posterior, hidden, None if run.latents else ROW).copy(deep=True),
        **export.data(spec, positions),
    }
    if mean:
        groups["posterior"] = export.with_moments(groups["posterior"], posterior, rows)
    if posterior is whole:
        groups["sample_stats"] = sampled_tree(whole, run)["sample_stats"].to_dataset().copy(deep=True)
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
