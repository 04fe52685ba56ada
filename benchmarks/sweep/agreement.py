"""Where the data are ample, the default fit must be the fit without priors.

The reference is the posterior under flat priors on the coefficients. Where that does not exist, as with a formula
for `m` or for a zero-inflated `pi`, it is maximum likelihood. Very wide priors would be no fair stand-in there: the
likelihood levels off as `pi` nears 1, so the wider the prior, the more of the posterior lies on that plateau.
"""

import warnings

import numpy as np
import pandas as pd

import pmglm
from benchmarks.sweep.case import Case
from benchmarks.sweep.size import coefficients, evidence

MOST_SHIFT = 0.35  # in the reference's sds
MOST_WIDTH = 0.15  # the size of the log of the ratio of sds
LEAST_EVIDENCE = 20  # rows or events a coefficient
MOST_TOLD = 0.05  # the share of eligible models in which the diagnosis may say that the prior decides
DRAWS = 2000  # in each of four chains: the Monte Carlo error is about 0.02 sd in a shift and 1.5% in a width


def posterior(model: pmglm.Model) -> tuple[pd.DataFrame, list[str]]:
    """Each label's `centre` and `width`, and the diagnosis's problems.

    A coefficient has its mean and sd. The others, of which `m` and `phi` may have no mean, have their median and
    half their central 68% interval.
    """
    fit = model.fit(draws=DRAWS, random_seed=1, progressbar=False)
    summary = fit.summary(prob=0.6827)
    table = pd.DataFrame({"centre": summary["mean"], "width": summary["sd"]})
    for label in table.index.difference(coefficients(model)):
        lower, upper = summary.loc[label, ["lower", "upper"]]
        table.loc[label] = [float(fit.draws(f"`{label}`").median()), (upper - lower) / 2]
    return table, list(fit.diagnosis.problems)


def reference(model: pmglm.Model) -> tuple[str, pd.DataFrame, list[str]]:
    """The kind of reference, its `centre` and `width` by label, and its problems."""
    try:
        flat = model.replace(priors={"coefficients": pmglm.Prior("Flat")})
    except pmglm.PmglmError:
        mle = model.mle()
        return "mle", pd.DataFrame({"centre": mle.coef, "width": mle.se}).loc[coefficients(model)], []
    return "flat", *posterior(flat)


def compare(case: Case) -> dict:
    """One row of the results."""
    model = case.model()
    each = evidence(model) / len(coefficients(model))
    row = {"model": case.name, "family": case.family, "evidence": each}
    if model._spec.separated:
        return row | {"eligible": False, "verdict": "separated"}
    with warnings.catch_warnings(action="ignore", category=pmglm.PmglmWarning):
        default, problems = posterior(model)
        kind, right, doubts = reference(model)
    default = default.loc[right.index]
    shift = ((default["centre"] - right["centre"]) / right["width"]).abs().fillna(np.inf)
    ratio = (default["width"] / right["width"]).fillna(np.inf)
    stretch = np.log(ratio).abs()
    agrees = shift.max() < MOST_SHIFT and stretch.max() < MOST_WIDTH
    told = any("prior" in text for text in problems)
    return row | {
        "eligible": each >= LEAST_EVIDENCE,
        "reference": f"{kind} (doubtful)" if doubts else kind,
        "shift": shift.max(),
        "shifted": shift.idxmax(),
        "width": ratio[stretch.idxmax()],
        "stretched": stretch.idxmax(),
        "verdict": {(1, 0): "agrees", (1, 1): "agrees, told", (0, 1): "told", (0, 0): "FAILS"}[agrees, told],
    }


def run(cases: list[Case]) -> pd.DataFrame:
    """A row for each model."""
    return pd.DataFrame(map(compare, cases)).set_index("model")


def report(results: pd.DataFrame, everything: bool = False) -> bool:
    """Print the models that do not plainly agree, or all of them, and a summary. Return whether the sweep passes."""
    eligible = results[results["eligible"]]
    for title, table in {"Eligible": eligible, "Not eligible": results[~results["eligible"]]}.items():
        shown = table if everything else table[table["verdict"] != "agrees"]
        if len(shown):
            print(f"{title}:\n{shown.drop(columns='eligible').to_string(float_format='{:.2f}'.format)}\n")
    agreed, failed, told = (eligible["verdict"].str.contains(word).sum() for word in ("agrees", "FAILS", "told"))
    allowed = int(np.ceil(MOST_TOLD * min(len(eligible), 100)))
    print(
        f"{len(results)} models, {len(eligible)} eligible. Of those, {agreed} "
        f"agree to {MOST_SHIFT} sd and {MOST_WIDTH:.0%} in width, and {failed} fail in silence. "
        f"The diagnosis speaks of the prior in {told}, where {allowed} are allowed."
    )
    if doubtful := [name for name, kind in results.get("reference", {}).items() if "doubtful" in str(kind)]:
        print(f"The reference's own diagnosis has problems in {', '.join(doubtful)}.")
    return failed == 0 and told <= allowed
