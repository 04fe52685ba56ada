"""Pictures of latent variables, one to suit each kind."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from pmglm.arrays import Bools, Floats, Real
from pmglm.design import responses
from pmglm.errors import PmglmError
from pmglm.families.latents import Claims, Gated, Indicator, Latent, RowProbability, Threshold, TrueEffect, TrueValue
from pmglm.families.latents.conjugate import GammaLatent
from pmglm.plots import style
from pmglm.plots.style import DATA, MODEL, REFERENCE, plain
from pmglm.posterior.checks.residuals import typical
from pmglm.posterior.draws import Posterior
from pmglm.posterior.latents import observations, questions
from pmglm.posterior.latents.recovery import Recovered
from pmglm.summaries import quantiles, tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 1500
_MOST_LEVELS = 40


@dataclass(frozen=True, eq=False)
class _Picture:
    """A latent's table on some axes."""

    ax: "Axes"
    latent: Latent
    posterior: Posterior
    table: pd.DataFrame
    prob: float
    x: Floats
    shown: Bools

    @property
    def data(self) -> Any:
        return self.posterior.spec.data

    @property
    def response(self) -> str:
        return plain(self.posterior.spec.rows.response.name)

    @property
    def centre(self) -> str:
        return "mean" if self.latent.has_mean else "median"

    def intervals(self, rows: Real, label: str, colour: Any = MODEL, side: str = "", **marks: Any) -> None:
        """Points with their intervals, fainter the more there are."""
        rows, count = self.shown & rows, int(self.shown.sum())
        ends = "probability_" if "probability_lower" in self.table else side
        x, table = self.x[rows], self.table[rows]
        self.ax.vlines(x, table[f"{ends}lower"], table[f"{ends}upper"], colour, alpha=_faintness(count), linewidth=1)
        marks = {"s": float(np.clip(200 / count**0.5, 5, 30)), **marks}
        if rows.any():
            self.ax.scatter(x, table[side + self.centre], color=colour, label=label, linewidths=0, zorder=3, **marks)

    def marks(self, rows: Real, y: Floats, marker: str, label: str, colour: str = DATA) -> None:
        if (rows := self.shown & rows).any():
            self.ax.plot(self.x[rows], y[rows], marker, color=colour, markersize=4, alpha=0.7, label=label)


def plot(recovered: Recovered, by: pd.Series | None, prob: float, ax: "Axes | None") -> "Axes":
    """The latent against `by`; without it, u against eta and the others in order of size."""
    latent, posterior, spec = recovered.latent, recovered.posterior, recovered.posterior.spec
    if by is None and isinstance(latent, GammaLatent | Gated):
        return _sorted_multipliers(recovered, prob, ax)
    placed = questions.units(spec) > 0
    if by is not None and not (placed := placed & ~(by.isna() | by.isin([np.inf, -np.inf])).to_numpy()).any():
        raise PmglmError(f"{by.name!r} has no value on any fitted row. Choose another column.")
    rows, what, averaged = placed, "rows", by is not None and latent.has_mean
    if isinstance(latent, Indicator):
        rows, what = rows & (spec.data["y"] == 0), "zeros"
        if not rows.any():
            raise PmglmError(f"{spec.rows.response.name!r} has no zeros, so z is 1 on every row.")
    if by is None and isinstance(latent, Threshold | TrueValue):
        by = eta(posterior)
    table, ax = recovered.table(prob), style.axes(ax, (7.2, 4.4))
    order = np.flatnonzero(rows)[np.argsort(table.iloc[:, 0].to_numpy()[rows], kind="stable")]
    x, exact = np.zeros((2, len(rows)))
    if by is None:
        x[order] = np.arange(1, len(order) + 1)
        _rank_axis(ax, f"{len(order):,} {what}")
    else:
        exact[placed], step = _places(by[placed], ax)
        x = exact + step * posterior.rng("jitter").uniform(-0.25, 0.25, len(x))
    shown = np.zeros(len(rows), dtype=bool)
    shown[order[np.linspace(0, len(order) - 1, min(len(order), _MOST_ROWS)).round().astype(int)]] = True
    picture = _Picture(ax, latent, posterior, table, prob, x, shown)
    ax.set_ylabel(f"{latent.title.capitalize()} {latent.name}")
    match latent:
        case Threshold():
            _threshold(picture, latent)
        case Indicator():
            _indicator(picture, observations.own_means(recovered))
        case TrueValue():
            _true_value(picture)
        case TrueEffect():
            picture.intervals(True, "True effect")
            picture.marks(True, spec.data["y"], "x", "Estimate")
        case Claims():
            picture.intervals(True, f"n given {picture.response}")
            picture.marks(True, observations.own_means(recovered), "_", "Expected before seeing it", REFERENCE)
        case RowProbability():
            picture.intervals(True, "p")
            observed = spec.data["y"] / np.maximum(responses.units(spec.data), 1)
            picture.marks(True, observed, "x", "Observed proportion")
        case _:
            _multiplier(picture)
    if averaged:
        _averages(ax, recovered, exact, placed, step > 0, prob)
    title = f"Posterior {picture.centre}s and {100 * prob:g}% intervals"
    some = f"; {shown.sum():,} of {len(order):,} {what}" * bool(shown.sum() < len(order))
    if by is not None and (missing := by.isna().sum()):
        some += f"; {missing:,} lack {plain(by.name)}"
    style.legend(ax, title=title + some, place="top")
    return ax


def eta(posterior: Posterior) -> pd.Series:
    """The main linear predictor, to plot against."""
    return pd.Series(questions.mean_eta(posterior), name="Linear predictor eta")


def _rank_axis(ax: "Axes", among: str) -> None:
    ax.set_xlabel(f"Rank among the {among}")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]


def _places(by: pd.Series, ax: "Axes") -> tuple[Floats, float]:
    """Where each row goes along the axis; and where rows share a few values the gap between those, or else 0."""
    from matplotlib import dates

    ax.set_xlabel(plain(by.name))
    if by.dtype.kind not in "iufM":
        levels = by.astype("category").cat.remove_unused_categories().cat
        style.name_levels(ax, levels.categories)
        return levels.codes.to_numpy(dtype=float), 1.0
    dated = by.dtype.kind == "M"
    x = dates.date2num(by.dt.tz_localize(None).to_numpy()) if dated else by.to_numpy(dtype=float)
    values = np.unique(x)
    if dated:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    if len(values) > min(_MOST_LEVELS, len(x) / 2):
        return x, 0.0
    if not dated and len(values) <= 12 and np.array_equal(values, values.round()):
        ax.set_xticks(values)
    return x, np.diff(values).min() if len(values) > 1 else 1.0


def _averages(ax: "Axes", recovered: Recovered, x: Floats, placed: Bools, levels: bool, prob: float) -> None:
    """The latent's mean in each level or bin, beside what the model expected there before it saw the responses."""
    bins = int(np.clip(placed.sum() ** 0.33, 2, 12))
    cells = x if levels else np.searchsorted(np.quantile(x[placed], np.arange(1, bins) / bins), x)
    distinct = np.unique(cells[placed])
    if (count := len(distinct)) > _MOST_LEVELS:
        return
    codes = np.where(placed, np.searchsorted(distinct, cells), count)
    weights, draws = observations.counts(recovered), observations.group_means(recovered, codes, count + 1)[:count]
    centres, expected = (
        np.bincount(codes, weights * values)[:count] / np.bincount(codes, weights)[:count]
        for values in (x, observations.own_means(recovered))
    )
    lower, upper = quantiles(draws, tails(prob))
    ax.vlines(centres, lower, upper, "C3", linewidth=2, zorder=5)
    label = f"Mean of all rows in the {'level' if levels else 'bin'}"
    ax.plot(centres, draws.mean(axis=1), "D", color="C3", markersize=5, zorder=5, label=label)
    ax.plot(centres, expected, "_", color=DATA, markersize=16, markeredgewidth=2, zorder=6, label="Its expectation")


def _threshold(picture: _Picture, latent: Threshold) -> None:
    from matplotlib import colormaps

    spec, y = picture.posterior.spec, picture.data["y"]
    if responses.unit(picture.data):
        sides = {"cases": (y, "C1"), "rest": (responses.units(picture.data) - y, MODEL)}
        largest = max((spec.weights * counts).max() for counts, _ in sides.values())
        size = float(np.clip(1500 / picture.shown.sum() ** 0.7, 20, 250))
        for side, (counts, colour) in sides.items():
            areas = 6 + size * (spec.weights * counts)[picture.shown & (counts > 0)] / largest
            label = f"The {side} (area by number)"
            picture.intervals(counts > 0, label, colour, f"{side}_", s=areas)
    else:
        levels = spec.family.categories or spec.rows.response.levels or ("0", "1")
        colours = [MODEL, "C1"] if len(levels) == 2 else colormaps["viridis"](np.linspace(0, 0.85, len(levels)))
        for code, (level, colour) in enumerate(zip(levels, colours, strict=True)):
            picture.intervals(y == code, f"{picture.response} = {plain(level)}", colour)
    cuts = latent.thresholds(typical(picture.posterior).at(spec.rows, {}))
    for k, cut in enumerate(cuts):
        name = "_" if k else "Cutpoints" if len(cuts) > 1 else "Threshold"
        if np.ptp(cut) > 0:
            picture.marks(True, cut[:, 0], "_", "_" if k else "Each row's cutpoints")
        else:
            picture.ax.axhline(np.mean(cut), color=DATA, linestyle="--", linewidth=1, label=name)
    if not latent.has_mean:
        picture.ax.set_yscale("symlog")


def _indicator(picture: _Picture, own: Floats) -> None:
    picture.intervals(True, "Given the zero")
    picture.marks(True, own, "_", "Before seeing it (pi)", REFERENCE)
    picture.ax.set(ylim=(-0.03, 1.03), yticks=np.linspace(0, 1, 6), ylabel=f"Pr(z = 1 | {picture.response} = 0)")


def _true_value(picture: _Picture) -> None:
    data = picture.data
    exact = responses.exact(data)
    picture.marks(exact, data["y"], ".", "Observed exactly", REFERENCE)
    picture.intervals(~exact, "Censored")
    picture.marks(~exact, data["y"], "_", "Censoring limit", "C3")
    picture.marks(data["upper"] != data["y"], data["upper"], "_", "_upper", "C3")
    picture.ax.set_ylabel(f"True value of {picture.response}")
    if picture.posterior.spec.family.support.low == 0:
        _logarithmic(picture.ax)


def _multiplier(picture: _Picture) -> None:
    ax, own = picture.ax, questions.own_draws(picture.latent, picture.posterior)
    picture.intervals(True, f"{picture.latent.name} given {picture.response}")
    _logarithmic(ax)
    low, high = np.quantile(own, tails(picture.prob))
    ax.axhspan(low, high, color="C1", alpha=0.15, linewidth=0, label=f"Gamma prior, {100 * picture.prob:g}% range")
    ax.axhline(1, color=REFERENCE, linewidth=1, linestyle=":")
    _floor(ax, picture.table["mean"][picture.shown].min())


def _sorted_multipliers(recovered: Recovered, prob: float, ax: "Axes | None") -> "Axes":
    """Each rank's value, beside the same rank's in a sample from the prior under the same draw."""
    latent, ends = recovered.latent, [*tails(prob), 0.5]
    given, own = observations.ordered(recovered)
    ax, ranks = style.axes(ax, (7.2, 4.4)), np.arange(1, len(given) + 1)
    low, high, middle = quantiles(own, ends)
    ax.fill_between(ranks, low, high, color="C1", alpha=0.2, linewidth=0)
    ax.plot(ranks, middle, "C1", zorder=4, label="From the Gamma prior")
    low, high, middle = quantiles(given, ends)
    response = plain(recovered.posterior.spec.rows.response.name)
    ax.vlines(ranks, low, high, MODEL, alpha=_faintness(len(ranks)), linewidth=1)
    ax.plot(ranks, middle, ".", color=MODEL, zorder=3, label=f"{latent.name} given {response}")
    ax.axhline(1, color=REFERENCE, linewidth=1, linestyle=":")
    whole = len(ranks) == observations.counts(recovered).sum()
    _rank_axis(ax, f"{len(ranks):,} observations" + " taken at random" * (not whole))
    ax.set_ylabel(f"{latent.title.capitalize()} {latent.name}, sorted")
    _logarithmic(ax)
    _floor(ax, middle[len(middle) // 20])
    style.legend(ax, title=f"Sorted within each draw: medians and {100 * prob:g}% intervals", place="top")
    return ax


def _faintness(count: int) -> float:
    return float(np.clip(6 / count**0.55, 0.1, 0.8))


def _floor(ax: "Axes", small: float) -> None:
    """A gamma of small shape has lower quantiles so near 0 that they would flatten everything else."""
    ax.set_ylim(bottom=max(ax.get_ylim()[0], small / 100))


def _logarithmic(ax: "Axes") -> None:
    from matplotlib import ticker

    ax.set_yscale("log")
    ax.autoscale_view()
    low, high = ax.get_ylim()
    if high / low < 1e3:
        ax.yaxis.set_major_locator(ticker.MaxNLocator(6) if high / low < 5 else ticker.LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def plot_quantiles(latent: Threshold, ordered: Floats, prob: float, ax: "Axes | None", scaled: bool = False) -> "Axes":
    """Sorted latent residuals, observations x draws, against the noise's own quantiles."""
    ax, size = style.axes(ax), len(ordered)
    ranks = np.arange(1, size + 1)

    def noise(p: Floats) -> Floats:
        return latent.sign * latent.noise.edge(np.log(p), -latent.sign)

    x = noise((ranks - 1 / 3) / (size + 1 / 3))  # the median of each order statistic
    low, high = (noise(special.betaincinv(ranks, size + 1 - ranks, p)) for p in tails(prob))
    ax.fill_between(x, low, high, color=MODEL, alpha=0.25, linewidth=0, label=f"{100 * prob:g}% band under the link")
    ax.plot(x, x, color=REFERENCE, linestyle="--", linewidth=1)
    for k, draw in enumerate(ordered.T[:: -(-ordered.shape[1] // 8)]):
        ax.plot(x, draw, color=DATA, alpha=0.25, linewidth=0.6, label=None if k else "Single draws")
    ax.plot(x, np.median(ordered, axis=1), ".", color=DATA, markersize=4, label="Posterior median")
    residual = "(u - eta) / sigma" if scaled else "u - eta"
    ax.set(xlabel=f"Quantile of the {latent.noise.title} noise", ylabel=f"Latent residual {residual}, sorted")
    if not latent.has_mean:
        ax.set(xscale="symlog", yscale="symlog")
    style.legend(ax, place="upper left")
    return ax
