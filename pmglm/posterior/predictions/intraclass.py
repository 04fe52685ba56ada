"""The intraclass correlation: the share of an observation's variance that its group explains.

For a grouping factor with effects b, and with all other effects integrated over their populations,

    ICC = mean over rows of Var_b(E[y | b, x]) / mean over rows of Var(y | x),

which for one row is the correlation of two observations that share x and that factor's level alone. The variance that
the predictors x explain is in neither part. On the latent scale the continuous u behind y takes its place.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.families.latents import Threshold
from pmglm.posterior.draws import Posterior
from pmglm.posterior.estimates import Estimates, grouping_factors, named
from pmglm.posterior.population import Loadings, among_groups, factorised, integrate
from pmglm.posterior.predictions.averages import Cohort, stratified
from pmglm.posterior.scenario import Scenario, Slab, expected, require_choice


@dataclass(frozen=True)
class _Response:
    """The moments of y given every effect. Categories have an indicator each, and their variances are summed."""

    family: Family

    def means(self, at: At) -> list[Floats]:
        return expected(self.family, at)

    def variance(self, at: At) -> Floats:
        if self.family.categories:
            return 1 - np.square(self.means(at)).sum(axis=0)
        return np.broadcast_to(self.family.variance(at), at.shape)

    @property
    def polynomial(self) -> list[str]:
        """The parameters in whose etas the moments are polynomials."""
        parameters = () if self.family.categories else self.family.parameters
        return [parameter.name for parameter in parameters if parameter.link.name in ("identity", "sqrt")]


@dataclass(frozen=True)
class _Propensity:
    """The same of the latent u, which is eta plus the link's noise."""

    latent: Threshold

    def means(self, at: At) -> list[Floats]:
        return [self.latent.mean(at)]

    def variance(self, at: At) -> Floats:
        return self.latent.variance(at)

    @property
    def polynomial(self) -> list[str]:
        return ["mu"]


type _Scale = _Response | _Propensity


def _between(scale: _Scale, slab: Slab, shared: Loadings, rest: Loadings) -> Floats:
    """Var_b(E[y | b]), where b adds the `shared` normals to the etas, and other groups add the `rest`."""
    columns, polynomial = tuple(slab.at.data), scale.polynomial

    def given_b(at: At) -> list[Floats]:
        own = At(at.parameters, {name: at.data[name] for name in columns})
        others = {first: {name: at.data[f"rest {first} {name}"] for name in column} for first, column in rest.items()}
        return integrate(scale.means, own, others, polynomial)

    def squares(at: At) -> list[Floats]:
        return [np.sum([(mean - at.data[f"centre {k}"]) ** 2 for k, mean in enumerate(given_b(at))], axis=0)]

    # What varies by element goes in as data, so that it follows the elements that a rule is applied to.
    centres = integrate(scale.means, slab.at, slab.spreads, polynomial)
    data = {f"rest {first} {name}": x for first, column in rest.items() for name, x in column.items()}
    data |= {f"centre {k}": centre for k, centre in enumerate(centres)}
    return integrate(squares, slab.at.given(**data), shared, polynomial, power=2)[0]


def _spreads(scenario: Scenario, slab: Slab, factors: Sequence[str]) -> Loadings:
    """What these factors' effects add to the etas."""
    spec, predictors = scenario.posterior.spec, {}
    for part in (part for part in spec.parts if (part.name, part.name) in slab.covariance):
        rows = part.predictor(scenario.rows).take(slab.positions)
        pairs = zip(spec.layout(part).lookups, rows.lookups, strict=True)
        rows = replace(rows, lookups=tuple(replace(own, x=own.x * (levels.factor in factors)) for levels, own in pairs))
        predictors[part.name] = part, rows
    return factorised(among_groups(scenario.posterior, predictors))


def _variances(scale: _Scale, scenario: Scenario, factors: Sequence[str]) -> Callable[[Slab], list[Floats]]:
    """The variance within groups, that between all of them and, if there are several, each factor's."""

    def compute(slab: Slab) -> list[Floats]:
        within = integrate(lambda at: [scale.variance(at)], slab.at, slab.spreads, scale.polynomial, power=2)[0]
        found = [within, _between(scale, slab, slab.spreads, {})]
        for factor in factors if len(factors) > 1 else ():
            shared, rest = (_spreads(scenario, slab, some) for some in ([factor], [f for f in factors if f != factor]))
            found.append(_between(scale, slab, shared, rest))
        return [np.broadcast_to(variance, slab.at.shape) for variance in found]

    return compute


def _scale(family: Family, name: str | None) -> _Scale:
    latent = next((each for each in family.latents if isinstance(each, Threshold) and each.has_mean), None)
    if name is not None:
        require_choice("scale", name, ("latent", "response"))
    if latent is not None and name != "response":
        return _Propensity(latent)
    if name == "latent":
        raise PmglmError(
            f"The {family.name} family with the {family.link} link has no latent propensity with a variance. "
            "Use scale='response'."
        )
    if family.link == "inverse":
        raise PmglmError(
            "Under the inverse link E[y] has no variance among normal groups, so there is no intraclass "
            "correlation. Use the log link."
        )
    return _Response(family)


def intraclass(posterior: Posterior, scale_name: str | None, at: Mapping[str, object]) -> Estimates:
    """What `Fit.icc` reports, with the columns of `at` held at these values."""
    spec = posterior.spec
    if not (factors := list(grouping_factors(spec))):
        raise PmglmError("The model has no group terms, so it has no intraclass correlation. Write one as in (1 | g).")
    scale = _scale(spec.family, scale_name)
    cohort = stratified(Cohort.of(posterior, None, [], "average", at).setting(at))
    scenario = cohort.scenario()
    ((within, together, *apart),), _ = cohort.average(_variances(scale, scenario, factors), scenario)
    values = np.array([*apart, together]) / (within + together)
    if np.isnan(values).any() or (within < 0).any():
        raise PmglmError(
            "Under some draws the response has no variance among the population of groups, as when a link lets a "
            f"mean leave its range. Use the {spec.family.links[0]} link, or narrower priors on the groups' sds."
        )
    note = f"This is for the population of {named(spec)}, given the predictors, on the scale of " + (
        "the latent u." if isinstance(scale, _Propensity) else "the response."
    )
    if (endless := np.isinf(within).mean()) > 0:
        note += f" It is 0 under the {100 * endless:.2g}% of draws for which the response's variance is infinite."
    names = [*factors, " + ".join(factors)] if apart else factors
    return Estimates(posterior, "icc", values, pd.Index(names, name="group"), note)
