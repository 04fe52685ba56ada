"""From the user's arguments to a specification. Every refusal of a model is made here or below."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pmglm import design as designs
from pmglm.arrays import Floats
from pmglm.design import MAIN, Design, responses
from pmglm.design.partitioned.passes import is_partitioned
from pmglm.design.partitioned.whole import refusal
from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.families import explicit, registry
from pmglm.families.base import Family
from pmglm.numerics.cores import serial_blas
from pmglm.priors import Prior
from pmglm.priors.choices import Choices
from pmglm.spec.partitioned import specify_partitioned
from pmglm.spec.parts import (
    Evidence,
    around_fixed_cutpoints,
    constant_part,
    fixed_columns,
    formula_part,
    noise_of,
    plain_columns,
    typical_offset,
    with_fixed,
)
from pmglm.spec.specification import Spec
from pmglm.spec.uncertain import uncertain_predictors
from pmglm.terms.tags import joined


@serial_blas()
def specify(
    formula: str,
    data: Any,
    family: str | Family,
    link: Any = None,
    *,
    formulas: Mapping[str, str] | None = None,
    priors: Mapping[str, Any] | None = None,
    weights: str | None = None,
    precision: str | None = None,
    matrices: Mapping[str, Any] | None = None,
    latent: str = "marginal",
    missing: str = "raise",
) -> Spec:
    """The specification for `Model`'s arguments."""
    if latent not in ("marginal", "explicit"):
        raise PmglmError(f"latent must be 'marginal' or 'explicit', not {latent!r}.")
    family = registry.resolve(family, link)
    if not isinstance(formulas, Mapping | None):
        raise PmglmError("formulas= must be a dict from parameters to formulas, as in formulas={'pi': '~ x'}.")
    arguments: dict[str, Any] = {"formula": formula, "formulas": formulas, "weights": weights, "precision": precision}
    arguments |= {"matrices": matrices, "missing": missing, "absorb_intercept": _has_cutpoints(family)}
    if is_partitioned(data):
        if latent == "explicit":
            raise refusal("latent='explicit'", "Leave it out: fit.latent() gives the same posterior.")
        return specify_partitioned(data, arguments, partial(specify_design, family=family, priors=priors))
    spec = specify_design(designs.build(data=data, **arguments), family, priors)
    if latent == "explicit":
        explicit.require(spec.family, spec.latent_units)
    return spec


@serial_blas()
def specify_design(
    design: Design,
    family: Family,
    priors: Mapping[str, Any] | None = None,
    learnt: Mapping[str, Any] | None = None,
) -> Spec:
    """The specification for a design that is already built. `learnt` is a saved fit's: see `Choices.learn`."""
    rows, layouts = design.matrices, design.schema.layouts
    if design.whole and design.whole.responses:
        family = registry.unwrapped(family).informed(design.whole.responses)
    family = registry.bind(family, rows.response).following(
        [key for key in layouts if key not in design.schema.plan.uncertain]
    )
    _check_formulas(family, design.schema.formulas, list(design.schema.plan.uncertain))
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    family, data = family.fitted_to(rows.response, weights)
    sample = family.sample(data, weights)
    if not sample.weights.any():
        units = f"{responses.unit(data)}s"
        raise PmglmError(f"No row has any {units}, so there is nothing to fit to {rows.response.name!r}.")
    choices, parts = Choices(priors, learnt), []
    main, known = rows.predictors[MAIN], _known(family, design, choices, sample.weights)
    given = with_fixed(main, fixed_columns(family.parameters[0], choices, layouts[MAIN])).offset
    defaults = family.defaults(replace(sample, offset=0.0 if given is None else given, known=known))
    keys = {p: p.formula for p in family.parameters if p.formula in layouts}
    plain = {
        p.name: (rows.predictors[key].x, plain_columns(p, choices, layouts[key], rows.predictors[key]))
        for p, key in keys.items()
    }
    separated = family.separated(data, sample.weights > 0, plain)
    for parameter in family.parameters:
        name, default = parameter.name, defaults[parameter.name]
        if parameter in keys:
            key = keys[parameter]
            noise = noise_of(family, parameter, default.unit, layouts)
            evidence = Evidence(sample.weights, family.events(name, data, weights), separated.get(name, []), noise)
            arguments = (layouts[key], rows.predictors[key], evidence, _has_cutpoints(family))
            parts.append(formula_part(parameter, default, choices, *arguments))
        else:
            offset = typical_offset(family.parameters[0], main, sample.weights)
            sources = [parts[0], *(part for part in parts if part.parameter.moves == name)]
            parts.append(constant_part(parameter, default, choices, sources, offset))
    uncertain = tuple(uncertain_predictors(design, family, choices))
    tied = joined(block for part in parts for block in part.blocks)
    parts = [replace(part, blocks=tuple(tied.get(block, block) for block in part.blocks)) for part in parts]
    choices.refuse_unknown()
    spec = Spec(design, family, tuple(around_fixed_cutpoints(parts)), data, weights, choices.chosen, choices.learnt)
    spec = replace(spec, uncertain=uncertain)
    _check_labels(spec)
    _check_proper(spec)
    return spec


def _known(family: Family, design: Design, choices: Choices, weights: Floats) -> dict[str, float]:
    """The typical value of each further parameter whose level is fixed, or is an offset's: `~ 0 + offset(log(s))`.

    And the mean of each of the response's columns that sets its noise, as a precision does.
    """
    columns = design.matrices.response.columns
    noise = columns.keys() - responses.recorded(columns).keys()
    found = {name: float(np.average(columns[name], weights=weights)) for name in noise}
    for parameter in (parameter for parameter in family.parameters if not parameter.main):
        layout = design.schema.layouts.get(parameter.name)
        if layout:
            fixed = fixed_columns(parameter, choices, layout)
            rows = with_fixed(design.matrices.predictors[parameter.name], fixed)
            if 0 in fixed if layout.intercept else rows.offset is not None:
                found[parameter.name] = float(parameter.link.inverse(typical_offset(parameter, rows, weights)))
        elif (value := choices.fixed(parameter.name, domain=parameter.domain)) is not None:
            found[parameter.name] = value
    return found


def _has_cutpoints(family: Family) -> bool:
    return any(parameter.cutpoint for parameter in family.parameters)


def _check_formulas(family: Family, formulas: Mapping[str, str] | None, uncertain: list[str]) -> None:
    valid = [parameter.name for parameter in family.parameters if not (parameter.main or parameter.cutpoint)]
    valid = list(dict.fromkeys([*valid, *family.optional, *uncertain]))
    for key in formulas or {}:
        if key not in valid:
            takes = f"It takes one for {listing(valid)}." if valid else "It takes none: pass formulas=None."
            takes = family.advice.get(f"no {key}", takes)
            raise PmglmError(
                f"The {family.name} family takes no formula for {key!r}. {takes}{did_you_mean(str(key), valid)}"
            )


def _check_labels(spec: Spec) -> None:
    if not spec.variables:
        raise PmglmError("The model has nothing to estimate. Give the formula an intercept or a predictor.")
    for names in (spec.summary_labels, [variable.name for variable in spec.variables]):
        if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
            raise PmglmError(f"Two parameters would both be called {listing(repeated)}. Rename that column.")


def _check_proper(spec: Spec) -> None:
    """Refuse flat priors where the likelihood is known not to fall away, so that there is no posterior."""
    flat = [
        (part, label)
        for part in spec.parts
        for label, prior in zip(part.labels, part.priors, strict=True)
        if isinstance(prior, Prior) and not prior.proper
    ]
    if not flat:
        return
    unbounded = [label for _, label in flat if label in spec.separated]
    for part, label in flat:
        ends = part.constant and (math.isfinite(part.parameter.domain[1]) or part.name in spec.family.lower_limits)
        if part.name in spec.family.limits and not ends:
            unbounded.append(label)
    if len(flat) > np.count_nonzero(spec.weights) * len(spec.parts):
        unbounded = [label for _, label in flat]
    if unbounded:
        raise PmglmError(
            f"The data do not bound {listing(dict.fromkeys(unbounded))}, so under a flat prior there is no "
            "posterior. Use the default prior or another proper one."
        )
