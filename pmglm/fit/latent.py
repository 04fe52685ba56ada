"""What a fit says of its latent variables."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.design import Matrices
from pmglm.design.partitioned.whole import refusal
from pmglm.errors import PmglmError
from pmglm.families import Family
from pmglm.families.latents import Threshold, TrueEffect
from pmglm.fit import true_values
from pmglm.inference.sampling.options import whole
from pmglm.plots import latent as plots
from pmglm.plots import studies as study_plots
from pmglm.plots import true_values as true_value_plots
from pmglm.posterior.draws import Posterior
from pmglm.posterior.labels import fitted_column, row_labels, row_values
from pmglm.posterior.latents import observations, questions
from pmglm.posterior.latents.recovery import Recovered
from pmglm.posterior.latents.standings import Entrants, in_pieces
from pmglm.posterior.latents.studies import studies, warn_of_new_studies
from pmglm.posterior.partitioned.lazy import by_row
from pmglm.posterior.scenario import as_frame
from pmglm.spec import Spec
from pmglm.summaries import summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes


type Sampled = Mapping[str, np.ndarray]
"""By name, the latent variables that were drawn with the parameters, if any were."""


def table(
    posterior: Posterior, sampled: Sampled, name: str | None, data: Any, by: Any, prob: float, draws: int | None
) -> pd.DataFrame:
    """Each row's latent variable, given its response where it has one; or its mean in each group."""
    if by is not None:
        if data is not None:
            raise PmglmError("by= groups the fitted rows. For new rows, average draws(name, data) within each group.")
        return groups_of(posterior, sampled, name, by, draws).summary(prob)
    return by_row(partial(_of_rows, sampled if data is None else {}, name, prob), posterior.thinned(draws), data)


def _of_rows(sampled: Sampled, name: str | None, prob: float, posterior: Posterior, data: Any) -> pd.DataFrame:
    rows = _rows(posterior.spec, data)
    if true := true_values.named(posterior.spec, name):
        return true_values.of_rows(posterior, true, rows).summary(prob)
    table = recovered_on(sampled, name, rows, posterior).table(prob)
    if (known := some_observed(posterior.spec, data, rows)) is not None:
        observed = _rows(posterior.spec, as_frame(data)[known])
        table.loc[known] = recovered_on(sampled, name, observed, posterior).table(prob).to_numpy()
    return table


def plot(
    posterior: Posterior, sampled: Sampled, by: Any, name: str | None, prob: float, draws: int | None, ax: "Axes | None"
) -> "Axes":
    """The latent variable on each row, against `by`."""
    posterior, design = _few(posterior, draws), posterior.spec.design
    columns = design.schema.columns if design.source is None else design.source.labels
    if isinstance(by, str) and name is None and by in posterior.spec.latent_names and by not in columns:
        by, name = None, by  # as in `latent("e")`
    if isinstance(by, str) and by == "eta" and by not in posterior.spec.design.schema.columns:
        by = plots.eta(posterior)
    elif isinstance(by, str):
        by = fitted_column(posterior.spec, by, "by")
    elif by is not None:
        by = row_values(posterior.spec, by, "by")
    if true := true_values.named(posterior.spec, name):
        return true_value_plots.plot(true, true_values.with_readings(posterior, true, prob), by, prob, ax)
    return plots.plot(recovered_on(sampled, name, None, posterior), by, prob, ax)


def has_studies(family: Family) -> bool:
    """Whether each row is an estimate of a true effect."""
    return any(isinstance(latent, TrueEffect) for latent in family.latents)


def shows_studies(spec: Spec, labels: Any) -> bool:
    """Whether a forest plot with these `labels` is of studies: they are none, or a column that is not a term."""
    schema, source = spec.design.schema, spec.design.source
    terms = {span.name for layout in schema.layouts.values() for span in layout.spans}
    columns = set(schema.columns if source is None else source.labels) - terms - set(spec.labels)
    return has_studies(spec.family) and (labels is None or (isinstance(labels, str) and labels in columns))


def plot_studies(
    posterior: Posterior, sampled: Sampled, names: Any, ratios: bool, prob: float, ax: "Axes | None"
) -> "Axes":
    """The forest plot of a meta-analysis."""
    spec = posterior.spec
    if not has_studies(spec.family):
        raise PmglmError("A forest plot of studies needs their standard errors. Write the response as se(y, s).")
    names = None if names is None else row_values(spec, names, "labels")
    found = studies(recovered_on(sampled, None, None, _few(posterior, None)), names, prob)
    return study_plots.plot_studies(found, spec.rows.response.name, ratios, prob, ax)


def groups_of(posterior: Posterior, sampled: Sampled, name: str | None, by: Any, draws: int | None) -> Entrants:
    """The latent's mean within each level of `by`."""
    if posterior.spec.design.whole:
        raise refusal("A latent's mean in groups", "Group the lazy table of latent() by the column instead.")
    groups = row_labels(posterior.spec, by, "by").cat.remove_unused_categories()
    index = groups.cat.categories.rename(groups.name)
    posterior = affordable(posterior, draws, len(index))
    if true := true_values.named(posterior.spec, name):
        return true_values.of_groups(posterior, true, index, groups.cat.codes.to_numpy())
    recovered = recovered_on(sampled, name, None, posterior)
    if not recovered.latent.has_mean:
        link = posterior.spec.family.link
        raise PmglmError(f"Under the {link} link u has no mean with a finite sd within groups. Use another link.")
    means = observations.group_means(recovered, groups.cat.codes.to_numpy(), len(index))
    return Entrants(index, recovered.posterior, partial(in_pieces, means), ~np.isnan(means[:, 0]))


def residuals(sampled: Sampled, prob: float, posterior: Posterior, _: None) -> pd.DataFrame:
    """u - eta on each row."""
    name = _threshold(posterior.spec.family, "latent_residuals").name
    return recovered_on(sampled, name, None, posterior).table(prob, residual=True)


def plot_residuals(posterior: Posterior, sampled: Sampled, prob: float, draws: int, ax: "Axes | None") -> "Axes":
    """u - eta against the quantiles of the link's noise."""
    latent = _threshold(posterior.spec.family, "plot_latent_residuals")
    u = recovered_on(sampled, latent.name, None, posterior.thinned(draws))
    if u.by_draws:
        ordered = np.sort(u.sampled_residuals(latent, questions.MOST_OBSERVATIONS), axis=0)
    else:
        ordered = questions.ordered_residuals(latent, u.posterior)
    return plots.plot_quantiles(latent, ordered, prob, ax, scaled="sigma" in posterior.spec.design.schema.formulas)


def r2(posterior: Posterior, prob: float, draws: int | None) -> pd.Series:
    """R-squared for u."""
    latent = _threshold(posterior.spec.family, "latent_r2")
    if not latent.has_mean:
        link = posterior.spec.family.link
        raise PmglmError(f"Under the {link} link u has no variance to explain. Use r2(), or another link.")
    return summarise(questions.r_squared(latent, posterior.thinned(draws))[None], ["latent_r2"], prob).iloc[0]


def surprising(
    posterior: Posterior, sampled: Sampled, n: int, name: str | None, prob: float, draws: int | None
) -> pd.DataFrame:
    """The rows of least tail probability, with their latent values."""
    spec, count, posterior = posterior.spec, whole("n", n), _few(posterior, draws)
    if true := true_values.named(spec, name):
        table = true_values.of_rows(posterior, true).summary(prob)
    else:
        table = recovered_on(sampled, name, None, posterior).table(prob)
    tail, used = questions.tail_probabilities(posterior), np.flatnonzero(questions.units(spec))
    y, levels = spec.data["y"], spec.family.categories or spec.rows.response.levels
    table.insert(0, "tail_probability", tail)
    table.insert(0, "observed", pd.Categorical.from_codes(y.astype(int), levels) if levels else y)
    return table.iloc[used[np.argsort(tail[used], kind="stable")[:count]]]


def structural_zeros(posterior: Posterior, sampled: Sampled, by: Any, prob: float, draws: int | None) -> pd.DataFrame:
    """How many zeros have z = 0, in all or by level."""
    z = recovered_on(sampled, "z", None, posterior.thinned(draws))
    if by is None:
        return questions.structural_zeros(z, np.zeros(len(posterior.spec.rows), int), pd.Index(["all"]), prob)
    groups = row_labels(posterior.spec, by, "by", most_numbers=20)
    index = groups.cat.categories.rename(groups.name)
    return questions.structural_zeros(z, groups.cat.codes.to_numpy(), index, prob)


def latent_draws(sampled: Sampled, name: str | None, rows: Matrices | None, posterior: Posterior) -> Floats:
    """Rows x draws. Calls for different latents on the same rows and draws give one joint draw."""
    if true := true_values.named(posterior.spec, name):
        return np.concatenate(list(true_values.of_rows(posterior, true, rows).pieces()))
    return recovered_on(sampled, name, rows, posterior).draws()


def some_observed(spec: Spec, data: Any, rows: Matrices | None) -> Bools | None:
    """Which of these new rows have a response, if only some do. `rows` then holds none."""
    if rows is None or rows.response.values is not None:
        return None
    schema = spec.design.schema
    optional = schema.plan.optional_columns()
    needed = [name for name, column in schema.columns.items() if column.response and name not in optional]
    known = as_frame(data).reindex(columns=needed).notna().all(axis=1).to_numpy()
    return known if known.any() else None


def _rows(spec: Spec, data: Any) -> Matrices | None:
    """New rows, checked against the fitted ones; None stands for the fitted rows."""
    return None if data is None else spec.design.schema.evaluate(data)


def affordable(posterior: Posterior, draws: int | None, count: int, least: int = 100) -> Posterior:
    """The draws asked for or, by default, 4,000 for 5,000 rows or groups, and down to the least for more."""
    return posterior.thinned(max(20_000_000 // count, least) if draws is None else draws)


def _few(posterior: Posterior, draws: int | None) -> Posterior:
    return affordable(posterior, draws, len(posterior.spec.rows), least=400)


def _threshold(family: Family, method: str) -> Threshold:
    for latent in family.latents:
        if isinstance(latent, Threshold):
            return latent
    raise PmglmError(
        f"{method} needs the u of a bernoulli, binomial or ordinal model under any link but log and "
        f"identity; this is {family.name} with the {family.link} link. "
        "Use residuals() or r2()."
    )


def recovered_on(sampled: Sampled, name: str | None, rows: Matrices | None, posterior: Posterior) -> Recovered:
    true_values.require_recoverable(posterior.spec, name, rows)
    if rows is not None and rows.response.values is not None and has_studies(posterior.spec.family):
        warn_of_new_studies(posterior.spec, rows)
    return Recovered(posterior.spec.family.require_latent(name), posterior, rows, sampled if rows is None else {})
