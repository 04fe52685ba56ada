"""What is to be ranked or compared: rows' latent variables, their means in groups, or a group term's effects."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmglm.design.partitioned.whole import refusal
from pmglm.errors import PmglmError, listing
from pmglm.fit import true_values
from pmglm.fit.coefficients import chosen_effects
from pmglm.fit.latent import Sampled, affordable, groups_of, recovered_on
from pmglm.inference.sampling.options import whole
from pmglm.posterior.draws import Posterior
from pmglm.posterior.latents import observations
from pmglm.posterior.latents.standings import Entrants, in_pieces
from pmglm.summaries import NOTE


def ranks(
    posterior: Posterior, sampled: Sampled, name: str | None, by: Any, among: int, prob: float, draws: int | None
) -> pd.DataFrame:
    """The table of `Fit.ranks`."""
    return _entrants(posterior, sampled, name, by, draws, held=True).ranks(whole("among", among), prob)


def exceedance(
    posterior: Posterior,
    sampled: Sampled,
    name: str | None,
    by: Any,
    threshold: float | None,
    than: Any,
    prob: float,
    draws: int | None,
) -> pd.DataFrame:
    """The table of `Fit.exceedance`."""
    if (threshold is None) == (than is None):
        raise PmglmError("Give either threshold=, a number, or than=, the label of a row or group to compare with.")
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise PmglmError(f"threshold must be a finite number, not {threshold!r}. For a row or group, use than=.")
    entrants = _entrants(posterior, sampled, name, by, draws, held=False)
    table = entrants.exceedance(entrants.draws_of(than) if threshold is None else float(threshold), prob)
    bar = f"that of {than!r}" if threshold is None else f"{float(threshold):g}"
    table.attrs[NOTE] = f"The mean, sd and interval are of each value less {bar}."
    return table


def _entrants(
    posterior: Posterior, sampled: Sampled, name: str | None, by: Any, draws: int | None, held: bool
) -> Entrants:
    """With `held`, every entrant's draws will be in memory at once."""
    spec = posterior.spec
    latents = spec.latent_names
    if any(spec.looked_up()) and name not in latents and (name is not None or not latents):
        return _effect(posterior, name, by, draws, latents)
    if by is not None:
        return groups_of(posterior, sampled, name, by, draws)
    if spec.design.whole:
        raise refusal("Comparing rows' latent variables", "Use the lazy table of latent(), or name a group term.")
    posterior = affordable(posterior, draws, len(spec.rows)) if held else posterior.thinned(draws)
    if true := true_values.named(spec, name):
        return true_values.of_rows(posterior, true)
    recovered = recovered_on(sampled, name, None, posterior)
    present = observations.counts(recovered) > 0
    pieces = partial(recovered.map, recovered.draw)
    return Entrants(spec.rows.index, posterior, pieces, present, recovered.latent.has_mean)


def _effect(posterior: Posterior, name: str | None, by: Any, draws: int | None, latents: list[str]) -> Entrants:
    effects = chosen_effects(posterior.spec, name)
    choices = listing(map(repr, effects), 20)
    if by is not None:
        hint = f"Leave it out to compare the levels of {choices}" + "".join(f", or name {n!r}" for n in latents)
        raise PmglmError(f"by= averages a latent variable within groups, and not a group term's effects. {hint}.")
    if len(effects) > 1:
        raise PmglmError(f"There are {len(effects)} such effects. Name one of {choices}.")
    ((variable, term, _),) = effects.values()
    index = pd.Index(term.levels, name=term.factor)
    posterior = affordable(posterior, draws, len(index))
    return Entrants(index, posterior, partial(in_pieces, posterior.flat(variable)), np.ones(len(index), dtype=bool))
