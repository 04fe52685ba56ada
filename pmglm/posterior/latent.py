"""A latent variable's draws and summaries, a block of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import Matrices
from pmglm.families.latents import Latent
from pmglm.posterior.draws import Block, Posterior

PURPOSE = "latent"
"""One purpose for all of a family's latents, so that their separate draws are one joint draw."""


@dataclass(frozen=True, eq=False)
class Recovered:
    """One latent variable on some rows, under some of a fit's draws."""

    latent: Latent
    posterior: Posterior
    rows: Matrices | None = None  # None for the fitted rows
    sampled: Mapping[str, np.ndarray] = field(default_factory=dict)  # chains x draws x rows, before thinning

    def _sampled(self, name: str, block: Block) -> Floats:
        values = self.sampled[name]
        chains, draws, _ = values.shape
        chosen = np.arange(self.posterior.size) * (chains * draws) // self.posterior.size
        return values[(*np.divmod(chosen, draws), block.positions)].T.astype(float)

    def draw(self, block: Block) -> Floats:
        """Rows x draws: the sampler's own if it had them, and otherwise from the exact conditional."""
        if self.latent.name in self.sampled:
            return self._sampled(self.latent.name, block)
        known = {name: self._sampled(name, block) for name in self.sampled}
        return self.latent.draw(block.at.given(**known), block.rng)

    def draws(self) -> Floats:
        return self.posterior.stack(self.draw, self.rows, PURPOSE)

    def map[T](self, function: Callable[[Block], T]) -> Iterator[T]:
        return self.posterior.map(function, self.rows, PURPOSE)
