"""The model of each uncertain predictor: its true value is normal, about a linear predictor of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import Design, Predictor
from pmglm.errors import PmglmError
from pmglm.families.base import Family, Parameter
from pmglm.families.defaults import Default, Sample, scale
from pmglm.links import IDENTITY, POSITIVE, REAL
from pmglm.priors import Prior
from pmglm.priors.choices import Choices
from pmglm.spec.parts import Evidence, constant_part, formula_part
from pmglm.spec.specification import Uncertain
from pmglm.terms import Variable
from pmglm.terms.tags import Tagged

_REPEATED = 1.2  # measured rows for each group. With fewer, equal values may be chance ties


def uncertain_predictors(design: Design, family: Family, choices: Choices) -> Iterator[Uncertain]:
    """With default priors in each one's own units. The user's prior for all "coefficients" is not in those."""
    if (readings := design.matrices.readings) is None:
        return
    if design.schema.weights is not None:
        raise PmglmError(
            f"Each observation has its own true {readings.names[0]}, so a model with mi() or me() takes no frequency "
            f"weights. Repeat the rows, as in data.loc[data.index.repeat(data[{design.schema.weights!r}])]."
        )
    choices = choices.by_name_only()
    for name, values, errors in zip(readings.names, readings.values.T, readings.errors.T, strict=True):
        _check(name, values, errors, design, family)
        sample = Sample(values, 1.0 * np.isfinite(errors))
        spread, rows = sample.sd(values), design.matrices.predictors[name]
        mean = formula_part(
            Parameter(name, REAL, IDENTITY, prefix=f"{name}_"),
            Default(sample.mean(values), spread),
            choices,
            design.schema.layouts[name],
            rows,
            Evidence(np.ones(len(values)), sample.size, [], noise=None),
            has_cutpoints=False,
        )
        for tagged in (block for block in mean.blocks if isinstance(block, Tagged)):
            raise PmglmError(
                f"The group effects of the uncertain predictor {name!r} cannot be correlated with those of another "
                f"formula. Leave the tag out of {tagged.term.text}."
            )
        # At an sd of 0 the true value would be a copy of other columns, and the data would not bound its slope.
        default = replace(scale(spread), prior=Prior("Gamma", alpha=2, beta=2 / spread))
        sd = constant_part(Parameter.other(f"{name}_sigma", POSITIVE), default, choices, [mean], 0.0)
        unknown = np.flatnonzero(errors > 0)
        yield Uncertain(mean, sd, Variable.by_level(f"{name}_true", f"{name}_row", tuple(map(str, unknown))), unknown)


def _check(name: str, values: Floats, errors: Floats, design: Design, family: Family) -> None:
    taken = [parameter.name for parameter in family.parameters] + [latent.name for latent in family.latents]
    if name in (*taken, *family.optional, "eta", "mean", "response", "log_likelihood"):
        raise PmglmError(f"The uncertain predictor {name!r} has the name of another quantity of the model. Rename it.")
    seen = np.isfinite(errors)
    for key, layout in design.schema.layouts.items():
        for levels, lookup in zip(layout.lookups, design.matrices.predictors[key].lookups, strict=True):
            codes, of_level = lookup.codes[seen], np.zeros(len(levels.levels))
            of_level[codes] = values[seen]
            repeated = len(codes) >= _REPEATED * len(np.unique(codes))
            if levels.population and repeated and np.array_equal(of_level[codes], values[seen]):
                raise PmglmError(
                    f"{name!r} never varies within a level of {levels.factor}, but mi() and me() give each row a true "
                    "value of its own. Fill it in from the level's other rows, or keep one row of each level."
                )
    if not errors[seen].any() and _explained(values[seen], design.matrices.predictors[name].take(np.flatnonzero(seen))):
        raise PmglmError(
            f"Wherever {name!r} is given, it follows exactly from {design.schema.layouts[name].formula}. Compute its "
            f"missing values, or give it another formula, as in formulas={{{name!r}: '~ 1'}}."
        )


def _explained(values: Floats, rows: Predictor) -> bool:
    """Whether the columns fit the values exactly, with rows to spare."""
    x, y = (
        rows.x / np.maximum(np.linalg.norm(rows.x, axis=0), 1e-300),
        values - (0 if rows.offset is None else rows.offset),
    )
    return len(y) > x.shape[1] + 1 and bool(np.std(y - x @ np.linalg.lstsq(x, y)[0]) < 1e-9 * np.std(values))
