"""What a meta-analysis reports: each study's true effect, the pooled effect, and the effect in a new study."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pmglm.arrays import Floats
from pmglm.families.at import At
from pmglm.posterior.draws import Posterior
from pmglm.posterior.latents.recovery import Recovered
from pmglm.posterior.population import shifted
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
    new = shifted(typical, {name: sd * rng.standard_normal(posterior.size) for name, sd in spreads.items()})
    draws = np.vstack([typical["mu"].value, recovered.latent.draw(new, rng)])
    return Studies(
        estimates[used],
        recovered.table(prob).set_axis(index)[used],
        summarise(draws, ["Pooled", "New study"], prob),
        any(len(part.labels) > 1 or part.slopes for part in spec.parts),
    )


def _own_names(spec: Spec) -> pd.Index:
    """The levels of a grouping factor that has one for each row, or else the rows' labels."""
    for _, _, levels, rows in spec.looked_up():
        if len(levels.levels) == len(rows.codes):
            return pd.Index(levels.levels, name=levels.factor)[rows.codes]
    return spec.rows.index.to_flat_index()


def _average_study(posterior: Posterior) -> tuple[At, dict[str, Floats]]:
    """The parameters at the rows' mean predictors in a typical group, and the sds that new groups add to them."""
    spec = posterior.spec
    scenario, shares = Scenario.of(posterior, None, "average"), spec.weights / spec.weights.sum()
    etas, variances = ({part.name: np.zeros((1, posterior.size)) for part in spec.parts} for _ in range(2))
    for positions in scenario.slices():
        slab = scenario.slab(positions)
        for name, parameter in slab.at.parameters.items():
            etas[name] += shares[positions] @ np.broadcast_to(parameter.eta, slab.at.shape)
            variances[name] += shares[positions] @ np.broadcast_to(slab.spreads.get(name, 0.0) ** 2, slab.at.shape)
    return spec.at(etas, {}), {name: np.sqrt(variance) for name, variance in variances.items()}
