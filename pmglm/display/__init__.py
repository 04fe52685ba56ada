"""Models and fits as reports, in plain text and in HTML."""

from pmglm.display.fits import fit_report
from pmglm.display.models import model_report
from pmglm.display.report import Displayed, Report

__all__ = ["Displayed", "Report", "fit_report", "model_report"]
