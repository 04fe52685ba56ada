"""The report of a model: its equations, its priors, and what it made of the table."""

from collections.abc import Iterator

import numpy as np

from pmglm.design import responses
from pmglm.display.report import Report, Section
from pmglm.errors import listing
from pmglm.links import IDENTITY, REAL, intersect
from pmglm.priors.fixed import stated
from pmglm.spec import Part, Spec


def model_report(spec: Spec, explicit: bool) -> Report:
    rows = [row for part in spec.every_part for row in _priors(spec, part)]
    if any(part.joint for part in spec.every_part):
        rows.append(["*", "jointly normal, and correlated so that columns which nearly cancel are not held back"])
    if spec.scale and any(map(spec.relative, spec.parts)):
        rows.append(["units", f"default priors are in those of {spec.scale.name} at its predictors' means"])
    priors = Section("Priors", rows, more="See model.priors.")
    return Report(title(spec), [equations(spec, explicit), priors, data(spec)])


def title(spec: Spec) -> str:
    return f"{spec.design.schema.formula}   ({spec.family.name}, {spec.family.link} link)"


def equations(spec: Spec, explicit: bool) -> Section:
    lines = [f"{spec.rows.response.name} ~ {spec.family.statement}"]
    for part in spec.parts:
        if not part.constant:
            link = part.parameter.link
            lines.append(f"{part.name if link == IDENTITY else f'{link.name}({part.name})'} = {_sum(spec, part)}")
    for each in spec.uncertain:
        lines.append(f"true {each.name} ~ Normal({_sum(spec, each.mean)}, {each.sd.name})")
    if names := [latent.name for latent in spec.family.latents]:
        route = "sampled with the parameters" if explicit else "integrated out, and recovered by fit.latent()"
        lines.append(f"Latent {' and '.join(names)}: {route}")
    return Section("Model", [[line] for line in lines])


def _sum(spec: Spec, part: Part) -> str:
    layout, prefix = spec.layout(part), part.parameter.prefix
    terms = [
        term.name
        if term.penalised
        else prefix + "Intercept"
        if layout.intercept and not term.start
        else f"b {term.name}"
        for term in layout.spans
        if term.stop > term.start
    ]
    groups = [levels.text for levels in layout.lookups]
    terms = [*terms[:20], f"{len(terms) - 20} more terms"] if len(terms) > 24 else terms
    return " + ".join([*terms, *groups, *layout.offsets]) or "0"


def _priors(spec: Spec, part: Part) -> Iterator[list[str]]:
    for j, (label, prior) in enumerate(zip(part.labels, part.priors, strict=True)):
        if prior is None:
            continue
        domain, note = part.parameter.domain if part.constant else REAL, ""
        if j == 0 and any(intercept.to_prior.any() for intercept in part.intercepts):
            note = ", at the predictors' means"
        elif part.joint and j in part.joint.columns:
            note = " *"
        elif intersect(prior.support, domain) != prior.support:
            note = f", cut to ({domain[0]:g}, {domain[1]:g})"
        yield [label, stated(prior) + note]
    yield from ([label, text] for block in part.blocks for label, text in block.described())


def data(spec: Spec) -> Section:
    design, totals, whole = spec.design, spec.totals, spec.design.whole
    rows = f"{totals.rows:,}" + (f" in {whole.count:,} partition{'s' * (whole.count > 1)}" if whole else "")
    if design.schema.weights is not None:
        rows += f", standing for {totals.weight:,.0f} by the weights in {design.schema.weights}"
    if unit := responses.unit(spec.data):
        rows += f", with {totals.units:,.0f} {unit}s"
    lines = [["Rows used", rows]]
    if design.schema.precision is not None:
        lines.append(["Precision", f"{design.schema.precision}, which divides each row's variance"])
    if dropped := whole.dropped if whole else len(design.dropped):
        counts = listing([f"{name} ({count:,})" for name, count in design.missing_counts.items()])
        lines.append(["Rows dropped", f"{dropped:,}, for missing values in {counts}"])
    for k, each in enumerate(spec.uncertain):
        errors = spec.readings.errors[:, k]
        kinds = {"missing": np.isinf(errors).sum(), "measured with error": (np.isfinite(errors) & (errors > 0)).sum()}
        lines += [[f"Rows with {each.name} {words}", f"{count:,}"] for words, count in kinds.items() if count]
    if event := spec.family.event(spec.rows.response):
        lines.append(["Event modelled", event])
    lines += [[words, f"{count:,.0f} of {totals.units:,.0f}"] for words, count in totals.outcomes.items()]
    lines += [[f"Reference of {factor}", level] for factor, level in design.schema.references.items()]
    lookups = (levels for layout in design.schema.layouts.values() for levels in layout.lookups)
    groups = {levels.factor: len(levels.levels) for levels in lookups if levels.population}
    return Section("Data", lines + [[f"Groups in {factor}", f"{count:,}"] for factor, count in groups.items()])
