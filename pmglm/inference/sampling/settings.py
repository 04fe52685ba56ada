"""The settings that NUTS can run with, from quickest to safest. Every one targets the exact posterior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmglm.compiler.density import Density
from pmglm.inference.coordinates.target import Target
from pmglm.inference.coordinates.whitening import Whitening
from pmglm.inference.sampling.options import Options
from pmglm.terms.blocks import Centring

_WORTH_CURVING = 40_000  # below this many operations in a gradient, nutpie's own work outweighs any saving
_NEAR_NORMAL = 0.25  # the most that the log density may stray from a normal's, as an sd over the probes
_PROBES = 32


@dataclass(frozen=True)
class Setting:
    """`least_share` is the fraction of the draws that the ESS must reach for the result to be kept."""

    name: str
    tune: int
    target_accept: float
    turn: float | None = None  # if given, the normal's part of the motion is exact, in steps of at most this angle
    depth: int = 10
    thin: int = 1
    least_share: float = 0.0

    @property
    def method(self) -> str:
        return self.name + f", keeping one draw in {self.thin}" * (self.thin > 1)

    @property
    def arguments(self) -> dict[str, Any]:
        """nutpie's arguments. Left to itself a step's angle drifts to pi, which only mirrors the last draw."""
        curved = {"exact_normal_trajectory": True, "max_step_size": self.turn} if self.turn else {}
        return {
            "tune": self.tune,
            "thin": self.thin,
            "target_accept": self.target_accept,
            "maxdepth": self.depth,
            **curved,
        }


# A quarter turn of a normal's orbit is an independent draw, for one gradient.
ONE_STEP = Setting("one-step NUTS on normal orbits", 50, 0.3, turn=1.7, depth=1, least_share=0.4)
CURVED = Setting("NUTS on normal orbits", 150, 0.8, turn=1.2, least_share=0.15)
PLAIN = Setting("NUTS", 200, 0.8)
PILOT = Setting("a pilot", 100, 0.8, depth=6)
CAREFUL = Setting("NUTS with short steps", 500, 0.95)
SAFEST = Setting("NUTS with very short steps", 1000, 0.99, thin=3)


def chosen(options: Options, tune: int = CAREFUL.tune) -> list[Setting]:
    """The one setting that the user has chosen, if any."""
    if options.tune is None and options.target_accept is None:
        return []
    return [replace(PLAIN, tune=options.tune or tune, target_accept=options.target_accept or 0.8)]


def ladder(target: Target, density: Density, whitening: Whitening, options: Options) -> list[Setting]:
    """The settings for the fused sampler to try in turn."""
    if chosen(options):
        return chosen(options)
    if any(b.centring is Centring.COUPLED or b.has_local_scales for blocks in target.blocks.values() for b in blocks):
        return [replace(PLAIN, tune=400, target_accept=0.85, thin=2), CAREFUL, SAFEST]
    if any(block.centring is Centring.JOINT for blocks in target.blocks.values() for block in blocks):
        return [replace(PLAIN, tune=250, target_accept=0.9), CAREFUL, SAFEST]
    related = sum(sum(block.normals) for block in target.spec.blocks if not block.independent)
    if target.true_values and whitening.constraints is None:  # their many z are all but exactly normal
        return [replace(CURVED, least_share=0.0), CAREFUL, SAFEST]
    if whitening.constraints is not None or target.walls or target.likelihood.cost + 80 * related < _WORTH_CURVING:
        return [PLAIN, CAREFUL, SAFEST]
    if target.blocks:
        return [replace(CURVED, tune=250, target_accept=0.85, least_share=0.0), CAREFUL, SAFEST]
    return [*[ONE_STEP] * is_near_normal(density), CURVED, CAREFUL, SAFEST]


def is_near_normal(density: Density) -> bool:
    """Whether a whitened density follows the standard normal: in its bulk, and far out along every axis.

    One step a draw would be slow to visit a tail that is heavier than the normal's, and could not tell.
    """
    rng = np.random.default_rng(0)

    def excess(z: np.ndarray) -> float:
        return density(z)[0] + z @ z / 2

    with np.errstate(invalid="ignore"):
        if not np.std([excess(z) for z in rng.standard_normal((_PROBES, density.size))]) < _NEAR_NORMAL:
            return False
    centre, axes = excess(np.zeros(density.size)), 4 * np.eye(density.size)
    return all(abs(excess(z) - centre) < 1.5 for z in (*axes, *-axes))
