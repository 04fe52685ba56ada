"""Parts with their priors filled in. Every default is unchanged by the units of a predictor or an exposure."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Floats
from pmglm.design import MAIN, GroupRows, GroupTerm, Layout, Predictor
from pmglm.errors import PmglmError
from pmglm.families.base import Parameter
from pmglm.families.defaults import Default
from pmglm.links import LOG, LOGIT, POSITIVE
from pmglm.priors import LKJ, Horseshoe, Prior
from pmglm.spec.blocks import Block, Grouped, Hyper, Shrunk, Smooth
from pmglm.spec.choices import EVERY_COEFFICIENT, Choices
from pmglm.spec.records import Part
from pmglm.spec.variables import Variable, safe

WIDTH = 2.5
"""The sd of a default prior, in the parameter's units."""


def moments(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The columns' weighted means and sds. A constant column's size stands in for its sd."""
    shares = weights / weights.sum()
    means, squares = shares @ x, np.zeros(x.shape[1])
    step = 1 + 2**16 // max(x.shape[1], 1)
    for start in range(0, len(x), step):
        squares += shares[start : start + step] @ np.square(x[start : start + step] - means)
    sds = np.sqrt(squares)
    return means, np.where(sds > 1e-11 * abs(means), sds, np.where(means == 0, 1.0, abs(means)))


def typical_offset(parameter: Parameter, predictor: Predictor, weights: Floats) -> float:
    """The offset of an average row: under a log link, the log of the mean exposure."""
    if predictor.offset is None:
        return 0.0
    shares = weights / weights.sum()
    return float(special.logsumexp(predictor.offset, b=shares) if parameter.link == LOG else shares @ predictor.offset)


def constant_part(parameter: Parameter, default: Default, choices: Choices, offset: float) -> Part:
    """A parameter with no formula. `offset` is the main formula's typical one, which moves cutpoints."""
    keys = (parameter.name, "cutpoint") if parameter.cutpoint else (parameter.name,)
    given, prior = choices.find(*keys, domain=parameter.domain), default.prior
    if parameter.cutpoint:
        default = Default(default.centre + offset, default.unit)
        prior = Prior("Normal", mu=default.centre, sigma=WIDTH * default.unit)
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
    parameter: Parameter, default: Default, choices: Choices, layout: Layout, rows: Predictor, weights: Floats,
    has_cutpoints: bool,
) -> Part:  # fmt: skip
    """A parameter that follows a formula."""
    prefix, unit = parameter.prefix, default.unit
    centre = 0.0 if has_cutpoints else default.centre - typical_offset(parameter, rows, weights)
    labels = tuple(prefix + label for label in layout.labels)
    means, spreads = moments(rows.x, weights)
    priors: list[Any] = _default_priors(layout, rows.x, centre, unit, means, spreads)
    anchored = layout.intercept
    blocks: list[Block] = []
    shrunk: dict[Horseshoe, list[int]] = {}
    for term in layout.terms:
        columns = range(term.start, term.stop)
        if term.penalised:
            priors[term.start : term.stop] = [None] * len(columns)
            blocks.append(_smooth(prefix + term.name, tuple(columns), unit, choices))
            continue
        for j in columns:
            slope = j > 0 or not layout.intercept
            given = choices.find(labels[j], prefix + term.name, EVERY_COEFFICIENT, also=Horseshoe if slope else None)
            if isinstance(given, Horseshoe):
                shrunk.setdefault(given, []).append(j)
                priors[j] = None
            elif given is not None:
                priors[j], anchored = given, anchored and slope
    for number, (horseshoe, chosen) in enumerate(shrunk.items()):
        name = f"{prefix}horseshoe{number + 1 if number else ''}"
        blocks.append(_shrunk(name, horseshoe, chosen, labels, spreads, unit, float(weights.sum()), choices))
    for number, (group, group_rows) in enumerate(zip(layout.groups, rows.groups, strict=True)):
        blocks += _grouped(prefix, number, group, group_rows, weights, unit, choices)
    shown = tuple(j for term in layout.terms if not term.penalised for j in range(term.start, term.stop))
    shown_labels = tuple(labels[j] for j in shown)
    return Part(
        parameter,
        formula=MAIN if parameter.main else parameter.name,
        labels=labels,
        priors=tuple(priors),
        variable=Variable(safe(prefix + "beta"), shown_labels, safe(prefix + "coef"), shown_labels),
        shown=shown,
        default=Default(centre, unit),
        means=means,
        spreads=spreads,
        absorbs=(parameter.name, 1.0) if layout.intercept else None,
        anchored=anchored,
        blocks=tuple(blocks),
    )


def _default_priors(
    layout: Layout, x: Floats, centre: float, unit: float, means: Floats, spreads: Floats
) -> list[Prior]:
    locations, scales = np.zeros(len(means)), unit / spreads
    if layout.intercept:
        locations[0], scales[0] = centre, unit
    elif centre:
        # With no intercept, something else must carry the response's level: a factor coded in full, whose
        # coefficients are intercepts where the other columns are 0; failing that, any of the columns.
        cells = next(
            (slice(t.start, t.stop) for t in layout.terms if np.allclose(x[:, t.start : t.stop].sum(1), 1)), None
        )
        if cells is None:
            scales = math.hypot(unit, centre) / spreads
        else:
            reach = np.sum(np.delete(means / spreads, cells) ** 2)
            locations[cells], scales[cells] = centre, np.sqrt(scales[cells] ** 2 + unit**2 * reach)
    pairs = zip(locations.tolist(), (WIDTH * scales).tolist(), strict=True)
    return [Prior("Normal", mu=mu, sigma=sigma) for mu, sigma in pairs]


def _scale(label: str, default: Prior, start: float, choices: Choices) -> Hyper:
    given = choices.find(label, domain=POSITIVE)
    return Hyper(Variable.scalar(label), default if given is None else given, start)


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
    spreads = moments(rows.x, weights)[1]
    sizes = unit / len(term.effects) / spreads  # the term's sds add up to one unit, on average
    if term.effects[0] == "1":  # it is at x = 0, and the slopes fan out over any gap from the data to there
        gaps = np.maximum(0, np.maximum(rows.x.min(axis=0), -rows.x.max(axis=0)))
        sizes[0] *= math.hypot(1, *(gaps / spreads)[1:])
    everything = tuple(range(len(term.effects)))
    for effects in [everything] if term.correlated else [(k,) for k in everything]:
        names, g, width = [term.effects[k] for k in effects], term.factor, len(effects)
        hypers = [_sd(f"{prefix}sd({term.effects[k]}|{g})", float(sizes[k]), choices) for k in effects]
        lkj = (choices.find(f"{prefix}cor({g})", also=LKJ) or LKJ()) if width > 1 else None
        pairs = [(j, f"cor({names[j]},{names[i]}|{g})") for i in range(width) for j in range(i)]
        for j, label in pairs:
            shape = (lkj or LKJ()).eta + (width - 2 - j) / 2
            partial = Variable.scalar(f"{prefix}partial_{label}")
            hypers.append(Hyper(partial, Prior("Beta", alpha=shape, beta=shape), 0.5, LOGIT, reported=False))
        yield Grouped(
            tuple(hypers),
            tuple(Variable.by_level(f"{prefix}{name}|{g}", f"{g}_level", term.levels) for name in names),
            group=number,
            effects=effects,
            correlations=tuple(Variable.scalar(prefix + label) for _, label in pairs),
            lkj=lkj,
        )
