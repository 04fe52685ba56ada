"""Ordered categories, as a latent variable cut at several points."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Ints, Real
from pmglm.design.layouts import Response
from pmglm.errors import PmglmError, listing
from pmglm.families.at import At, Linked
from pmglm.families.base import Constraint, Family, Kind, Parameter, Support
from pmglm.families.categories import Categories
from pmglm.families.defaults import ODDS_REACH, Default, Sample
from pmglm.families.latents import Latent, OrdinalThreshold
from pmglm.families.latents.noise import noise_of
from pmglm.links import CDF_LINKS, IDENTITY, REAL, link_of, log_between
from pmglm.numerics import ops

_WINDOWED_FROM = 7  # categories. With fewer, it is quicker to pass every cutpoint to every row.


class Ordinal(Categories):
    """The cumulative model: Pr(y <= k) = F(cutpoint[k] - mu), where the link names F.

    The cutpoints take the place of an intercept. A positive coefficient moves y to higher categories.
    """

    name = "ordinal"
    links = CDF_LINKS
    concave_links = ("logit", "probit", "cloglog", "loglog")
    support = Support(Kind.ORDERED, "ordered categories")

    @property
    def statement(self) -> str:  # type: ignore[override]
        return f"Ordinal, with {self.link}(Pr(y <= k)) = cutpoint[k] - mu"

    @property
    def cutpoints(self) -> list[str]:
        return [f"cutpoint[{k}]" for k in range(max(len(self.levels) - 1, 1))]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        mu = Parameter("mu", REAL, IDENTITY, main=True, ratio="odds ratio" if self.link == "logit" else None)
        return mu, *(Parameter(name, REAL, IDENTITY, cutpoint=True) for name in self.cutpoints)

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return tuple(Constraint(0.0, ((upper, 1.0), (lower, -1.0))) for lower, upper in pairwise(self.cutpoints))

    def around(self, at: At) -> tuple[Real, Real]:
        """The cutpoints below and above y's category. The end categories' missing ones are stand-ins."""
        cuts = [at[name].eta for name in self.cutpoints]
        return at.between([cuts[0] - 1, *cuts, cuts[-1] + 1])

    def log_density(self, at: At) -> Real:
        lower, upper = (Linked(cut - at["mu"].eta, link_of(self.link)) for cut in self.around(at))
        inner = log_between((lower.log, lower.log1m), (upper.log, upper.log1m))
        return ops.where(at.y < 1, upper.log, ops.where(at.y >= len(self.cutpoints), lower.log1m, inner))

    def windowed(self, data: Mapping[str, Floats]) -> tuple[Family, Mapping[str, Floats], Ints] | None:
        """A row reads two cutpoints. Only a category that has rows can keep its two in order."""
        if len(self.levels) < _WINDOWED_FROM or len(np.unique(data["y"])) < len(self.levels):
            return None
        skipped = np.clip(data["y"] - 1, 0, len(self.cutpoints) - 2)
        return (
            replace(self, levels=("below", "between", "above")),
            {**data, "y": data["y"] - skipped},
            skipped.astype(int),
        )

    def probabilities(self, at: At) -> list[Real]:
        below = [link_of(self.link).inverse(at[name].eta - at["mu"].eta) for name in self.cutpoints]
        return [upper - lower for lower, upper in pairwise([0.0, *below, 1.0])]

    @property
    def latents(self) -> tuple[Latent, ...]:
        return (OrdinalThreshold(noise, tuple(self.cutpoints)),) if (noise := noise_of(self.link)) else ()

    def tensor_draw(self, at: At) -> Any:
        import pymc as pm

        return pm.Categorical.dist(pm.math.maximum(pm.math.stack(self.probabilities(at), axis=-1), 0))

    def defaults(self, sample: Sample) -> Mapping[str, Default]:
        link = link_of(self.link)
        centres = link.forward(np.cumsum(self.shares(sample))[:-1]).tolist()
        cuts = {name: Default(centre, link.width) for name, centre in zip(self.cutpoints, centres, strict=True)}
        return {"mu": Default(0.0, link.width, reach=ODDS_REACH), **cuts}

    def bind(self, response: Response) -> Family:
        if response.levels not in (None, ("False", "True")) and not response.ordered:
            raise PmglmError(
                f"The categories of {response.name!r} ({listing(response.levels or ())}) have no declared "
                "order. Give one, lowest first, with pd.Categorical(values, categories=[...], ordered=True)."
            )
        return super().bind(response)

    def event(self, response: Response) -> str | None:
        return f"{response.name} rises through {' < '.join(self.levels)}"

    def escapes(self, data: Mapping[str, Floats]) -> Mapping[str, Floats]:
        return {"mu": 1.0 * (data["y"] == len(self.cutpoints)) - (data["y"] == 0)}
