"""Families that are another family with a different spread on each row."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.layouts import Response
from pmglm.design.responses import RowData
from pmglm.errors import PmglmError
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.families.latents import Claims, Latent, StudentWeight
from pmglm.families.latents.base import Moments
from pmglm.families.latents.noise import Noise
from pmglm.families.within import Within
from pmglm.families.wrapper import Wrapper


class Respread(Wrapper):
    """The base family, at the parameters that `inner` makes of the model's and of a column of the data."""

    answers: ClassVar[type[RowData]]

    @classmethod
    def around(cls, family: Family, response: str) -> Wrapper:
        if isinstance(family, Respread):
            raise PmglmError("se() and precision= both set each row's variance. Keep one of them.")
        if family.name not in cls.wraps:
            raise PmglmError(cls.answers.not_taken(response, family.name))
        return cls(base=family)

    @abstractmethod
    def inner(self, at: At) -> At:
        """The base's argument."""

    @property
    def least_squares(self) -> bool:  # type: ignore[override]
        return self.base.least_squares

    @property
    def log_concave(self) -> bool:
        return self.base.log_concave

    @property
    def advice(self) -> Mapping[str, str]:  # type: ignore[override]
        return self.base.advice

    @property
    def latents(self) -> tuple[Latent, ...]:
        by_row = {StudentWeight(): RowWeight(self), Claims(): RowClaims(self)}
        return tuple(by_row[latent] for latent in self.base.latents)

    def bind(self, response: Response) -> Family:
        return replace(self, base=self.base.bind(response))

    def log_density(self, at: At) -> Real:
        return self.base.log_density(self.inner(at))

    def log_tails(self, at: At) -> tuple[Real, Real]:
        return self.base.log_tails(self.inner(at))

    def location_scale(self, at: At) -> tuple[Noise, Real, Real]:
        return self.base.location_scale(self.inner(at))

    def moments_within(self, within: Within) -> Moments:
        return self.base.moments_within(replace(within, family=self.base, at=self.inner(within.at)))

    def mean(self, at: At) -> Real:
        return self.base.mean(self.inner(at))

    def variance(self, at: At) -> Real:
        return self.base.variance(self.inner(at))

    def cdf(self, at: At) -> Real:
        return self.base.cdf(self.inner(at))

    def cdf_range(self, at: At) -> tuple[Real, Real]:
        return self.base.cdf_range(self.inner(at))

    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        return self.base.simulate(self.inner(at), rng)

    def tensor_draw(self, at: At) -> Any:
        return self.base.tensor_draw(self.inner(at))

    def distribution(self, at: At) -> Any:
        return self.base.distribution(self.inner(at))

    def saturated(self, at: At) -> Real:
        return self.base.saturated(self.inner(at))


@dataclass(frozen=True)
class RowWeight(StudentWeight):
    """The Student-t's w, where each row has its own scale."""

    family: Respread

    def scale(self, at: At) -> Real:
        return self.family.inner(at)["sigma"].value


@dataclass(frozen=True)
class RowClaims(Claims):
    """The Tweedie's n, where each row has its own phi. It counts the claims of the row's whole exposure."""

    family: Respread

    def formulas(self, at: At) -> Moments:
        return Claims().formulas(self.family.inner(at))

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        return Claims().draw(self.family.inner(at), rng)
