"""A latent variable's draws and summaries, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints, Real
from pmglm.design import Matrices
from pmglm.families.at import At
from pmglm.families.latents import Indicator, Latent, Threshold
from pmglm.posterior.draws import Batch, Posterior
from pmglm.posterior.scenario import beyond_constraints, warn_of_constraints
from pmglm.summaries import Results, quantiles, tails

PURPOSE = "latent"
"""One purpose for all of a family's latents, so that their separate draws are one joint draw."""


@dataclass(frozen=True, eq=False)
class Recovered:
    """One latent variable on some rows, under some of a fit's draws."""

    latent: Latent
    posterior: Posterior
    rows: Matrices | None = None  # None for the fitted rows
    sampled: Mapping[str, np.ndarray] = field(default_factory=dict)  # chains x draws x units, before thinning

    def _sampled(self, name: str, units: Ints) -> Floats:
        """The sampler's values on these units, which are a column, or have a column for each draw."""
        values = self.sampled[name]
        chains, draws, _ = values.shape
        chosen = np.arange(self.posterior.size) * (chains * draws) // self.posterior.size
        return values[(*np.divmod(chosen, draws), units)].astype(float)

    @property
    def by_draws(self) -> bool:
        """Whether its draws alone describe it: a further likelihood that the closed forms ignore may have read it."""
        return self.posterior.imported and self.latent.name in self.sampled

    def mean(self, batch: Batch) -> Floats:
        """Rows x draws, whose average over the draws is the posterior mean."""
        if not self.by_draws:
            return self.latent.mean(batch.at)
        counts = self.posterior.spec.latent_units.counts[batch.positions, None]
        return np.where(counts > 0, self.sampled_totals(batch) / np.maximum(counts, 1), self.latent.mean(batch.at))

    def draw(self, batch: Batch) -> Floats:
        """Rows x draws: the sampler's own if it had them, and otherwise from the exact conditional.

        Of a row's several sampled observations or trials, each draw takes one at random.
        """
        if self.latent.name not in self.sampled:
            return self._exact(batch)
        units = self.posterior.spec.latent_units
        starts, counts = units.starts[batch.positions, None], units.counts[batch.positions, None].astype(np.int64)
        if not units.one_a_row:
            starts = starts + batch.rng.integers(np.maximum(counts, 1), size=(len(counts), self.posterior.size))
        found = self._sampled(self.latent.name, np.where(counts > 0, starts, 0))
        return found if counts.all() else np.where(counts > 0, found, self._exact(batch))

    def sampled_totals(self, batch: Batch) -> Floats:
        """Rows x draws: the sum of the sampler's values over each row's observations or trials."""
        units = self.posterior.spec.latent_units
        starts, counts = units.starts[batch.positions], units.counts[batch.positions]
        found = np.zeros((len(counts), self.posterior.size))
        values = self._sampled(self.latent.name, starts[0] + np.arange(int(counts.sum()))[:, None])
        found[counts > 0] = np.add.reduceat(values, (starts - starts[0])[counts > 0])
        return found

    def sampled_firsts(self, batch: Batch, rows: Ints) -> Floats:
        """The sampler's values on a row's first observations: one for each time that it is among these sorted rows."""
        starts = self.posterior.spec.latent_units.starts[batch.positions][rows]
        return self._sampled(self.latent.name, (starts + np.arange(len(rows)) - np.searchsorted(rows, rows))[:, None])

    def _exact(self, batch: Batch) -> Floats:
        return self._valid(self.latent.draw(batch.at, batch.rng), batch.at)

    def _valid(self, values: Floats, at: At) -> Floats:
        """NaN where a link has taken a row out of its parameter's range."""
        family = self.posterior.spec.family
        return np.where(beyond_constraints(family, at), np.nan, values) if family.constraints else values

    def draws(self) -> Floats:
        return self.posterior.stack(self.draw, self.rows, PURPOSE)

    def map[T](self, function: Callable[[Batch], T]) -> Iterator[T]:
        return self.posterior.map(function, self.rows, PURPOSE)

    def table(self, prob: float, residual: bool = False) -> pd.DataFrame:
        """A row for each row: the latent's summary or, with `residual`, that of the latent less eta."""
        ends, spec = tails(prob), self.posterior.spec

        def one(batch: Batch) -> dict[str, Floats]:
            at = batch.at
            if isinstance(self.latent, Indicator):
                return _of_indicator(self._valid(self.latent.mean(at), at), ends)
            shift = at["mu"].eta if residual else None
            columns = _summary(self.latent, at, self.draw(batch), ends, shift)
            for side, (latent, given) in self.latent.sides(at).items():
                found = _summary(latent, given, latent.draw(given, batch.rng), ends, shift)
                columns |= {f"{side}_{name}": values for name, values in found.items()}
            return columns

        def by_draws(batch: Batch) -> dict[str, Floats]:
            return self._overwritten(one(batch), batch, ends, residual)

        batches, index = (
            list(self.map(by_draws if self.by_draws else one)),
            (spec.rows if self.rows is None else self.rows).index,
        )
        names = batches[0] if batches else ("mean", "sd", "lower", "upper")
        table = Results({n: np.concatenate([[], *(b[n] for b in batches)]) for n in names}, index)
        if (invalid := table["upper"].isna().to_numpy()).any():
            table.loc[invalid] = np.nan
            warn_of_constraints(spec.family, index[invalid], "Their latent variables are NaN.")
        return table

    def _overwritten(
        self, columns: dict[str, Floats], batch: Batch, ends: tuple[float, float], residual: bool
    ) -> dict[str, Floats]:
        """The closed forms' columns, but from the draws of its observations or trials wherever a row has any."""
        columns = {name: np.array(x) for name, x in columns.items() if not name.startswith("probability_")}
        spec, shifts = self.posterior.spec, np.broadcast_to(batch.at["mu"].eta if residual else 0.0, batch.at.shape)
        units, sides = spec.latent_units, self.latent.sides(batch.at)
        starts, counts = units.starts[batch.positions], units.counts[batch.positions].astype(np.int64)
        for k in np.flatnonzero(counts):
            own = starts[k] + np.arange(counts[k])
            draws = self._sampled(self.latent.name, own[:, None]) - shifts[k]
            chosen = {"": draws}
            if sides:
                cases = self._outcomes[own] == 1
                chosen |= {"cases_": draws[cases], "rest_": draws[~cases]}
            for side, values in ((side, values) for side, values in chosen.items() if len(values)):
                for name, value in _of_draws(self.latent, values, ends).items():
                    columns[side + name][k] = value
        return columns

    @cached_property
    def _outcomes(self) -> Floats:
        return self.posterior.spec.latent_units.outcomes(self.posterior.spec.data["y"])

    def sampled_residuals(self, latent: Threshold, most: int) -> Floats:
        """Observations or trials x draws of the sampler's (u - eta) / scale; of over `most`, evenly spaced ones."""
        spec = self.posterior.spec
        chosen = np.arange(0, spec.latent_units.size, 1 + (spec.latent_units.size - 1) // most)

        def one(batch: Batch) -> Floats:
            u = self._sampled(latent.name, chosen[batch.positions, None])
            return (u - batch.at["mu"].eta) / latent.scale(batch.at)

        return self.posterior.stack(one, spec.rows.take(spec.latent_units.rows[chosen]))


def _summary(latent: Latent, at: At, draws: Floats, ends: tuple[float, float], shift: Real) -> dict[str, Floats]:
    """Means and sds by the laws of total expectation and variance, over the parameters' draws."""
    mean, variance = latent.moments(at)
    if shift is not None:
        mean, draws = mean - shift, draws - shift
    centre = mean.mean(axis=1)
    mean -= centre[:, None]
    sd = np.sqrt(variance.mean(axis=1) + np.einsum("ij,ij->i", mean, mean) / mean.shape[1])
    lower, upper, median, last = quantiles(draws, [*ends, 0.5, 1.0])  # NaNs sort last
    columns = {"mean": centre, "sd": sd, "lower": lower, "upper": np.where(np.isnan(last), np.nan, upper)}
    return columns if latent.has_mean else {"median": median, **columns}


def _of_draws(latent: Latent, draws: Floats, ends: tuple[float, float]) -> dict[str, float]:
    method: Any = "inverted_cdf" if isinstance(latent, Indicator) else "linear"
    lower, upper, median = np.quantile(draws, [*ends, 0.5], method=method)
    moments = {"mean": draws.mean(), "sd": draws.std()} if latent.has_mean else {"median": median}
    return {**moments, "lower": lower, "upper": upper}


def _of_indicator(probability: Floats, ends: tuple[float, float]) -> dict[str, Floats]:
    """z is 0 or 1, so its mean settles its sd and its quantiles. Only the probability has a wider range."""
    mean = probability.mean(axis=1)
    interval = np.ones((2, len(mean)))
    interval[:, mean != 1] = quantiles(probability[mean != 1], ends)
    lower, upper = (np.where(np.isnan(mean), np.nan, 1 - mean < end) for end in ends)
    return {
        "mean": mean,
        "sd": np.sqrt(mean * (1 - mean)),
        "lower": lower,
        "upper": upper,
        "probability_lower": interval[0],
        "probability_upper": interval[1],
    }
