"""Showing a fit, and keeping it."""

import os

from pmglm import storage
from pmglm.display import Displayed, Report, fit_report
from pmglm.fit.core import FitCore


class Reporting(FitCore, Displayed):
    def _report(self) -> Report:
        return fit_report(self._spec, bool(self._run.latents), self.summary(), self.diagnosis)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to one netCDF file, which `pmglm.load` restores and ArviZ can read.

        The file holds the draws, the model, and the columns that the model used; no other columns and no
        code. If saving fails, any file already at the path is left as it was.
        """
        storage.write(path, self._tree(), self._spec, self._run, self._options)
