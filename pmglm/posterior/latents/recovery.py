"""A latent variable's draws and summaries, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints, Real
from pmglm.design import Matrices
from pmglm.families.at import At
from pmglm.families.latents import Indicator, Latent, Threshold
from pmglm.posterior import tall
from pmglm.posterior.draws import Batch, Posterior
from pmglm.posterior.nodes import Nodes
from pmglm.posterior.scenario import Scenario, beyond_constraints, warn_of_constraints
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

        def columns(batch: Batch) -> dict[str, Floats]:
            return self._overwritten(one(batch), batch, ends, residual) if self.by_draws else one(batch)

        def from_draws(rows: Scenario) -> Floats:
            return np.hstack(list(rows.map(lambda batch: np.array([*columns(batch).values()]), PURPOSE)))

        rows = Scenario.as_they_are(self.posterior, self.rows)
        if not len(rows):
            return Results(index=rows.rows.index, columns=["mean", "sd", "lower", "upper"], dtype=float)
        (names,) = rows.take(slice(1)).map(columns)
        if self.latent.name in self.sampled or not self.latent.has_mean:
            values = from_draws(rows)
        else:
            values = tall.by_row(rows, from_draws, partial(_from_nodes, self.latent, ends, residual))
        index = rows.rows.index
        table = Results(values.T, index, list(names))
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


def _from_nodes(latent: Latent, ends: tuple[float, float], residual: bool, nodes: Nodes) -> tuple[list[Floats], Floats]:
    """The columns of `Recovered.table`, and each row's looseness."""
    if isinstance(latent, Indicator):
        intervals, looseness = nodes.intervals(lambda at: [latent.mean(at)], ends)
        mean, lower, upper = np.clip(intervals[:, 0], 0, 1)
        return list(_indicator_columns(mean, (lower, upper), ends).values()), looseness
    shift = nodes.at["mu"].eta if residual else 0.0
    sides = [(latent, nodes.at), *latent.sides(nodes.at).values()]
    columns, loose = zip(*(_summary_at_nodes(nodes, *side, ends, shift) for side in sides), strict=True)
    return [column for side in columns for column in side], np.max(loose, axis=0)


def _summary_at_nodes(
    nodes: Nodes, latent: Latent, at: At, ends: tuple[float, float], shift: Real
) -> tuple[list[Floats], Floats]:
    """As `_summary`, and each row's looseness."""
    means, variances = latent.moments(at)
    means = means - shift
    mean = nodes.expand(means)
    variance = nodes.mean(nodes.expand(variances + (means - mean.mean[:, None]) ** 2))
    interval, loose = zip(
        *(nodes.mixed_quantile(lambda p: latent.quantile(at, p) - shift, p) for p in ends), strict=True
    )
    return [nodes.mean(mean), np.sqrt(variance), *interval], np.maximum(*loose)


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
    return _indicator_columns(mean, (interval[0], interval[1]), ends)


def _indicator_columns(mean: Floats, interval: tuple[Floats, Floats], ends: tuple[float, float]) -> dict[str, Floats]:
    lower, upper = (np.where(np.isnan(mean), np.nan, 1 - mean < end) for end in ends)
    return {
        "mean": mean,
        "sd": np.sqrt(mean * (1 - mean)),
        "lower": lower,
        "upper": upper,
        "probability_lower": interval[0],
        "probability_upper": interval[1],
    }
