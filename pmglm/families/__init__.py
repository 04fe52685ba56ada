"""Distributions for the response. Pass one as `family=`, or use its name."""

from pmglm.families.base import Family
from pmglm.families.bernoulli import Bernoulli, LatentProbit
from pmglm.families.beta import Beta
from pmglm.families.beta_binomial import BetaBinomial
from pmglm.families.binomial import Binomial
from pmglm.families.categorical import Categorical
from pmglm.families.com_poisson import ComPoisson
from pmglm.families.custom import Custom
from pmglm.families.gamma import Gamma
from pmglm.families.gamma_poisson import GammaPoisson
from pmglm.families.gaussian import Gaussian
from pmglm.families.hurdle import HurdleGamma, HurdleLogNormal, HurdleNegativeBinomial, HurdlePoisson
from pmglm.families.inverse_gaussian import InverseGaussian
from pmglm.families.loglogistic import LogLogistic
from pmglm.families.lognormal import LogNormal
from pmglm.families.multinomial import Multinomial
from pmglm.families.negative_binomial_1 import NegativeBinomial1
from pmglm.families.ordered_beta import OrderedBeta
from pmglm.families.ordinal import Ordinal
from pmglm.families.poisson import Poisson
from pmglm.families.proportional_hazards import ProportionalHazards
from pmglm.families.student_t import StudentT
from pmglm.families.truncated import ZeroTruncatedNegativeBinomial, ZeroTruncatedPoisson
from pmglm.families.tweedie import Tweedie
from pmglm.families.weibull import Exponential, Weibull
from pmglm.families.zero_inflated import ZeroInflatedBinomial, ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "ComPoisson",
    "Custom",
    "Exponential",
    "Family",
    "Gamma",
    "GammaPoisson",
    "Gaussian",
    "HurdleGamma",
    "HurdleLogNormal",
    "HurdleNegativeBinomial",
    "HurdlePoisson",
    "InverseGaussian",
    "LatentProbit",
    "LogLogistic",
    "LogNormal",
    "Multinomial",
    "NegativeBinomial1",
    "OrderedBeta",
    "Ordinal",
    "Poisson",
    "ProportionalHazards",
    "StudentT",
    "Tweedie",
    "Weibull",
    "ZeroInflatedBinomial",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "ZeroTruncatedNegativeBinomial",
    "ZeroTruncatedPoisson",
]  # fmt: skip
