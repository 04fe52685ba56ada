"""Parts with their priors filled in. Every default is unchanged by the units of a predictor or an exposure."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Floats
from pmglm.design import Layout, Predictor
from pmglm.errors import PmglmError, listing
from pmglm.families.base import Family, Parameter
from pmglm.families.defaults import Default
from pmglm.families.latents import Threshold
from pmglm.links import IDENTITY, LOG
from pmglm.numerics.moments import covariance_root, moments
from pmglm.priors import Fixed, Prior
from pmglm.priors.choices import EVERY_COEFFICIENT, Choices
from pmglm.spec.default_normal import WIDTH, JointNormal, second_width, slopes, variables_by_column, without_intercept
from pmglm.spec.intercepts import Intercept
from pmglm.spec.specification import Part
from pmglm.terms import Block, Site, Variable, safe
from pmglm.terms.base import Shrinkage


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the fitted rows hold for one parameter."""

    weights: Floats  # frequency weights times trials, so that grouped and ungrouped rows get the same priors
    events: float  # see `Family.events`
    separated: list[int]  # see `Family.separated`
    noise: str | float | None  # see `noise_of`


def noise_of(family: Family, parameter: Parameter, unit: float, with_formulas: Collection[str]) -> str | float | None:
    """The sd of the noise on the scale of a predictor, against which an R-squared is measured.

    It is the name of the constant parameter that is that sd, or else the sd of a latent threshold's noise, or else a
    unit. It is None for any other predictor on the response's own scale, where a unit is the whole response's sd.
    """
    if not parameter.main:
        return unit
    if parameter.link == IDENTITY:
        scale = family.dispersion.parameter if family.dispersion and family.dispersion.power == -2 else None
        by_row = scale in with_formulas or any(kind.sets_noise for kind in family.takes)
        return None if by_row else scale
    variances = (latent.noise.variance for latent in family.latents if isinstance(latent, Threshold))
    return next((math.sqrt(variance) for variance in variances if math.isfinite(variance)), unit)


def typical_offset(parameter: Parameter, predictor: Predictor, weights: Floats) -> float:
    """The offset of an average row: under a log link, the log of the mean exposure."""
    if predictor.offset is None:
        return 0.0
    shares = weights / weights.sum()
    return float(special.logsumexp(predictor.offset, b=shares) if parameter.link == LOG else shares @ predictor.offset)


def _chosen(parameter: Parameter, choices: Choices, layout: Layout) -> dict[int, Any]:
    """By ordinary column, the user's prior, or else None."""
    found, prefix = {}, parameter.prefix
    for term, j in ((span.name, j) for span in layout.spans if not span.penalised for j in span.columns):
        also = Shrinkage if j > 0 or not layout.intercept else None
        at_every_cutpoint = [f"cs({term})"] if parameter.moves else []
        found[j] = choices.find(
            prefix + layout.labels[j], prefix + term, *at_every_cutpoint, EVERY_COEFFICIENT, also=also
        )
    return found


def fixed_columns(parameter: Parameter, choices: Choices, layout: Layout) -> dict[int, float]:
    """The coefficients that the user has fixed."""
    return {j: p.value for j, p in _chosen(parameter, choices, layout).items() if isinstance(p, Fixed)}


def plain_columns(parameter: Parameter, choices: Choices, layout: Layout, rows: Predictor) -> list[int]:
    """The columns that read no tensor, and whose coefficients are neither fixed nor a block's."""
    chosen, varying = _chosen(parameter, choices, layout), rows.varying.columns if rows.varying else []
    return [j for j, prior in chosen.items() if not isinstance(prior, Fixed | Shrinkage) and j not in varying]


def with_fixed(rows: Predictor, fixed: dict[int, float]) -> Predictor:
    """The rows as the default priors see them, with what the fixed coefficients add as part of the offset."""
    if not fixed:
        return rows
    added = rows.x[:, list(fixed)] @ list(fixed.values())
    return replace(rows, offset=added if rows.offset is None else rows.offset + added)


def constant_part(parameter: Parameter, default: Default, choices: Choices, sources: list[Part], offset: float) -> Part:
    """A parameter with no formula. A cutpoint follows its `sources`: the main part, whose typical offset this is,
    and any part that moves that cutpoint alone."""
    main, *others = sources
    also = {part.name: part.means for part in others}
    keys = (parameter.name, "cutpoint") if parameter.cutpoint else (parameter.name,)
    given, prior = choices.find(*keys, domain=parameter.domain), default.prior
    if parameter.cutpoint:
        default = Default(default.centre + offset, default.unit)
        prior = Prior("Normal", mu=default.centre, sigma=main.width * default.unit)
    return Part(
        parameter,
        formula=None,
        labels=(parameter.name,),
        priors=(prior if given is None else given,),
        variable=Variable.scalar(parameter.name),
        shown=(0,),
        default=default,
        means=np.ones(1),
        spreads=np.ones(1),
        intercept=Intercept(main.name, -1.0, main.means, given is None, also) if parameter.cutpoint else None,
    )


def around_fixed_cutpoints(parts: list[Part]) -> list[Part]:
    """The parts, with the typical values of the cutpoints moved so that they are in order with any that are fixed."""
    fixed = [part for part in parts if part.parameter.cutpoint and part.fixed]
    for lower, upper in pairwise(fixed):
        if lower.fixed[0] >= upper.fixed[0]:
            raise PmglmError(
                f"Cutpoints must rise, but {lower.name!r} is fixed at {lower.fixed[0]:g} and {upper.name!r} at "
                f"{upper.fixed[0]:g}. Give each its own value, lowest first."
            )
    typical, moves = [p.default.centre for p in fixed], [p.fixed[0] - p.default.centre for p in fixed]

    def moved(default: Default) -> Default:
        return replace(default, centre=default.centre + float(np.interp(default.centre, typical, moves)))

    return [replace(p, default=moved(p.default)) if fixed and p.parameter.cutpoint else p for p in parts]


def formula_part(
    parameter: Parameter, default: Default, choices: Choices, layout: Layout, rows: Predictor, evidence: Evidence,
    has_cutpoints: bool,
) -> Part:  # fmt: skip
    """A parameter that follows a formula."""
    prefix, unit, weights = parameter.prefix, default.unit, evidence.weights
    fixed = fixed_columns(parameter, choices, layout)
    level = 0.0 if has_cutpoints else default.centre - typical_offset(parameter, with_fixed(rows, fixed), weights)
    labels = tuple(prefix + label for label in layout.labels)
    means, spreads = moments(rows.x, weights)
    centre = level + (0.0 if has_cutpoints else float(means[list(fixed)] @ list(fixed.values())))
    lookups = tuple(zip(layout.lookups, rows.lookups, strict=True))
    site = Site(prefix, unit, weights, choices, labels, spreads, lookups=lookups, noise=evidence.noise)
    given, shrunk = _given(parameter, layout, site)
    blocks = sorted([*_blocks_of_terms(layout, site), *shrunk], key=lambda block: block.lookup is not None)
    varying = rows.varying.columns if rows.varying else []
    if unset := [labels[j] for j in varying if given.get(j) is None]:
        raise PmglmError(
            f"A tensor has no mean or sd by which to scale a default prior or a horseshoe, so {listing(unset)} needs "
            f"a prior of yours, as in priors={{{unset[0]!r}: pmglm.Prior('Normal', mu=0, sigma=1)}}."
        )
    free, separated = plain_columns(parameter, choices, layout, rows), evidence.separated
    second = second_width(evidence.events / max(len(free), 1), WIDTH if separated else default.reach)
    priors, joint = dict(given), None
    if layout.intercept and given[0] is None:
        priors[0] = Prior("Normal", mu=centre, sigma=math.hypot(WIDTH, second, default.doubt / unit) * unit)
    columns = [j for j in free if j or not layout.intercept]
    if left := [k for k, j in enumerate(columns) if given[j] is None]:
        image, variables = covariance_root(rows.x, columns, means, weights), variables_by_column(layout.spans)
        terms = [variables[j] for j in columns]
        if (layout.intercept and 0 not in fixed) or has_cutpoints:
            normal = JointNormal(np.zeros(len(columns)), slopes(image, terms, WIDTH * unit, second * unit))
        else:
            normal = without_intercept(image, means[columns], terms, level, unit, second)
        marginals, joint = normal.marginals(left, [columns[k] for k in left])
        priors |= zip([columns[k] for k in left], marginals, strict=True)
    shown = tuple(j for span in layout.spans if not span.penalised for j in span.columns)
    shown_labels = tuple(labels[j] for j in shown)
    return Part(
        parameter,
        formula=parameter.formula,
        labels=labels,
        priors=tuple(priors.get(j) for j in range(len(labels))),
        variable=Variable(prefix + "beta", shown_labels, safe(prefix + "coef"), shown_labels),
        shown=shown,
        default=Default(centre, unit),
        means=means,
        spreads=spreads,
        intercept=Intercept(parameter.name, 1.0, np.append(0.0, means[1:]), given[0] is None)
        if layout.intercept
        else None,
        joint=joint,
        blocks=tuple(blocks),
        separated=tuple(labels[j] for j in separated),
        width=math.hypot(WIDTH, second),
    )


def _given(parameter: Parameter, layout: Layout, site: Site) -> tuple[dict[int, Any], list[Block]]:
    """The ordinary columns that have priors of their own, with the user's or else None; and blocks of the others."""
    given: dict[int, Any] = {}
    shrunk: dict[Shrinkage, list[int]] = {}
    for j, prior in _chosen(parameter, site.choices, layout).items():
        if isinstance(prior, Shrinkage):
            shrunk.setdefault(prior, []).append(j)
        else:
            given[j] = prior
    numbered = enumerate(shrunk.items(), 1)
    return given, [prior.block(site, tuple(columns), str(k) * (k > 1)) for k, (prior, columns) in numbered]


def _blocks_of_terms(layout: Layout, site: Site) -> Iterator[Block]:
    lookups, penalised = {owner: k for k, owner in enumerate(layout.owners)}, {span.owner for span in layout.spans}
    for owner, term in enumerate(layout.terms):
        if owner in penalised or owner in lookups:
            yield from term.blocks(replace(site, spans=layout.penalised_by(owner), lookup=lookups.get(owner)))
