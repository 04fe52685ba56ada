"""z, for zero-inflated responses."""

from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pytensor.tensor.random.basic import BernoulliRV

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.families.explicit.guided import Site
from pmglm.families.laws import Law, Parents, predictors, rebuilt, variable


class IndicatorRV(BernoulliRV):
    """A Bernoulli variable, by which its own step method knows it."""


@_support_point.register(IndicatorRV)
def _all_counted(op: IndicatorRV, rv: Real, rng: Real, size: Real, p: Real) -> Real:
    """Any response is possible where z = 1."""
    return pt.ones(size, dtype=rv.dtype)


@dataclass(frozen=True, eq=False)
class _Gate(Law):
    base: Family
    at: At

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"{type(self.base).__name__}OrZero"

    def draw(self, parents: Parents) -> Real:
        return parents["z"] * self.base.distribution(rebuilt(self.at, parents))

    def log_density(self, value: Real, parents: Parents) -> Real:
        counted = self.base.log_density(rebuilt(self.at, parents).given(y=value.astype(float)))
        return pt.where(parents["z"], counted, pt.where(value > 0, -float("inf"), 0.0))


def add(name: str, site: Site) -> Real:
    """Add z to the current model."""
    rng = pt.random.shared_rng(seed=None)
    _, z = IndicatorRV()(site.at["pi"].value, size=site.units.size, rng=rng, return_next_rng=True)
    return pm.modelcontext(None).register_rv(z, name, dims=(site.dim,))


def gated(base: Family, at: At, z: Real) -> Real:
    """The distribution that is the base family's where z = 1, and 0 elsewhere."""
    return variable(_Gate(base, at), {"z": z, **predictors(at, *(p.name for p in base.parameters))})
