"""Responses that are in the table only because they fell in a range: truncation, and late entry."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.layouts import Response
from pmglm.design.responses import RowData
from pmglm.design.responses.bounds import Bounds, UpperBound
from pmglm.design.responses.entry import Entry
from pmglm.errors import PmglmError, name_rows
from pmglm.families.at import At, Linked
from pmglm.families.base import Dispersion, Family
from pmglm.families.defaults import Default, Sample
from pmglm.families.follow_up import FollowUp, ended
from pmglm.families.incomplete import Tails
from pmglm.families.latents import Latent
from pmglm.families.latents.within import KeptGated, KeptIndicator, KeptMultiplier
from pmglm.families.within import InflatedWithin, Moments, Within
from pmglm.families.wrapper import Wrapper
from pmglm.families.zero_inflated import ZeroInflated
from pmglm.numerics import ops

TIMES = ("gaussian", "lognormal", "weibull", "exponential", "loglogistic", "proportional_hazards")
"""The families that can be censored, and entered late."""

_FRACTION_COST = 600
_NARROWING = 2.0  # default priors take the response's sd to be this many times what is left of it


@dataclass(frozen=True)
class Truncated(Wrapper):
    """The base family, given that lb <= y <= ub. A response written as `truncated(y, lb=, ub=)` asks for it.

    The parameters are those before truncation. The mean, the variance and simulations are those within the bounds.
    """

    capped: bool = field(default=False, kw_only=True)  # whether the response has an upper bound

    prefix = "truncated_"
    answers: ClassVar[type[RowData]] = Bounds
    wraps: ClassVar[tuple[str, ...]] = (
        *TIMES,
        *("student_t", "gamma", "inverse_gaussian", "beta", "poisson", "negative_binomial", "negative_binomial_1"),
        *("zero_inflated_poisson", "zero_inflated_negative_binomial"),
    )

    @property
    def statement(self) -> str:  # type: ignore[override]
        return f"{self.base.statement}, given that it is within its bounds"

    @property
    def note(self) -> str:
        return (
            "This is of the truncated response, within each row's bounds. "
            "The parameter mu, as in means(parameter='mu'), is that before truncation."
        )

    @property
    def takes(self) -> tuple[type[RowData], ...]:  # type: ignore[override]
        return (*super().takes, UpperBound) if self.capped else super().takes

    @property
    def advice(self) -> Mapping[str, str]:  # type: ignore[override]
        return self.advice_among(self.wraps)

    @property
    def dispersion(self) -> Dispersion | None:  # type: ignore[override]
        return self.base.dispersion

    @property
    def cost(self) -> int:  # type: ignore[override]
        """A tail at each end, which for all but the families of times is a continued fraction."""
        return self.base.cost + (1 + self.capped) * (self.base.cost if self.base.name in TIMES else _FRACTION_COST) // 2

    @property
    def traced_mean(self) -> bool:
        return False

    @property
    def hazards_vary_by(self) -> str | None:  # type: ignore[override]
        return None if self.capped else self.base.hazards_vary_by

    @property
    def log_concave(self) -> bool:
        """Truncation leaves an exponential family one, with the same natural parameter; and hazards proportional."""
        natural = (self.base.name, self.link) in (("gaussian", "identity"), ("lognormal", "log"), ("poisson", "log"))
        return natural or (self.hazards_vary_by is not None and self.base.log_concave)

    @classmethod
    def around(cls, family: Family, response: str) -> Wrapper:
        return (TruncatedMixture if cls is Truncated and isinstance(family, ZeroInflated) else cls)(base=family)

    def bind(self, response: Response) -> Family:
        return replace(self, capped="ub" in response.columns)

    def adapted(self, data: Mapping[str, Floats], weights: Floats) -> Family:
        return replace(self, base=self.base.adapted(data, weights))

    def events(self, name: str, data: Mapping[str, Floats], weights: Floats) -> float:
        return min(super().events(name, data, weights), self.base.events(name, data, weights))

    def range(self, at: At) -> tuple[Real, Real]:
        """The ends, as `Within` takes them."""
        return at.data["lb"] - float(self.support.discrete), at.data.get("ub")

    def within(self, at: At) -> Within:
        return Within(self.base, at, *self.range(at))

    def log_density(self, at: At) -> Real:
        within = self.within(at)
        inside = at.y > within.low if self.support.discrete else at.y >= within.low
        inside = inside if within.high is None else inside & (at.y <= within.high)
        return ops.where(inside, self.base.log_density(at) - within.log_mass, -math.inf)

    def log_tails(self, at: At) -> Tails:
        return self.within(at).log_tails(at.y)

    def cdf(self, at: At) -> Real:
        return np.minimum(np.exp(self.log_tails(at)[0]), 1.0)

    def _moments(self, at: At) -> Moments:
        with np.errstate(all="ignore"):
            return self.within(at).moments()

    def mean(self, at: At) -> Real:
        return self._moments(at)[0]

    def variance(self, at: At) -> Real:
        return self._moments(at)[1]

    def ordering(self, at: At) -> Real | None:
        if self.support.discrete:
            return None
        return self.base.mean(at) if (own := self.base.ordering(at)) is None else own

    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        return self.within(at).draw(rng)

    def tensor_draw(self, at: At) -> Any:
        """By `simulate`, since PyMC's own truncation gives up on a range of little mass."""
        import pymc as pm

        links, names = {name: p.link for name, p in at.parameters.items()}, [k for k in at.data if k != "y"]

        def random(*inputs: Floats, rng: np.random.Generator, size: Any) -> Floats:
            shape = np.broadcast_shapes(*map(np.shape, inputs)) if size is None else size
            flat = [np.broadcast_to(values, shape).ravel() for values in inputs]
            parameters = {name: Linked(eta, link) for (name, link), eta in zip(links.items(), flat, strict=False)}
            drawn = self.simulate(At(parameters, dict(zip(names, flat[len(links) :], strict=True))), rng)
            return drawn.reshape(shape)

        inputs = [*(at[name].eta for name in links), *(at.data[name] for name in names)]
        return pm.CustomDist.dist(*inputs, random=random, dtype="int64" if self.support.discrete else "floatX")

    @property
    def latents(self) -> tuple[Latent, ...]:
        return tuple(KeptMultiplier(inner, self) for inner in self.base.latents)

    def restated(self, response: Response) -> Response:
        """A count's bounds are whole. Bounds must leave the family something."""
        support, columns = self.support, dict(response.columns)
        low, high = np.maximum(columns["lb"], support.low), np.minimum(columns.get("ub", np.inf), support.high)
        if support.discrete:
            columns |= {"lb": np.ceil(low)} | ({"ub": np.floor(columns["ub"])} if self.capped else {})
        if (empty := np.ceil(low) > high if support.discrete else low >= high).any():
            raise PmglmError(
                f"The bounds leave the {self.base.name} family no range of values in "
                f"{name_rows(response.index[empty])}: its values are {support.words}. Widen the bounds there."
            )
        return self.base.restated(replace(response, columns=columns))

    def encode(self, response: Response, values: Floats) -> Floats:
        return self.base.encode(response, values)

    def sample(self, data: Mapping[str, Floats], weights: Floats) -> Sample:
        return replace(self.base.sample(data, weights), exact=_NARROWING**-2)

    def escapes(self, data: Mapping[str, Floats]) -> Mapping[str, Floats]:
        if not self.support.discrete:
            return {}
        least, most = (self.base.escapes({"y": gap})["mu"] for gap in (data["y"] - data["lb"], self._room(data)))
        return {"mu": np.where((least != 0) & (most != 0), np.nan, least - most * (self.link == "log"))}

    @staticmethod
    def _room(data: Mapping[str, Floats]) -> Floats:
        return data.get("ub", np.inf) - data["y"]


class TruncatedMixture(Truncated):
    """A zero-inflated family within bounds. A row that cannot be 0 says nothing of `pi`."""

    def within(self, at: At) -> Within:
        return InflatedWithin(self.base, at, *self.range(at))

    @property
    def latents(self) -> tuple[Latent, ...]:
        counts, z = Truncated(base=self.base.base, capped=self.capped), KeptIndicator(self.base.base, self)
        return z, *(KeptGated(e, z, KeptMultiplier(e, counts)) for e in counts.base.latents)

    def adapted(self, data: Mapping[str, Floats], weights: Floats) -> Family:
        if not weights[data["lb"] <= 0].any():
            raise PmglmError(
                f"No row's bounds allow a 0, so none tells of extra zeros. Use family={self.base.base.name!r}."
            )
        return self

    def escapes(self, data: Mapping[str, Floats]) -> Mapping[str, Floats]:
        return {**super().escapes(data), "pi": np.where(data["lb"] > 0, np.nan, self.base.escapes(data)["pi"])}


class LateEntry(Truncated):
    """The base family, given that the time exceeds the row's entry. `Surv(start, stop, event)` asks for it.

    A row then counts as S(stop) / S(start), times the hazard if it ends in an event. So rows that split one follow-up
    multiply to the same likelihood. Rows that are to be predicted have no entry, and are the base family's.
    """

    prefix = ""
    answers = Entry
    wraps = TIMES

    @property
    def statement(self) -> str:  # type: ignore[override]
        return f"{self.base.statement}, given survival to the row's entry"

    @property
    def note(self) -> str:
        return f"This is of the whole time, as if followed from 0 with the row's predictors. {self.base.note}".strip()

    @property
    def traced_mean(self) -> bool:
        return self.base.traced_mean

    def range(self, at: At) -> tuple[Real, Real]:
        return at.data.get("entry", -math.inf), None

    def _moments(self, at: At) -> Moments:
        return super()._moments(at) if "entry" in at.data else (self.base.mean(at), self.base.variance(at))

    def mean(self, at: At) -> Real:
        return super().mean(at) if "entry" in at.data else self.base.mean(at)

    def restated(self, response: Response) -> Response:
        if response.values is not None and (early := response.columns["entry"] < self.support.low).any():
            raise PmglmError(
                f"The {self.name} family's times start at 0, but the start is negative in "
                f"{name_rows(response.index[early])}. Measure all times from an origin that is no later than any start."
            )
        return self.base.restated(response)

    def sample(self, data: Mapping[str, Floats], weights: Floats) -> Sample:
        return FollowUp.of(data, weights)

    def events(self, name: str, data: Mapping[str, Floats], weights: Floats) -> float:
        return float(ended(data, weights).sum())

    def defaults(self, sample: Sample) -> Mapping[str, Default]:
        assert isinstance(sample, FollowUp)
        return self.base.defaults(sample if self.base.reads_follow_up else sample.of_events())
