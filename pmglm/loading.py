"""Opening a saved fit."""

import os
from typing import Any

from pmglm import storage
from pmglm.families import Family
from pmglm.fit import Fit
from pmglm.fit.partitioned import fit_of
from pmglm.model import Model
from pmglm.pooling import pool
from pmglm.spec.reunion import reunited


def load(path: str | os.PathLike[str], family: Family | None = None, link: Any = None, *, data: Any = None) -> Fit:
    """Open a saved fit. No code in the file is run.

    Parameters
    ----------
    path
        A file that `Fit.save` wrote.
    family
        Pass it only if the fit has a family of your own making.
    link
        Pass it only if the fit has a link of your own.
    data
        Pass it only if the fit is of a partitioned table, of which the file holds a sample: the same rows in the same
        partitions, as one pass verifies. Without it, whatever reads every fitted row is refused.

    Returns
    -------
    Fit
        The fit, with the same draws, seed and results.

    Examples
    --------
    >>> import pmglm
    >>> model = pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial")
    >>> model.fit(random_seed=1).save("snoring.nc")
    >>> pmglm.load("snoring.nc").ratios()
    """
    saved = storage.read(path, family, link)
    if data is not None:
        saved = [(reunited(spec, data, options.progressbar), run, options) for spec, run, options in saved]
    fits = [fit_of(spec, run, options, Model._of(spec, bool(run.latents))) for spec, run, options in saved]
    return fits[0] if len(fits) == 1 else pool(fits)
