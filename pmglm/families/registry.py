"""Families by name."""

from dataclasses import replace
from typing import Any

from pmglm.design.layouts import Response
from pmglm.design.responses import kinds_in
from pmglm.errors import PmglmError, did_you_mean
from pmglm.families import hurdle, truncated, zero_inflated
from pmglm.families.base import Family
from pmglm.families.bernoulli import Bernoulli, LatentProbit
from pmglm.families.beta import Beta
from pmglm.families.beta_binomial import BetaBinomial
from pmglm.families.binomial import Binomial
from pmglm.families.bounded import LateEntry, Truncated
from pmglm.families.categorical import Categorical
from pmglm.families.censored import Censored
from pmglm.families.com_poisson import ComPoisson
from pmglm.families.gamma import Gamma
from pmglm.families.gamma_poisson import GammaPoisson
from pmglm.families.gaussian import Gaussian
from pmglm.families.inverse_gaussian import InverseGaussian
from pmglm.families.known_error import KnownError
from pmglm.families.loglogistic import LogLogistic
from pmglm.families.lognormal import LogNormal
from pmglm.families.multinomial import Multinomial
from pmglm.families.negative_binomial_1 import NegativeBinomial1
from pmglm.families.ordered_beta import OrderedBeta
from pmglm.families.ordinal import Ordinal
from pmglm.families.poisson import Poisson
from pmglm.families.precise import Precise
from pmglm.families.proportional_hazards import ProportionalHazards
from pmglm.families.student_t import StudentT
from pmglm.families.tweedie import Tweedie
from pmglm.families.weibull import Exponential, Weibull
from pmglm.families.wrapper import Wrapper

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        *(Gaussian(), StudentT(), LogNormal(), Gamma(), InverseGaussian(), Exponential(), Weibull(), Beta()),
        *(LogLogistic(), ProportionalHazards()),
        *(Bernoulli(), Binomial(), BetaBinomial(), Poisson(), GammaPoisson(), Ordinal(), Categorical()),
        *(Tweedie(), OrderedBeta(), NegativeBinomial1(), ComPoisson(), Multinomial()),
        *(kind() for kind in zero_inflated.ZeroInflated.__subclasses__()),
        *(kind() for kind in hurdle.Hurdle.__subclasses__()),
        *(kind() for kind in truncated.ZeroTruncated.__subclasses__()),
    )
}

WRAPPERS: list[type[Wrapper]] = [Precise, KnownError, Truncated, LateEntry, Censored]
"""Those that a response's per-row data ask for, innermost first."""

# What Bambi, brms and R call them.
_ELSEWHERE = {
    "negativebinomial": "negative_binomial",
    "negbinomial": "negative_binomial",
    "t": "student_t",
    "student": "student_t",
    "wald": "inverse_gaussian",
    "cumulative": "ordinal",
    "normal": "gaussian",
    "logistic": "bernoulli",
    "logit": "bernoulli",
    "probit": "bernoulli",
    "nbinom1": "negative_binomial_1",
    "nbinom2": "negative_binomial",
    "nb": "negative_binomial",
    "quasipoisson": "negative_binomial_1",
    "quasibinomial": "beta_binomial",
    "scat": "student_t",
    "t_family": "student_t",
    "beta_family": "beta",
    "ocat": "ordinal",
    "tw": "tweedie",
    "zigamma": "hurdle_gamma",
    "truncated_nbinom2": "zero_truncated_negative_binomial",
    "compois": "com_poisson",
    "ordbeta": "ordered_beta",
    "cox": "proportional_hazards",
    "coxph": "proportional_hazards",
    "zip": "zero_inflated_poisson",
    "zinb": "zero_inflated_negative_binomial",
}


def resolve(family: str | Family | type[Family], link: Any = None) -> Family:
    """The family object that a name, a class or an object stands for, with `link` if one is given."""
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if isinstance(family, str) and family in FAMILIES:
        family = FAMILIES[family]
    if not isinstance(family, Family):
        ours = _ELSEWHERE.get(str(family).casefold())
        hint = f" Did you mean {ours!r}?" if ours else did_you_mean(str(family), FAMILIES)
        raise PmglmError(f"There is no family {family!r}.{hint} The families are {', '.join(FAMILIES)}.")
    return family if link is None else replace(family, link=link)


def bind(family: Family, response: Response) -> Family:
    """The family as this response completes it: with its categories, or wrapped for its per-row data."""
    held = kinds_in(response.columns)
    for wrapper in WRAPPERS:
        if wrapper.answers in held and wrapper.answers not in family.takes:
            family = wrapper.around(family, response.name)
    if isinstance(family, LatentProbit) and held == list(Binomial.takes):
        return Binomial(family.link)
    return family.bind(response)


def unwrapped(family: Family) -> Family:
    """The family without the wrappers that `bind` would give it again."""
    return unwrapped(family.base) if isinstance(family, Wrapper) and family.answers else family
