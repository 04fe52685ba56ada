"""u, for binary, binomial and ordered responses."""

from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.families.explicit.restricted import End, Restricted, Shifted
from pmglm.families.explicit.units import Units
from pmglm.families.latents import Threshold


@dataclass(frozen=True, eq=False)
class Propensity(Restricted):
    """u = eta + sign * scale * noise, between the thresholds of its unit's response."""

    latent: Threshold

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.latent.noise.title.capitalize()

    def distribution(self, at: At) -> Shifted:
        return Shifted(self.latent.noise, at["mu"].eta, self.latent.scale(at), self.latent.sign)

    def ends(self, at: At) -> tuple[End, End]:
        cuts, code = pt.stack(self.latent.thresholds(at)).astype(float), at.y.astype("int64")
        units = (pt.arange(code.shape[0]),) * (cuts.ndim - 1)  # where each has thresholds of its own
        low, high = cuts[pt.maximum(code - 1, 0), *units], cuts[pt.minimum(code, cuts.shape[0] - 1), *units]
        if cuts.type.shape == (1,):
            low = high = cuts[0]
        return End(low, code > 0), End(high, code < cuts.shape[0])


def response(latent: Threshold, at: At, u: Real, units: Units) -> Real:
    """Each observation's distribution given u: the number of thresholds that its units have passed."""
    return pm.DiracDelta.dist(units.by_observation(sum((u > cut).astype("int64") for cut in latent.thresholds(at))))
