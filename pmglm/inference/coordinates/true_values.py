"""The true values of uncertain predictors, as a stage of the program. `geometry/deviations.py` has the mathematics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.geometry.deviations import Factor, change, free_and_precisions, given_response
from pmglm.geometry.row_shapes import Shape, shape_of
from pmglm.inference.coordinates.centring import Approximation
from pmglm.inference.density.likelihood import Likelihood
from pmglm.inference.density.uncertain import UncertainLikelihood
from pmglm.terms import LevelBlock

type Reads = tuple[tuple[int, ...], ...]
"""The uncertain predictors that each part reads: first the family's parts, and then each predictor's own mean."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TrueValues(LevelBlock):
    """They are centred as a block is, after all others. Its approximation's `information` holds each part's `Shape`."""

    likelihood: UncertainLikelihood
    power: float  # of the dispersion, in the main predictor's information

    @classmethod
    def of(cls, likelihood: Likelihood, power: float) -> "TrueValues | None":
        if not isinstance(likelihood, UncertainLikelihood):
            return None
        return cls(hypers=(), likelihood=likelihood, power=power)

    @property
    def levels(self) -> int:
        return sum(len(each.rows) for each in self.likelihood.spec.uncertain)

    def approximation(self, coefficients: Floats | None = None, reference: float = 0.0) -> Approximation:
        """At this vector, and this value of the dispersion. Without one the response has no say."""
        likelihood, nothing = self.likelihood, sparse.csr_array((0, 0))
        if coefficients is None or not self.levels:
            blank = np.zeros((len(likelihood.readers), len(Shape._fields), len(likelihood.uncertain)))
            return Approximation(blank, np.zeros(0), nothing)
        etas = likelihood.every_eta(coefficients)
        shapes = [shape_of(likelihood.spec, part, etas, likelihood.uncertain) for part in likelihood.readers]
        return Approximation(np.array(shapes), np.zeros(0), nothing, self.power, reference)

    def add_to(
        self, program: Program, approximation: Approximation, z: Ints, coefficients: Ints, dispersion: int
    ) -> dict[str, Ints]:
        """Add the stages from z, and fill in the end of the likelihood's vector. Returns the true values' cells."""
        likelihood, spec, rows = self.likelihood, self.likelihood.spec, self.likelihood.uncertain
        coefficients[likelihood.constants] = zero, _ = program.gather(z[:0])
        if not self.levels:
            return {}
        errors, shapes = spec.readings.errors[rows].T, [Shape(*shape) for shape in approximation.information]
        normals = np.full(errors.shape, zero)
        normals[errors > 0] = z
        inputs = [coefficients[dispersion], *normals]
        inputs += [coefficients[likelihood.spans[each.sd.name].start] for each in spec.uncertain]
        for part in likelihood.added:
            inputs.append(likelihood.add_predictor(program, part, coefficients))
            inputs += [coefficients[likelihood.spans[part.name][j]] for j in spec.uncertain_columns(part).values()]
        data: dict[str, Real] = {"reference": approximation.reference}
        for k, columns in enumerate(zip(spec.readings.values[rows].T, *free_and_precisions(errors), strict=True)):
            data |= zip((f"value {k}", f"free {k}", f"precision {k}"), columns, strict=True)
        for p, (part, shape) in enumerate(zip(likelihood.readers, shapes, strict=True)):
            data |= {f"{name} {p}": column for name, column in shape._asdict().items()}
            data[f"power {p}"] = approximation.power * part.parameter.main
        reads = tuple(tuple(spec.uncertain_columns(part)) for part in likelihood.added)
        option = reads, tuple(bool(shape.rate.any()) for shape in shapes)
        outputs = program.map(traced(_conditional, option, len(inputs), tuple(data)), inputs, data)
        coefficients[np.array(list(likelihood.added.values()))] = outputs[len(errors) :]
        return {each.variable.name: outputs[k, errors[k] > 0] for k, each in enumerate(spec.uncertain)}


def _conditional(
    option: tuple[Reads, tuple[bool, ...]], inputs: Sequence[Real], data: Mapping[str, Real]
) -> tuple[list[Real], Real]:
    """The true values, and what each part gains. The term is the measurements' log density, with the Jacobian."""
    (reads, steps), given = option, iter(inputs)
    span = range(len(reads) - len(steps))
    dispersion, z, log_sds = next(given), [next(given) for _ in span], [next(given) for _ in span]
    parts = [(next(given), {k: next(given) for k in read}) for read in reads]
    values, free, precisions = ([data[f"{name} {k}"] for k in span] for name in ("value", "free", "precision"))
    models = [
        Factor.of_model(k, slopes, values[k] - eta, log_sds[k]) for k, (eta, slopes) in enumerate(parts[len(steps) :])
    ]
    rows = []
    for p, ((eta, slopes), step) in enumerate(zip(parts, steps, strict=False)):
        shape = Shape(*(data[f"{name} {p}"] for name in Shape._fields))
        rows.append((slopes, eta, shape.sharpened(data[f"power {p}"] * (dispersion - data["reference"])), step))
    normal = given_response(models, rows, free, precisions)
    d = normal.at(z)
    gains = [change(slopes, d) for slopes in (*(row[0] for row in rows), *(model.slopes for model in models))]
    return [*(values[k] + d[k] for k in span), *gains], normal.log_jacobian - sum(
        precisions[k] * d[k] ** 2 for k in span
    ) / 2
