"""Pictures of the data beside their replicates."""

from typing import TYPE_CHECKING

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, did_you_mean
from pmglm.families.support import Kind
from pmglm.plots import style
from pmglm.plots.style import DATA, MODEL, REFERENCE, plain
from pmglm.posterior.checks import frequencies, residuals
from pmglm.posterior.checks import survival as survival_curves
from pmglm.posterior.checks.observations import Observations
from pmglm.summaries import quantiles, tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SUITED = {
    Kind.BINARY: ("calibration", "bars", "loo_pit"),
    Kind.TRIALS: ("calibration", "rootogram", "ecdf", "loo_pit"),
    Kind.COUNT: ("rootogram", "calibration", "ecdf", "loo_pit"),
    Kind.CONTINUOUS: ("density", "ecdf", "calibration", "loo_pit"),
    Kind.ORDERED: ("bars", "calibration", "loo_pit"),
    Kind.UNORDERED: ("bars", "calibration", "loo_pit"),
}
"""By kind of response, the pictures that mean something. The first is the default."""


def plot(observations: Observations, kind: str | None, prob: float, ax: "Axes | None") -> "Axes":
    """The picture of this kind, or the one that best suits the response."""
    family = observations.family
    suited = ("survival",) * observations.censored + _SUITED[family.support.kind]
    if kind is not None and kind not in suited:
        raise PmglmError(
            f"For the {family.name} family kind must be one of {', '.join(suited)}, not {kind!r}."
            + did_you_mean(str(kind), suited)
        )
    tails(prob)
    draw = {f.__name__: f for f in (rootogram, bars, density, ecdf, survival, calibration, loo_pit)}[kind or suited[0]]
    ax = style.axes(ax)
    draw(observations, prob, ax)
    style.legend(ax, place="upper left" if draw is calibration else "best")
    return ax


def rootogram(observations: Observations, prob: float, ax: "Axes") -> None:
    """Frequencies of counts, on a square-root scale, which gives rare and common counts similar noise."""
    starts = frequencies.count_starts(observations)
    width = starts[-1] - starts[-2]
    centres = starts[-1] + (width - 1) / 2 - width * np.arange(len(starts))[::-1]
    _bars(ax, centres, width, frequencies.histogram(observations, starts[1:]), prob)
    ax.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    top = ax.get_ylim()[1]
    step = max(1.0, float(f"{top**0.5 / 6:.1g}"))
    ax.set_yticks(np.arange(0, top**0.5, step) ** 2)
    ax.locator_params(axis="x", integer=True)
    notes = [f"bars of {width:,.0f}"] * int(width > 1) + [f"last: {starts[-1]:,.0f} or more"]
    if starts[0] > observations.family.support.low:
        notes.insert(-1, f"first: under {starts[1]:,.0f}")
    elif width > 1:
        notes.insert(-1, f"first: only {starts[0]:.0f}")
    ax.set(xlabel=f"{_name(observations)} ({'; '.join(notes)})", ylabel="Observations (square-root scale)")


def bars(observations: Observations, prob: float, ax: "Axes") -> None:
    """The number of observations in each category."""
    levels = observations.family.categories or observations.rows.response.levels or ("0", "1")
    codes, counted = np.arange(len(levels), dtype=float), "Trials" if observations.family.cells else "Observations"
    _bars(ax, codes, 1.0, frequencies.of_categories(observations), prob)
    style.name_levels(ax, levels)
    ax.set(xlabel=_name(observations), ylabel=counted, ylim=(0, 1.25 * ax.get_ylim()[1]))


def _bars(ax: "Axes", x: Floats, width: float, counts: Floats, prob: float) -> None:
    ax.bar(x, counts[1].mean(axis=1), 0.85 * width, color=MODEL, alpha=0.3, label="Replicated, mean")
    lower, upper = quantiles(counts[1], tails(prob))
    ax.vlines(x, lower, upper, color=MODEL, label=_interval(prob))
    ax.plot(x, counts[0, :, 0], "o", color=DATA, markersize=4, clip_on=False, label="Observed")


def density(observations: Observations, prob: float, ax: "Axes") -> None:
    """Kernel densities, all with Silverman's bandwidth for the data. Exact zeros and ones are counted apart."""
    from scipy.ndimage import gaussian_filter1d

    support, y = observations.family.support, frequencies.values(observations)[0]
    y = y if support.has_mass(y).all() else y[~support.has_mass(y)]
    edges = frequencies.grid(observations)
    edges[0] = np.nextafter(edges[0], np.inf)
    counts = frequencies.histogram(observations, np.concatenate([[min(edges[0], 5e-324)], edges, [support.high]]))
    step = edges[2] - edges[1]
    spread = min(y.std(), np.ptp(np.quantile(y, [0.25, 0.75])) / 1.34) or y.std()
    smooth = gaussian_filter1d(counts[:, 2:-2], max(0.9 * spread * len(y) ** -0.2 / step, 1), axis=1)
    _curves(ax, observations, edges[:-1] + step / 2, smooth / (len(observations) * step), prob)
    ax.set(ylabel="Density", ylim=(0, None))
    lines = []
    for atom in support.atoms:
        words, shares = "Ones" if atom else "Zeros", counts[:, -1 if atom else 0] / len(observations)
        lower, upper = quantiles(shares[1], tails(prob))
        lines.append(f"{words}, not drawn: {shares[0, 0]:.1%} observed, {lower:.1%} to {upper:.1%} replicated")
    if lines:
        ax.set_title("\n".join(lines), fontsize="medium")


def ecdf(observations: Observations, prob: float, ax: "Axes") -> None:
    """The share of observations at or below each value."""
    x = frequencies.grid(observations)
    counts = frequencies.histogram(observations, np.nextafter(x, np.inf))
    _curves(ax, observations, x, counts.cumsum(axis=1)[:, :-1] / len(observations), prob)
    ax.set_ylabel("Share at or below")


def _curves(ax: "Axes", observations: Observations, x: Floats, heights: Floats, prob: float) -> None:
    lower, upper = quantiles(heights[1], tails(prob))
    ax.fill_between(x, lower, upper, color=MODEL, alpha=0.25, linewidth=0, label=_interval(prob))
    ax.plot(x, heights[1].mean(axis=1), color=MODEL, label="Replicated, mean")
    ax.plot(x, heights[0].mean(axis=1), color=DATA, label=_observed(observations))
    ax.set_xlabel(_name(observations))


def survival(observations: Observations, prob: float, ax: "Axes") -> None:
    """The share above each value, estimated with nothing imputed from the model."""
    curves = survival_curves.curves(observations)
    lower, upper = quantiles(curves.replicated, tails(prob))
    ax.fill_between(curves.x, lower, upper, step="post", color=MODEL, alpha=0.25, linewidth=0, label=_interval(prob))
    ax.step(curves.x, curves.replicated.mean(axis=1), where="post", color=MODEL, label="Replicated, mean")
    ax.step(curves.x, curves.observed, where="post", color=DATA, label=f"Observed, {curves.method}")
    ax.set(xlabel=_name(observations), ylabel="Share above", ylim=(max(0.0, ax.get_ylim()[0]), 1.01))


def calibration(observations: Observations, prob: float, ax: "Axes") -> None:
    """The mean outcome against the mean prediction, in bins of the prediction."""
    family, size = observations.family, observations.units
    curves = frequencies.calibration(observations, int(np.clip((size / max(len(family.categories), 1)) ** 0.35, 4, 20)))
    for code, means in enumerate(curves):
        means = means[:, np.isfinite(means[2]).mean(axis=1) > 0.2]
        observed, _, predicted = np.nanmean(means, axis=2)
        band = predicted + np.nanquantile(means[1] - means[2], tails(prob), axis=1)
        colour = f"C{code}" if family.categories else MODEL
        ax.vlines(predicted, *band, color=colour, alpha=0.35, linewidth=5, label="" if code else _interval(prob))
        label = f"Observed: {plain(family.categories[code])}" if family.categories else _observed(observations)
        ax.plot(predicted, observed, "o-", color=colour if family.categories else DATA, ms=4, lw=1, label=label)
    start = float(np.nanmin(curves[0][2]))
    ax.axline((start, start), slope=1, color=REFERENCE, linestyle="--", linewidth=1, label="Perfect calibration")
    if family.support.kind in (Kind.COUNT, Kind.CONTINUOUS):
        ax.set(xlabel=f"Predicted mean of {_name(observations)}", ylabel="Observed mean")
    else:
        event = None if family.categories else family.event(observations.rows.response)
        of = f"that {plain(event)}" if event else f"of each category of {_name(observations)}"
        ax.set(xlabel=f"Predicted probability {of}", ylabel="Observed share")


def loo_pit(observations: Observations, prob: float, ax: "Axes") -> None:
    """The ECDF of the leave-one-out PIT less the uniform's, with a simultaneous band."""
    size, rng = len(observations), observations.posterior.rng("loo pit")
    lower, upper = residuals.pit_ranges(observations.posterior, leave_out=True)[:, observations.positions]
    pit, x = np.sort(residuals.uniform_within(lower, upper, rng)), np.linspace(0, 1, 101)
    sd = np.sqrt(x * (1 - x) / size)
    uniform = rng.multinomial(size, np.diff(x), 2000).cumsum(axis=1)[:, :-1] / size
    reach = np.quantile((abs(uniform - x[1:-1]) / sd[1:-1]).max(axis=1), prob) * sd
    label = f"{100 * prob:g}% band for the whole curve"
    ax.fill_between(x, -reach, reach, color=MODEL, alpha=0.25, linewidth=0, label=label)
    ax.axhline(0, color=REFERENCE, linestyle="--", linewidth=1)
    ax.plot(x, np.r_[0, np.searchsorted(pit, x[1:-1], side="right") / size, 1] - x, color=DATA, label="Observed")
    ax.set(xlabel=f"Leave-one-out PIT of {_name(observations)}", ylabel="ECDF minus uniform")
    ax.margins(y=0.2)


def _name(observations: Observations) -> str:
    return plain(observations.rows.response.name)


def _observed(observations: Observations) -> str:
    return "Observed, censored values imputed" if observations.censored else "Observed"


def _interval(prob: float) -> str:
    return f"Replicated, {100 * prob:g}% interval"
