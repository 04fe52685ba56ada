"""Opening a saved fit."""

import os
from typing import Any

from pmglm import storage
from pmglm.families import Family
from pmglm.fit import Fit
from pmglm.model import Model
from pmglm.pooling import pool


def load(path: str | os.PathLike[str], family: Family | None = None, link: Any = None) -> Fit:
    """The fit that `Fit.save` wrote, with the same draws, seed and results. No code in the file is run.

    Pass `family` only if the fit has a family of your own making, and `link` only if it has a link of your own.
    """
    saved = storage.read(path, family, link)
    fits = [Fit(spec, run, options, Model._of(spec, bool(run.latents))) for spec, run, options in saved]
    return fits[0] if len(fits) == 1 else pool(fits)
