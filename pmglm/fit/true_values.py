"""What a fit says of the true values of its uncertain predictors."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from pmglm.arrays import Ints
from pmglm.design import Matrices
from pmglm.errors import PmglmError, did_you_mean, listing, name_rows
from pmglm.posterior.draws import Posterior
from pmglm.posterior.latents.standings import Entrants, in_pieces
from pmglm.spec import Spec


def named(spec: Spec, name: str | None) -> str | None:
    """The uncertain predictor that a call about a latent variable means, if any. The family's own come first."""
    names, others = [each.name for each in spec.uncertain], [latent.name for latent in spec.family.latents]
    if name is None:
        return names[0] if names and not others else None
    return name if name in names else None


def require_recoverable(spec: Spec, name: str | None, rows: Matrices | None) -> None:
    """Refuse what uncertain predictors put in the way of one of the family's latent variables, on these rows."""
    names = spec.latent_names
    if spec.uncertain and name is not None and name not in names:
        raise PmglmError(
            f"The model has no latent variable {name!r}.{did_you_mean(str(name), names)} "
            f"It has {listing(map(repr, names))}."
        )
    readings = rows.readings if rows is not None and rows.response.values is not None else None
    if rows is not None and readings and not readings.fitted and readings.uncertain.any():
        raise PmglmError(
            f"A new row's true {' or '.join(readings.names)} is not learnt from its response, so neither is its latent "
            f"variable, in {name_rows(rows.index[readings.uncertain])}. Leave the response out, or fit those rows too."
        )


def of_rows(posterior: Posterior, name: str, rows: Matrices | None = None) -> Entrants:
    """On the fitted rows, given everything; or on new rows, given their predictors alone."""
    rows = posterior.spec.rows if rows is None else rows
    assert rows.readings is not None
    return Entrants(
        rows.index, posterior, partial(posterior.true_values, name, rows.readings), np.ones(len(rows), bool)
    )


def of_groups(posterior: Posterior, name: str, index: pd.Index, codes: Ints) -> Entrants:
    """The mean within each of these groups of the fitted rows."""
    shares = sparse.csc_array((1 / np.bincount(codes)[codes], (codes, np.arange(len(codes)))))
    means, start = np.zeros((len(index), posterior.size)), 0
    for draws in of_rows(posterior, name).pieces():
        means += shares[:, start : start + len(draws)] @ draws
        start += len(draws)
    return Entrants(index, posterior, partial(in_pieces, means), np.ones(len(index), bool))


def with_readings(posterior: Posterior, name: str, prob: float) -> pd.DataFrame:
    """The table of the fitted rows, with each one's `reading` and its `error`."""
    readings = posterior.spec.readings
    k = readings.names.index(name)
    return of_rows(posterior, name).summary(prob).assign(reading=readings.values[:, k], error=readings.errors[:, k])
