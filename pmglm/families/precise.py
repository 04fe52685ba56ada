"""Rows whose variance is divided by a known precision."""

import math
from collections.abc import Mapping
from dataclasses import replace

from pmglm.arrays import Floats, Real
from pmglm.design.responses.precision import Precision
from pmglm.families.at import At, Linked
from pmglm.families.base import Dispersion
from pmglm.families.defaults import Default, Sample
from pmglm.families.respread import Respread
from pmglm.links import LOG
from pmglm.numerics import ops
from pmglm.priors import Prior


def _divided(prior: Prior, factor: float) -> Prior:
    """The default prior of a dispersion, for that dispersion over a factor."""
    given = dict(prior.arguments)
    match prior.name:
        case "Exponential":
            given["lam"] *= factor
        case "InverseGamma":
            given["beta"] /= factor
        case "LogNormal":
            given["mu"] -= math.log(factor)
        case _:
            raise NotImplementedError(prior.name)
    return Prior(prior.name, **given)


class Precise(Respread):
    """1 / Var[y] is in proportion to d^k, for the base's dispersion d. So a row of precision n has d n^(1/k).

    A Gaussian, gamma, inverse Gaussian or Tweedie row is then exactly the mean of n observations, and a lognormal row
    is their geometric mean. The parameter that is reported is that of a row of precision 1.
    """

    prefix = ""
    answers = Precision
    wraps = ("gaussian", "student_t", "lognormal", "gamma", "inverse_gaussian", "tweedie")

    @property
    def dispersion(self) -> Dispersion:  # type: ignore[override]
        return self.base.dispersion

    @property
    def cost(self) -> int:  # type: ignore[override]
        """The terms in the dispersion differ from row to row."""
        return self.base.cost + 30

    @property
    def statement(self) -> str:  # type: ignore[override]
        how = {-2: "/ sqrt(precision)", -1: "/ precision", 1: "* precision"}[int(self.dispersion.power)]
        return f"{self.base.statement}, with {self.dispersion.parameter} {how} on each row"

    def inner(self, at: At) -> At:
        name, power = self.dispersion.parameter, self.dispersion.power
        return at.having(**{name: Linked(at[name].log + ops.log(at.data["precision"]) / power, LOG)})

    def precisions(self, data: Mapping[str, Floats]) -> Real:
        return data["precision"]

    def defaults(self, sample: Sample) -> Mapping[str, Default]:
        """The base's, for a row of the mean precision. So the units of the precision change nothing."""
        name = self.dispersion.parameter
        factor = sample.known["precision"] ** (1 / self.dispersion.power)
        known = {key: value * (factor if key == name else 1) for key, value in sample.known.items()}
        found = self.base.defaults(replace(sample, known=known))
        own = found[name]
        return {**found, name: replace(own, centre=own.centre - math.log(factor), prior=_divided(own.prior, factor))}

    def deviance_factor(self, at: At) -> Real:
        """That of a row of precision 1, so that each row's deviance is multiplied by its precision, as in R."""
        return self.base.deviance_factor(at)
