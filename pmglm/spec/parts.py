"""Parts with their priors filled in. Every default is unchanged by the units of a predictor or an exposure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Floats
from pmglm.design import MAIN, GroupRows, GroupTerm, Layout, Predictor, separated_columns
from pmglm.errors import PmglmError
from pmglm.families.base import Parameter
from pmglm.families.defaults import Default
from pmglm.links import LOG, LOGIT, POSITIVE
from pmglm.numerics.moments import covariance_root, moments
from pmglm.priors import LKJ, Horseshoe, Prior
from pmglm.spec.anchoring import anchoring
from pmglm.spec.blocks import Anchored, Block, Grouped, Hyper, Shrunk, Smooth
from pmglm.spec.choices import EVERY_COEFFICIENT, Choices
from pmglm.spec.default_normal import WIDTH, Normal, second_width, slopes, variables_by_column, without_intercept
from pmglm.spec.records import Part
from pmglm.spec.variables import Variable, safe


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the fitted rows hold for one parameter."""

    weights: Floats  # frequency weights times trials, so that grouped and ungrouped rows get the same priors
    events: float  # see `Family.events`
    escapes: Floats | None  # see `Family.escapes`

    def separated(self, x: Floats, columns: list[int]) -> list[int]:
        """Those of the columns along which the likelihood rises for ever, so that only priors bound them."""
        if self.escapes is None or not columns:
            return []
        x, used = x if len(columns) == x.shape[1] else x[:, columns], ~np.isnan(self.escapes) & (self.weights > 0)
        x, sign = (x, self.escapes) if used.all() else (x[used], self.escapes[used])
        return [columns[j] for j in separated_columns(x, sign.astype(int))]


def typical_offset(parameter: Parameter, predictor: Predictor, weights: Floats) -> float:
    """The offset of an average row: under a log link, the log of the mean exposure."""
    if predictor.offset is None:
        return 0.0
    shares = weights / weights.sum()
    return float(special.logsumexp(predictor.offset, b=shares) if parameter.link == LOG else shares @ predictor.offset)


def constant_part(parameter: Parameter, default: Default, choices: Choices, offset: float, width: float) -> Part:
    """A parameter with no formula. A cutpoint is moved by the main formula's typical `offset`, and has its `width`."""
    keys = (parameter.name, "cutpoint") if parameter.cutpoint else (parameter.name,)
    given, prior = choices.find(*keys, domain=parameter.domain), default.prior
    if parameter.cutpoint:
        default = Default(default.centre + offset, default.unit)
        prior = Prior("Normal", mu=default.centre, sigma=width * default.unit)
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
        absorbs=(MAIN, -1.0) if parameter.cutpoint else None,
        anchored=parameter.cutpoint and given is None,
    )


def formula_part(
    parameter: Parameter, default: Default, choices: Choices, layout: Layout, rows: Predictor, evidence: Evidence,
    has_cutpoints: bool,
) -> Part:  # fmt: skip
    """A parameter that follows a formula."""
    prefix, unit, weights = parameter.prefix, default.unit, evidence.weights
    centre = 0.0 if has_cutpoints else default.centre - typical_offset(parameter, rows, weights)
    labels = tuple(prefix + label for label in layout.labels)
    means, spreads = moments(rows.x, weights)
    given: dict[int, Any] = {}  # the columns with priors of their own: the user's, or else None
    blocks: list[Block] = []
    shrunk: dict[Horseshoe, list[int]] = {}
    for term in layout.terms:
        if term.penalised:
            blocks.append(_smooth(prefix + term.name, tuple(range(term.start, term.stop)), unit, choices))
            continue
        for j in range(term.start, term.stop):
            slope = j > 0 or not layout.intercept
            prior = choices.find(labels[j], prefix + term.name, EVERY_COEFFICIENT, also=Horseshoe if slope else None)
            if isinstance(prior, Horseshoe):
                shrunk.setdefault(prior, []).append(j)
            else:
                given[j] = prior
    for number, (horseshoe, chosen) in enumerate(shrunk.items()):
        name = f"{prefix}horseshoe{number + 1 if number else ''}"
        blocks.append(_shrunk(name, horseshoe, chosen, labels, spreads, unit, float(weights.sum()), choices))
    for number, (group, group_rows) in enumerate(zip(layout.groups, rows.groups, strict=True)):
        blocks += _grouped(prefix, number, group, group_rows, weights, unit, choices)
    separated = evidence.separated(rows.x, list(given))
    second = second_width(evidence.events / max(len(given), 1), WIDTH if separated else default.reach)
    priors, joint = dict(given), None
    if anchored := layout.intercept and given[0] is None:
        priors[0] = Prior("Normal", mu=centre, sigma=math.hypot(WIDTH, second) * unit)
    columns = [j for j in given if j or not layout.intercept]
    if left := [k for k, j in enumerate(columns) if given[j] is None]:
        image, variables = covariance_root(rows.x, columns, means, weights), variables_by_column(layout.terms)
        terms = [variables[j] for j in columns]
        if layout.intercept or has_cutpoints:
            normal = Normal(np.zeros(len(columns)), slopes(image, terms, WIDTH * unit, second * unit))
        else:
            normal = without_intercept(image, means[columns], terms, centre, unit, second)
        marginals, joint = normal.marginals(left, [columns[k] for k in left])
        priors |= zip([columns[k] for k in left], marginals, strict=True)
    shown = tuple(j for term in layout.terms if not term.penalised for j in range(term.start, term.stop))
    shown_labels = tuple(labels[j] for j in shown)
    return Part(
        parameter,
        formula=MAIN if parameter.main else parameter.name,
        labels=labels,
        priors=tuple(priors.get(j) for j in range(len(labels))),
        variable=Variable(safe(prefix + "beta"), shown_labels, safe(prefix + "coef"), shown_labels),
        shown=shown,
        default=Default(centre, unit),
        means=means,
        spreads=spreads,
        absorbs=(parameter.name, 1.0) if layout.intercept else None,
        anchored=anchored,
        joint=joint,
        blocks=tuple(blocks),
        separated=tuple(labels[j] for j in separated),
        width=math.hypot(WIDTH, second),
    )


def _scale(label: str, default: Prior, start: float, choices: Choices) -> Hyper:
    given = choices.find(label, domain=POSITIVE)
    return Hyper(Variable.scalar(label), default if given is None else given, start, key=label)


def _sd(label: str, size: float, choices: Choices) -> Hyper:
    return _scale(label, Prior("Exponential", lam=1 / size), size / 2, choices)


def _smooth(name: str, columns: tuple[int, ...], unit: float, choices: Choices) -> Smooth:
    basis = Variable.by_level(name, f"{name}_basis", tuple(str(k) for k in range(len(columns))))
    return Smooth((_sd(f"sd({name})", WIDTH * unit, choices),), (basis,), columns)


def _shrunk(
    name: str,
    horseshoe: Horseshoe,
    columns: list[int],
    labels: tuple[str, ...],
    spreads: Floats,
    unit: float,
    size: float,
    choices: Choices,
) -> Shrunk:
    count = len(columns)
    expected = horseshoe.expected or min(max(count / 10, 1), count / 2)
    if expected >= count:
        raise PmglmError(f"The horseshoe covers {count} coefficients, so expected={expected:g} must be fewer.")
    tau, slab = expected / (count - expected) * unit / math.sqrt(size), (horseshoe.slab_scale * unit) ** 2
    half = horseshoe.slab_df / 2
    local = Variable.by_level(f"{name}_lambda", f"{name}_coef", tuple(labels[j] for j in columns))
    hypers = (
        _scale(f"{name}_tau", Prior("HalfCauchy", beta=tau), tau, choices),
        _scale(f"{name}_c2", Prior("InverseGamma", alpha=half, beta=half * slab), slab, choices),
        Hyper(local, Prior("HalfCauchy", beta=1), 1.0, reported=False),
    )
    return Shrunk(hypers, (), tuple(columns), horseshoe, spreads[columns])


def _grouped(
    prefix: str, number: int, term: GroupTerm, rows: GroupRows, weights: Floats, unit: float, choices: Choices
) -> Iterator[Grouped]:
    g, everything = term.factor, tuple(range(len(term.effects)))
    keys = [f"{prefix}sd({effect}|{g})" for effect in term.effects]
    lkj_key = f"{prefix}cor({g})"
    place = None
    if term.correlated and len(keys) > 1:
        place = choices.places.get(keys[0]) or anchoring(term, rows, weights)
    if place and keys[0] not in choices.places:  # the user's priors are on the effects as they are reported
        moved = [key for key, row in zip(keys, place.basis, strict=True) if np.count_nonzero(row) > 1]
        place = None if any(key in choices for key in (*moved, lkj_key)) else place
    x = rows.x @ place.basis if place else rows.x
    spreads = moments(x, weights)[1]
    sizes = unit / len(term.effects) / spreads  # the term's sds add up to one unit, on average
    if term.effects[0] == "1":  # it is at x = 0, and the slopes fan out over any gap from the data to there
        gaps = np.maximum(0, np.maximum(x.min(axis=0), -x.max(axis=0)))
        sizes[0] *= math.hypot(1, *(gaps / spreads)[1:])
    for effects in [everything] if term.correlated else [(k,) for k in everything]:
        names, width = [term.effects[k] for k in effects], len(effects)
        hypers = [_sd(keys[k], float(sizes[k]), choices) for k in effects]
        lkj = (choices.find(lkj_key, also=LKJ) or LKJ()) if width > 1 else None
        pairs = [(j, f"cor({names[j]},{names[i]}|{g})") for i in range(width) for j in range(i)]
        for j, label in pairs:
            shape = (lkj or LKJ()).eta + (width - 2 - j) / 2
            partial = Variable.scalar(f"{prefix}partial_{label}")
            hypers.append(Hyper(partial, Prior("Beta", alpha=shape, beta=shape), 0.5, LOGIT, reported=False))
        variables = tuple(Variable.by_level(f"{prefix}{name}|{g}", f"{g}_level", term.levels) for name in names)
        sds = tuple(hyper.variable for hyper in hypers[:width])
        correlations = tuple(Variable.scalar(prefix + label) for _, label in pairs)
        if place is None:
            yield Grouped(tuple(hypers), variables, number, effects, sds, correlations, lkj)
            continue
        hypers[:width] = [replace(hyper, variable=_anchored(hyper.variable)) for hyper in hypers[:width]]
        others = tuple(map(_anchored, correlations))
        yield Anchored(tuple(hypers), variables, number, effects, sds, correlations, lkj, place, others)


def _anchored(variable: Variable) -> Variable:
    return replace(Variable.scalar(f"anchored_{variable.labels[0]}"), summarised=False)
