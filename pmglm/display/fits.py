"""The report of a fit: the model in brief, the coefficients, and the diagnosis."""

import math

import pandas as pd

from pmglm.display import models
from pmglm.display.report import Report, Section
from pmglm.inference.diagnosis.report import Diagnosis
from pmglm.spec import Spec


def fit_report(spec: Spec, explicit: bool, summary: pd.DataFrame, diagnosis: Diagnosis) -> Report:
    rows = [["", "mean", "sd", "2.5%", "97.5%", "bulk ESS", "tail ESS", "R-hat"]]
    for label, (mean, sd, lower, upper, bulk, tail, r_hat) in zip(summary.index, summary.to_numpy(), strict=True):
        width = min(sd, (upper - lower) / 4)
        estimates = [rounded(value, width) for value in (mean, sd, lower, upper)]
        rows.append([label, *estimates, f"{bulk:.0f}", f"{tail:.0f}", f"{r_hat:.3f}"])
    sections = [
        models.equations(spec, explicit),
        models.data(spec),
        Section("Posterior", rows, numeric=True, more="See fit.summary()."),
        Section("Diagnosis", [[line] for line in repr(diagnosis).splitlines()]),
    ]
    return Report(models.title(spec), sections)


def rounded(value: float, sd: float) -> str:
    """A number to the place of its sd's second digit, beyond which Monte Carlo error takes over."""
    if not (0 < sd < math.inf and math.isfinite(value)):
        return f"{value:.3g}"
    places = 1 - math.floor(math.log10(sd))
    if -4 <= places <= 6 and abs(value) < 1e9:
        return f"{round(value, places) + 0.0:.{max(places, 0)}f}"
    digits = places + math.floor(math.log10(max(abs(value), sd)))
    return f"{value:.{min(digits, 5 if sd < abs(value) / 1e3 else 2)}e}"
