"""What a meta-analysis reports: each study's true effect, the pooled effect, and the effect in a new study."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pmglm.arrays import Floats
from pmglm.design import MAIN, Matrices
from pmglm.errors import name_rows, warn
from pmglm.families.at import At
from pmglm.posterior.draws import Posterior
from pmglm.posterior.latents.recovery import Recovered
from pmglm.posterior.population import Loadings, factorised, in_random_groups
from pmglm.posterior.scenario import Scenario
from pmglm.spec import Spec
from pmglm.summaries import summarise, tails


@dataclass(frozen=True, eq=False)
class Studies:
    """Tables with the columns `mean`, `lower` and `upper`."""

    estimates: pd.DataFrame  # each study by itself
    shrunken: pd.DataFrame  # its true effect
    overall: pd.DataFrame  # the pooled effect, and then a new study's
    moderated: bool  # the studies' predictors differ, and `overall` is at their average


def studies(recovered: Recovered, names: pd.Series | None, prob: float) -> Studies:
    """The rows that have any weight, under these names or else their own."""
    posterior, spec = recovered.posterior, recovered.posterior.spec
    index, used = pd.Index(_own_names(spec) if names is None else names), spec.weights > 0
    y, reach = spec.data["y"], special.ndtri(tails(prob)[1]) * spec.data["se"]
    estimates = pd.DataFrame({"mean": y, "lower": y - reach, "upper": y + reach}, index)
    typical, spreads = _average_study(posterior)
    rng = posterior.rng("new study")
    new = in_random_groups(typical, spreads, lambda _: rng.standard_normal(posterior.size))
    draws = np.vstack([typical["mu"].value, recovered.latent.draw(new, rng)])
    return Studies(
        estimates[used],
        recovered.table(prob).set_axis(index)[used],
        summarise(draws, ["Pooled", "New study"], prob),
        any(len(part.labels) > 1 or part.slopes for part in spec.parts)
        or any(not levels.population for _, _, levels, _ in spec.looked_up()),
    )


def warn_of_new_studies(spec: Spec, rows: Matrices) -> None:
    """New rows' responses inform no group's effect, and here that effect is most or all of what they estimate."""
    unseen = np.zeros(len(rows), bool)
    for levels, lookup in zip(spec.design.schema.layouts[MAIN].lookups, rows.predictors[MAIN].lookups, strict=True):
        unseen |= lookup.codes >= len(levels.levels)
    if unseen.any():
        warn(
            f"A group that was not fitted is not informed by its own estimates, so the true effect in "
            f"{name_rows(rows.index[unseen])} is not drawn towards them. Add them to the table and fit again or, "
            "with a row for each study, write se(y, s, sigma=True) in place of the group term."
        )


def _own_names(spec: Spec) -> pd.Index:
    """The levels of a grouping factor that has one for each row, or else the rows' labels."""
    for _, _, levels, rows in spec.looked_up():
        if len(levels.levels) == len(rows.codes):
            return pd.Index(levels.levels, name=levels.factor)[rows.codes]
    return spec.rows.index.to_flat_index()


def _average_study(posterior: Posterior) -> tuple[At, Loadings]:
    """The parameters at the rows' mean predictors in a typical group, and what new groups add to them."""
    spec = posterior.spec
    scenario, shares = Scenario.of(posterior, None, "average"), spec.weights / spec.weights.sum()
    etas = {part.name: np.zeros((1, posterior.size)) for part in spec.parts}
    covariance: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros((1, posterior.size)))
    for positions in scenario.slices():
        slab = scenario.slab(positions)
        for name, parameter in slab.at.parameters.items():
            etas[name] += shares[positions] @ np.broadcast_to(parameter.eta, slab.at.shape)
        for pair, value in slab.covariance.items():
            covariance[pair] += shares[positions] @ np.broadcast_to(value, slab.at.shape)
    return spec.at(etas, {}), factorised(covariance)
