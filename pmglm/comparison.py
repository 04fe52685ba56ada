"""Several fits of the same observations, ranked by how well they predict new ones."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from pmglm.arrays import Floats, Real
from pmglm.design.partitioned.whole import refusal
from pmglm.errors import PmglmError
from pmglm.fit import Fit
from pmglm.fit.cross_validation import held_out_groups, loo_scores, whole_scores
from pmglm.plots import comparison
from pmglm.posterior.scoring import psis
from pmglm.posterior.scoring.validation import Scores, k_fold, total
from pmglm.summaries import NOTE, Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Results):
    """The table that `compare` returns: a DataFrame whose `plot` draws the comparison.

    Examples
    --------
    With the `comparison` from the example of `compare`, this is the name of the best fit.

    >>> comparison.index[0]
    """

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's difference in elpd from the best, with one and two standard errors.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. By default there is a new figure.

        Returns
        -------
        Axes
            The axes that were drawn on.

        Examples
        --------
        >>> comparison.plot()
        """
        return comparison.plot(self, ax)


def compare(fits: Mapping[Any, Fit], *, refit: bool = False, k: int | None = None, groups: Any = None) -> Comparison:
    """Rank fits by their expected log predictive density (elpd).

    The columns are those of `az.compare`. `elpd_diff` is the difference from the best, `dse` its standard
    error, and `p_worse` the normal probability that the model is worse. `weight` is the model's share in the
    mixture that predicts best (stacking). `diag_diff` and `diag_elpd` say when not to trust a row. Fits of
    a partitioned table are compared in one pass, and have no `weight`.

    Parameters
    ----------
    fits
        Fits by name, all of the same responses on the same rows with the same weights.
    refit
        As in `Fit.loo`.
    k, groups
        Giving either uses `Fit.kfold` instead of `Fit.loo`, with the same folds for every fit.

    Returns
    -------
    Comparison
        A DataFrame with a row for each fit, best first. Nothing is rounded.

    Examples
    --------
    >>> import pmglm
    >>> model = pmglm.Model("count ~ persons + offset(log(hours))", pmglm.datasets.fishing(), "poisson")
    >>> families = ["poisson", "negative_binomial", "zero_inflated_poisson"]
    >>> comparison = pmglm.compare({name: model.replace(family=name).fit(random_seed=1) for name in families})
    >>> comparison
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise PmglmError("compare needs a dict of two or more fits, as in compare({'small': a, 'large': b}).")
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise PmglmError(f"compare needs fits, from Model.fit(), but {name!r} is a {type(fit).__name__}.")
    (first_name, first), *others = fits.items()
    if all(fit._spec.design.whole for fit in fits.values()):
        if k is not None or groups is not None:
            raise refusal("K-fold cross-validation", "Leave out k= and groups=.")
        return _of_partitions(fits, refit)
    for name, fit in others:
        first._spec.require_same_observations(fit._spec, f"Comparing {first_name!r} with {name!r}")
    if k is None and groups is None:
        return _table(
            {
                name: loo_scores(fit._posterior, fit.diagnosis, fit._options, refit, f"For {name!r}, the ")
                for name, fit in fits.items()
            }
        )
    if refit:
        raise PmglmError("refit belongs to leave-one-out, and k and groups to k-fold. Give one or the other.")
    named = (fit for fit in fits.values() if isinstance(groups, str) and groups in fit._spec.design.schema.columns)
    labels = held_out_groups(next(named, first)._spec, groups)
    return _table(
        {
            name: k_fold(fit._posterior, fit._options, k, labels, first._posterior.rng("folds"))
            for name, fit in fits.items()
        }
    )


def _table(scores: Mapping[Any, Scores]) -> Comparison:
    units = [item.units() for item in scores.values()]
    values, counts = np.array([elpd for elpd, _ in units]), units[0][1]
    best, rows = values[np.argmax(values @ counts)], {}
    for (name, item), own, weight in zip(scores.items(), values, _stacking(values, counts), strict=True):
        behind = total(own - best, counts, ddof=0)  # as ArviZ
        row = _row(total(own, counts), behind, item.p, counts.sum(), len(item.unreliable), item.draws)
        rows[name] = row | {"weight": weight}
    return _ranked(rows)


def _of_partitions(fits: Mapping[Any, Fit], refit: bool) -> Comparison:
    named = {f"For {name!r}, the ": (fit._posterior, fit.diagnosis) for name, fit in fits.items()}
    sums = whole_scores(named, refit, any(fit._options.progressbar for fit in fits.values()))
    best, rows = int(np.argmax(sums.elpd)), {}
    for j, (name, fit) in enumerate(fits.items()):
        row = _row(
            sums.total(j), sums.gap(j, best), sums.p[j], sums.weight, int(sums.counts[j, 1:].sum()), fit._posterior.size
        )
        rows[name] = row | {"weight": np.nan}
    table = _ranked(rows)
    table.attrs = {NOTE: "Stacking needs every row's elpd at once, so a partitioned table has no weights."}
    return table


def _row(
    own: tuple[float, float], behind: tuple[float, float], p: float, count: float, bad: int, draws: int
) -> dict[str, Any]:
    """From the elpd and its difference from the best, each with its standard error, and the unreliable rows."""
    (elpd, se), (difference, dse) = own, behind
    doubt = "N < 100" if count < 100 else "|elpd_diff| < 4" if difference > -4 else ""
    return {
        "elpd_diff": difference,
        "dse": dse,
        "p_worse": special.ndtr(-difference / max(dse, 1e-300)) if difference else np.nan,
        "diag_diff": doubt if difference else "",
        "diag_elpd": f"{bad:,} k > {psis.good_k(draws):.2f}" if bad else "",
        "p": p,
        "elpd": elpd,
        "se": se,
    }


def _ranked(rows: Mapping[Any, dict[str, Any]]) -> Comparison:
    table = pd.DataFrame(list(rows.values()), index=list(rows)).sort_values("elpd", ascending=False, kind="stable")
    table.insert(0, "rank", range(len(table)))
    return Comparison(table)


def _stacking(elpd: Floats, counts: Floats) -> Floats:
    """The weights of the mixture with the greatest elpd (Yao, Vehtari, Simpson and Gelman 2018)."""
    from scipy import optimize

    densities = np.exp(np.maximum(np.nan_to_num(elpd - elpd.max(axis=0)), -50))
    shares, size = counts / counts.sum(), len(elpd)

    def loss(weights: Floats) -> tuple[Real, Floats]:
        """Its least value over positive weights is where they add up to 1, so no constraint is needed."""
        mixture = weights @ densities
        return weights.sum() - shares @ np.log(mixture), 1 - densities @ (shares / mixture)

    options = {"ftol": 0.0, "gtol": 1e-10}
    start, bounds = np.full(size, 1 / size), [(1e-12, None)] * size
    weights = optimize.minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", options=options).x
    weights[weights <= 1e-12] = 0.0
    return weights / weights.sum()
