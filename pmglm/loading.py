"""Opening a saved fit."""

import os
from typing import Any

from pmglm import storage
from pmglm.families import Family
from pmglm.fit import Fit
from pmglm.model import Model


def load(path: str | os.PathLike[str], family: Family | None = None, link: Any = None) -> Fit:
    """The fit that `Fit.save` wrote, with the same draws, seed and results. No code in the file is run.

    Pass `family` only if the fit has a family of your own making, and `link` only if it has a link of your own.
    """
    spec, run, options = storage.read(path, family, link)
    return Fit(spec, run, options, Model._of(spec, bool(run.latents)))
