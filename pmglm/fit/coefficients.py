"""Tables and plots of coefficients and group effects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.inference.diagnosis.report import Diagnosis
from pmglm.plots import intervals
from pmglm.posterior.draws import Posterior
from pmglm.spec import Spec
from pmglm.summaries import summarise
from pmglm.terms import Levels, Lookup, Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_LEVELS_AT_ONCE = 500


def summary(posterior: Posterior, diagnosis: Diagnosis, labels: list[str], prob: float) -> pd.DataFrame:
    """The columns of `Fit.summary` for any labels."""
    table = summarise(np.array([posterior.by_label[label] for label in labels]), labels, prob)
    rows = pd.Index(diagnosis.labels).get_indexer(labels)
    for label in posterior.spec.fixed.keys() & labels:  # their rows are -1
        table.loc[label, ["mean", "sd"]] = posterior.spec.fixed[label], 0.0
    mixing = np.full((3, len(rows)), np.nan)
    mixing[:, rows >= 0] = diagnosis.mixing.of(rows[rows >= 0])
    return table.assign(**dict(zip(("ess_bulk", "ess_tail", "r_hat"), mixing, strict=True)))


def ratios(posterior: Posterior, prob: float) -> pd.DataFrame:
    """The table of `Fit.ratios`."""
    kinds = {label: kind for label, kind in posterior.spec.ratio_kinds.items() if label in posterior.by_label}
    if not kinds:
        raise PmglmError(
            f"exp(coefficient) is not a ratio of anything under the {posterior.spec.family.link} link, or the model "
            "has no slopes. Use the logit or log link, or effects(variable, kind='ratio')."
        )
    draws = np.exp([posterior.by_label[label] for label in kinds])
    table = summarise(draws, list(kinds), prob).assign(ratio=np.median(draws, axis=1), kind=list(kinds.values()))
    percent = {"percent_change": "ratio", "percent_lower": "lower", "percent_upper": "upper"}
    table = table.assign(**{name: 100 * (table[source] - 1) for name, source in percent.items()})
    return table[["kind", "ratio", "lower", "upper", *percent]]


def plot_forest(
    posterior: Posterior,
    diagnosis: Diagnosis,
    labels: str | Sequence[str] | None,
    kind: str,
    prob: float,
    ax: "Axes | None",
    label: str | None,
) -> "Axes":
    """The picture of `Fit.plot_forest`, for "coefficients" or "ratios"."""
    if kind == "coefficients":
        slopes = [label for part in posterior.spec.parts for label in part.slope_labels if label in posterior.by_label]
        chosen = slopes if labels is None else _labels(posterior.spec, labels, list(posterior.by_label))
        table = summary(posterior, diagnosis, chosen or posterior.spec.summary_labels, prob)
        return intervals.plot_forest(table, "coefficient", prob, ax, label)
    table = ratios(posterior, prob)
    table = table if labels is None else table.loc[_labels(posterior.spec, labels, list(table.index))]
    return intervals.plot_forest(table, " or ".join(table["kind"].unique()), prob, ax, label)


def _labels(spec: Spec, names: str | Sequence[str], known: list[str]) -> list[str]:
    """The labels that these labels and terms stand for."""
    terms: dict[str, list[str]] = {}
    for part in spec.every_part:
        for term in () if part.constant else spec.layout(part).spans:
            at_every_cutpoint = [f"cs({term.name})"] if part.parameter.moves else []
            for key in (part.parameter.prefix + term.name, *at_every_cutpoint):
                terms.setdefault(key, []).extend(part.labels[term.start : term.stop])
    found, valid = [], set(known)
    for name in map(str, names if pd.api.types.is_list_like(names) else [names]):
        if not (labels := [name] if name in valid else [x for x in terms.get(name, ()) if x in valid]):
            raise PmglmError(
                f"There is no label or term {name!r} to show.{did_you_mean(name, known)} "
                f"The labels are {listing(known, 20)}."
            )
        found += labels
    if not found:
        raise PmglmError("labels is empty. Name some, or leave it out to show every slope.")
    return list(dict.fromkeys(found))


def group_effects(posterior: Posterior, diagnosis: Diagnosis, group: str | None, prob: float) -> pd.DataFrame:
    """The table of `Fit.group_effects`."""
    tables = {}
    for name, (variable, term, _) in chosen_effects(posterior.spec, group).items():
        counts = posterior.spec.totals.levels[term.text]
        runs = range(0, len(term.levels), _LEVELS_AT_ONCE)
        pieces = [summary(posterior, diagnosis, list(variable.labels[j : j + _LEVELS_AT_ONCE]), prob) for j in runs]
        tables[name] = pd.concat(pieces).set_axis(term.levels).assign(n=counts.astype(int))
    return pd.concat(tables, names=["effect", "level"])


def chosen_effects(spec: Spec, group: str | None) -> dict[str, tuple[Variable, Levels, Lookup]]:
    """By label, the effects that a grouping factor or an effect's label stands for, with their levels and rows.

    Those of an uncertain predictor's model are chosen only if none of the response's is.
    """
    found: dict[str, tuple[Variable, Levels, Lookup]] = {}
    names = []
    for parts in (spec.parts, spec.every_part):
        for _, block, term, rows in () if found else spec.looked_up(parts):
            for variable in block.variables:
                names += [term.factor, variable.label]
                if group in (None, term.factor) or str(group).replace(" ", "") == variable.label.replace(" ", ""):
                    found[variable.label] = variable, term, rows
    if not found:
        raise PmglmError(
            f"There is no group or effect {group!r}. Choose from {listing(dict.fromkeys(names), 20)}."
            if names
            else "The model has no group terms. Write one as in (1 | g)."
        )
    return found
