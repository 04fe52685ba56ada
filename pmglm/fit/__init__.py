"""The result of `Model.fit`, put together from a file for each kind of question."""

from pmglm.fit.checking import Checking
from pmglm.fit.coefficients import Coefficients
from pmglm.fit.effects import Effects
from pmglm.fit.latent import Latents
from pmglm.fit.prediction import Prediction
from pmglm.fit.report import Reporting


class Fit(Prediction, Effects, Coefficients, Latents, Checking, Reporting):
    """Posterior draws, and everything that follows from them. No call changes a fit.

    Tables are DataFrames of unrounded numbers, and those with a row per observation carry the data's own
    index. Intervals are equal-tailed. The fit's seed governs whatever a later call simulates.
    """
