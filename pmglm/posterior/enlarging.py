"""Runs whose approximate bases are checked against what they find, and enlarged until they serve."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import listing, warn
from pmglm.formula.matrices import Span
from pmglm.inference.diagnosis.report import Run
from pmglm.inference.sampling.choice import sample, sample_roughly
from pmglm.inference.sampling.options import Options
from pmglm.numerics.cores import available_cores, serial_blas
from pmglm.posterior.draws import Posterior
from pmglm.posterior.prior_draws import prior_draws
from pmglm.spec import Part, Spec
from pmglm.spec.build import specify_design
from pmglm.terms.base import Fitted, Review, Term

_LIMIT = 0.005  # relative to the posterior's sd, or a third of the Monte Carlo error if that is less
_PREDICTIVE_LIMIT = 0.02  # for draws that only predict rows, whose own noise hides more
_MARGIN = 1.5  # by which a short run must meet the limit
_MOST_RUNS = 10
_NEARLY = 10  # times the limit: a run with less error than this can be trusted to size the next basis
_WORTH_A_PILOT = 150  # columns of a block
_LEAST_DRAWS = 50  # that can judge a basis
_AT_ITS_LIMIT = "It cannot be enlarged further. Use a smoother cov=, a longer length scale, or s() or te()."


def sample_enlarging(spec: Spec, options: Options, full_run: Callable[[Spec], Run]) -> tuple[Spec, Run]:
    """The specification that served, and its run. Short runs find the size of a large basis."""
    if not (width := _widest(spec)):
        return spec, full_run(spec)
    judges = options.draws * options.chains >= _LEAST_DRAWS
    pilot = width > _WORTH_A_PILOT or options.sampler == "pymc" or not judges
    may_cut = True
    for left in reversed(range(_MOST_RUNS)):
        pilot = pilot and left > 0
        run = sample_roughly(spec, options) if pilot else full_run(spec)
        if not (pilot or judges):
            break
        limit = _limit(options) / (_MARGIN if pilot else 1)
        found = _reviews(Posterior(spec, run.values, options.seed), limit)
        may_cut &= pilot  # once a full run has found it too small, short ones are no judge of that
        needed = any(review.needed for review in found.values())
        if not (pilot or (needed and left)):
            return spec, _with_verdict(run, found, limit, _AT_ITS_LIMIT)
        pilot = any(review.needed and not limit < review.error < _NEARLY * limit for review in found.values())
        spec = _changed(spec, found, may_cut)
    return spec, run


def refit_enlarging(spec: Spec, options: Options) -> tuple[Spec, Run, list[str]]:
    """A run without some rows, whose length scales may differ from the fit's, and what its bases still lack."""
    runs = []

    def posterior(spec: Spec) -> Posterior:
        runs.append(sample(spec, options))
        return Posterior(spec, runs[-1].values, options.seed)

    if not _widest(spec) or options.draws * options.chains < _LEAST_DRAWS:
        return spec, sample(spec, options), []
    spec, found = _enlarged(spec, posterior, _PREDICTIVE_LIMIT)
    return spec, runs[-1], _shortfalls(found, _PREDICTIVE_LIMIT, _AT_ITS_LIMIT)


def sized_for_graph(spec: Spec) -> Spec:
    """With the bases that short runs call for, since whoever samples a graph cannot enlarge them. It warns of others.

    In those runs, default priors stand in for any that rest on the user's own variables.
    """
    if not _widest(spec):
        return spec
    if spec.tensors:
        warn(
            f"With a tensor for {listing(spec.tensors)}, pmglm cannot find how many waves a process needs, and it "
            "uses the first basis, which may be too coarse. to_fit(idata) checks it."
        )
        return spec
    known = {key: prior for key, prior in spec.chosen.items() if key not in spec.symbolic}
    first = specify_design(spec.design, spec.family, known, spec.learnt) if spec.symbolic else spec
    options = Options(cores=available_cores(), seed=0)
    sized, found = _enlarged(first, lambda s: Posterior(s, sample_roughly(s, options).values, 0), _LIMIT / _MARGIN)
    if said := _shortfalls(found, _LIMIT, _AT_ITS_LIMIT):
        warn("\n".join(said))
    return spec if sized is first else specify_design(sized.design, spec.family, spec.chosen, spec.learnt)


def sized_for_prior(spec: Spec) -> Spec:
    """With the bases that the priors on the length scales call for. It warns if there are none."""
    if not _widest(spec):
        return spec
    unseen = spec.reweighted(0 * spec.weights)
    sized, found = _enlarged(unseen, lambda s: prior_draws(s, 4 * _LEAST_DRAWS, 0), _PREDICTIVE_LIMIT)
    if said := _shortfalls(found, _PREDICTIVE_LIMIT, _AT_ITS_LIMIT):
        warn("\n".join(said))
    return sized.reweighted(spec.weights)


def reviewed(spec: Spec, run: Run, options: Options) -> Run:
    """Draws that were made elsewhere, with what a review says of their bases."""
    if not _widest(spec) or options.draws * options.chains < _LEAST_DRAWS:
        return run
    way_out = "Use s() or te(), or for a Model take the graph from model.fit().model, whose basis is enlarged in full."
    return _with_verdict(run, _reviews(Posterior(spec, run.values, options.seed), _LIMIT), _LIMIT, way_out)


def _widest(spec: Spec) -> int:
    return max((block.levels for block in spec.blocks if block.approximate), default=0)


def _limit(options: Options) -> float:
    return min(_LIMIT, 1 / (3 * math.sqrt(options.draws * options.chains)))


def _enlarged(spec: Spec, draws: Callable[[Spec], Posterior], limit: float) -> tuple[Spec, dict[Span, Review]]:
    """The first specification that its own draws ask no more of, and their reviews."""
    found = _reviews(draws(spec), limit)
    for _ in range(_MOST_RUNS):
        if not any(review.needed for review in found.values()):
            break
        spec = _changed(spec, found, may_cut=False)
        found = _reviews(draws(spec), limit)
    return spec, found


def _changed(spec: Spec, found: dict[Span, Review], may_cut: bool) -> Spec:
    heeded = [review for review in found.values() if review.needed or may_cut]
    if not (changes := {key: value for review in heeded for key, value in review.changes.items()}):
        return spec
    return specify_design(spec.design.relearnt(changes), spec.family, spec.chosen, spec.learnt).reweighted(spec.weights)


def _shortfalls(found: dict[Span, Review], limit: float, way_out: str) -> list[str]:
    def reason(error: float) -> str:
        if math.isinf(error):
            return "the residuals hold a clear wave that is too quick for it"
        return f"its error is {error:.2g} of the function's sd, and the limit is {limit:.2g}"

    return [
        f"The basis of {span.name} is too coarse: {reason(review.error)}. {way_out}"
        for span, review in found.items()
        if not review.error <= limit
    ]


def _with_verdict(run: Run, found: dict[Span, Review], limit: float, way_out: str) -> Run:
    sizes = [f"{span.name} on {len(span.columns):,} waves (error {review.error:.1g})" for span, review in found.items()]
    method, remarks = f"{run.diagnosis.method}, with {', '.join(sizes)}", _shortfalls(found, limit, way_out)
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
                    fits[key].append(Fitted(block, posterior, scores, spec.weights))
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
