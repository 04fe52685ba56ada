"""Runs whose approximate bases are checked against what they find, and enlarged until they serve."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.formula.matrices import Span
from pmglm.inference.diagnosis.report import Run
from pmglm.inference.sampling.choice import sample_roughly
from pmglm.inference.sampling.options import Options
from pmglm.numerics.cores import serial_blas
from pmglm.posterior.draws import Posterior
from pmglm.spec import Part, Spec
from pmglm.spec.build import specify_design
from pmglm.terms.base import Fitted, Review, Term

_LIMIT = 0.005  # relative to the posterior's sd, or a third of the Monte Carlo error if that is less
_MOST_RUNS = 10
_NEARLY = 10  # times the limit: a run with less error than this can be trusted to size the next basis
_WORTH_A_PILOT = 150  # columns of a block
_LEAST_DRAWS = 50  # that can judge a basis


def sample_enlarging(spec: Spec, options: Options, full_run: Callable[[Spec], Run]) -> tuple[Spec, Run]:
    """The specification that served, and its run. Short runs find the size of a large basis."""
    if not (width := max((block.levels for block in spec.blocks if block.approximate), default=0)):
        return spec, full_run(spec)
    judges = options.draws * options.chains >= _LEAST_DRAWS
    pilot = width > _WORTH_A_PILOT or options.sampler == "pymc" or not judges
    may_cut = True
    for left in reversed(range(_MOST_RUNS)):
        pilot = pilot and left > 0
        run = sample_roughly(spec, options) if pilot else full_run(spec)
        if not (pilot or judges):
            break
        limit = _limit(options) / (1.5 if pilot else 1)
        found = _reviews(Posterior(spec, run.values, options.seed), limit)
        may_cut &= pilot  # once a full run has found it too small, short ones are no judge of that
        heeded = [review for review in found.values() if review.needed or may_cut]
        changes = {key: value for review in heeded for key, value in review.changes.items()}
        needed = any(review.needed for review in found.values())
        if not (pilot or (needed and left)):
            return spec, _with_verdict(run, found, limit)
        pilot = any(review.needed and not limit < review.error < _NEARLY * limit for review in found.values())
        if changes:
            spec = specify_design(spec.design.relearnt(changes), spec.family, spec.chosen, spec.learnt)
    return spec, run


def reviewed(spec: Spec, run: Run, options: Options) -> Run:
    """Draws that were made elsewhere, with what a review says of their bases."""
    if not any(block.approximate for block in spec.blocks) or options.draws * options.chains < _LEAST_DRAWS:
        return run
    found = _reviews(Posterior(spec, run.values, options.seed), _LIMIT)
    return _with_verdict(
        run, found, _LIMIT, "model.fit() enlarges it, and that fit's model.to_pymc() has the larger one."
    )


def _limit(options: Options) -> float:
    return min(_LIMIT, 1 / (3 * math.sqrt(options.draws * options.chains)))


def _with_verdict(run: Run, found: dict[Span, Review], limit: float, way_out: str = "") -> Run:
    way_out = way_out or "It cannot be enlarged further. Use a smoother cov=, a longer length scale, or s() or te()."
    sizes = [f"{span.name} on {len(span.columns):,} waves (error {review.error:.1g})" for span, review in found.items()]
    remarks = [
        f"The basis of {span.name} is too coarse for the length scale that the data ask for: its error is "
        f"{review.error:.2g} of the posterior's sd, and the limit is {limit:.2g}. {way_out}"
        for span, review in found.items()
        if not review.error <= limit
    ]
    method = f"{run.diagnosis.method}, with {', '.join(sizes)}"
    return replace(run, diagnosis=replace(run.diagnosis, method=method, remarks=(*run.diagnosis.remarks, *remarks)))


@serial_blas()
@np.errstate(all="ignore")
def _reviews(posterior: Posterior, limit: float) -> dict[Span, Review]:
    """Formulas that hold the same term share its basis."""
    spec, spans = posterior.spec, {}
    fits: dict[tuple[Term, str], list[Fitted]] = defaultdict(list)
    for part in spec.every_part:
        if blocks := {block.columns: block for block in part.blocks if block.approximate}:
            layout, scores = spec.layout(part), _scores(posterior.thinned(8), part)
            for span in layout.spans:
                if span.owner is not None and (block := blocks.get(tuple(span.columns))):
                    spans[key := (layout.terms[span.owner], span.name)] = span
                    fits[key].append(Fitted(block, posterior, scores))
    return {span: key[0].review(span, fits[key], spec.design.scope, limit) for key, span in spans.items()}


def _scores(posterior: Posterior, part: Part) -> Floats:
    """Each row's slope of the log-likelihood by this predictor, at the mean of some draws."""
    spec, step = posterior.spec, 1e-5 * part.default.unit
    if part not in spec.parts:
        return posterior.model_scores(part).mean(axis=1)
    etas = {each.name: posterior.eta(each, each.predictor(spec.rows)).mean(axis=1) for each in spec.parts}
    above, below = (
        spec.family.log_density(spec.at(etas | {part.name: etas[part.name] + side}, spec.data))
        for side in (step, -step)
    )
    return np.nan_to_num((above - below) / (2 * step), posinf=0, neginf=0)
