"""The fitted rows as single observations, each beside a replicate of itself under every draw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design import Matrices, responses
from pmglm.errors import warn
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.posterior.draws import Batch, Posterior
from pmglm.spec import Part
from pmglm.terms.blocks import NormalBlock

MOST_OBSERVATIONS = 250_000
"""Weights that add up to more than this, and to more than 3 a row, are checked on a random sample."""

_MIDDLING = 0.15  # of the draws


def few_draws(posterior: Posterior, draws: int | None, rows: int, least: int = 200) -> Posterior:
    """The draws asked for or, by default, 1,000 on a small table and down to `least` on a large one."""
    return posterior.thinned(int(np.clip(500_000 // max(rows, 1), least, 1000)) if draws is None else draws)


def counted(posterior: Posterior) -> Ints:
    """The position of each observation's row: w times for a weight of w, and never if it has no trials."""
    spec = posterior.spec
    counts = (spec.weights * (responses.units(spec.data) > 0)).astype(np.int64)
    most = max(MOST_OBSERVATIONS, 3 * len(counts))
    if (total := spec.weights.sum()) > most:
        counts = posterior.rng("observations").binomial(counts, most / total)
        warn(
            f"The weights stand for {total:,.0f} observations. This uses a random sample of "
            f"{counts.sum():,} of them, and its observed values are the sample's."
        )
    return np.repeat(np.arange(len(counts)), counts)


@dataclass(frozen=True, eq=False)
class Observations:
    """Some observations, and the draws to check them under."""

    posterior: Posterior
    positions: Ints  # of their rows

    @classmethod
    def of(cls, posterior: Posterior, draws: int | None) -> "Observations":
        positions = counted(posterior)
        return cls(few_draws(posterior, draws, len(positions)), positions)

    def at_typical_noise(self) -> "Observations":
        """Under the draws with a middling dispersion, if related levels can imitate the noise.

        The dispersion is then poorly known, and a mean of scores over all draws would suit no one model.
        """
        spec = self.posterior.spec
        if spec.family.dispersion and any(isinstance(b, NormalBlock) and not b.independent for b in spec.blocks):
            noise = spec.part(spec.family.dispersion.parameter)
            if noise.constant:
                return replace(self, posterior=self.posterior.near_median(noise.variable, _MIDDLING))
        return self

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def family(self) -> Family:
        return self.posterior.spec.family

    def place(self, part: Part) -> int:
        """That of a part's parameter among the family's."""
        return [parameter.name for parameter in self.family.parameters].index(part.parameter.name)

    @property
    def censored(self) -> bool:
        return responses.hides_values(self.posterior.spec.data)

    @cached_property
    def rows(self) -> Matrices:
        every = self.posterior.spec.rows
        return every if np.array_equal(self.positions, np.arange(len(every))) else every.take(self.positions)

    @cached_property
    def units(self) -> float:
        """How many trials they hold in all, or else their number."""
        spec = self.posterior.spec
        return float(np.broadcast_to(responses.units(spec.data), len(spec.rows))[self.positions].sum())

    def where(self, mask: Bools) -> "Observations":
        return replace(self, positions=self.positions[mask])

    def map[T](
        self, function: Callable[[Batch], T], purpose: object = "", posterior: Posterior | None = None
    ) -> Iterator[T]:
        """`Posterior.map` on these observations, under their own draws or those given."""
        return (posterior or self.posterior).map(function, self.rows, (purpose, int(self.positions[0])))

    def completed(self, batch: Batch) -> Floats:
        """Observations x draws. A censored value is drawn afresh from the range that it is known to lie in.

        Under the model these completed data are distributed as a replicate is (Gelman and others 2005).
        """
        if self.censored:
            return self.family.latents[0].draw(batch.at, batch.rng)
        y = self.family.as_response(batch.at.data)
        return np.broadcast_to(y, (*batch.at.shape, *y.shape[2:]))

    def pair(self, batch: Batch) -> Floats:
        """2 x observations x draws: the completed data, and a replicate made with fresh latent variables."""
        return np.stack([self.completed(batch), self.family.simulate(batch.at, batch.rng)])

    def bin_edges(self, bins: int) -> list[Floats]:
        """For each of `orderings`, the inner edges of bins with about equal numbers of observations."""

        def fitted(batch: Batch) -> Floats:
            return np.mean(orderings(self.family, batch.at), axis=2)

        means = np.concatenate(list(self.map(fitted, posterior=self.posterior.thinned(20))), axis=1)
        return [_edges(np.sort(values), bins) for values in means]


def _edges(ordered: Floats, bins: int) -> Floats:
    """Edges lie midway between distinct values, so that equal rows stay together."""
    gaps = np.flatnonzero(np.diff(ordered) > 1e-12 * abs(ordered[1:]))
    if len(gaps) >= bins:
        wanted = np.searchsorted(gaps, np.arange(1, bins) * len(ordered) // bins - 1)
        gaps = gaps[np.unique(np.minimum(wanted, len(gaps) - 1))]
    return (ordered[gaps] + ordered[gaps + 1]) / 2


def expectations(family: Family, at: At) -> list[Floats]:
    """What the model predicts: each category's probability, or else E[y], per trial if there are trials."""
    if family.categories:
        return family.probabilities(at)
    return [family.mean(at) / np.maximum(responses.units(at.data), 1.0)]


def orderings(family: Family, at: At) -> list[Floats]:
    """What observations are binned by: `expectations`, unless the family has something that serves better."""
    own = family.ordering(at)
    return expectations(family, at) if own is None else [own + np.zeros(at.shape)]


def outcomes(family: Family, y: Floats) -> Iterator[Floats]:
    """What each of `expectations` predicts, as a total over any trials."""
    if family.cells:
        return iter(np.moveaxis(y, -1, 0))
    return (1.0 * (y == code) for code in range(len(family.categories))) if family.categories else iter([y])


def binned(key: Floats, edges: Floats, values: list[Floats]) -> Floats:
    """Values x bins x draws: sums over the rows whose key falls in each bin under that draw.

    Binning by the posterior mean would be unsound: in small groups it follows a row's own response.
    """
    draws = key.shape[1]
    bins = sum((key > edge for edge in edges), np.zeros(key.shape, dtype=np.uint8))
    cells = (bins.astype(np.intp) * draws + np.arange(draws)).ravel()
    size = (len(edges) + 1) * draws
    sums = [np.bincount(cells, np.broadcast_to(value, key.shape).ravel(), size) for value in values]
    return np.reshape(sums, (len(values), -1, draws))
