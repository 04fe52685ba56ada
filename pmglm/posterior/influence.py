"""What the diagnosis says of the priors: where a default decides a result, and where the user's defies the data."""

import functools
from dataclasses import replace

import numpy as np
from scipy import special

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, listing
from pmglm.inference.diagnosis.report import Diagnosis
from pmglm.inference.sampling.choice import sample
from pmglm.inference.sampling.options import Options
from pmglm.links import IDENTITY, Link, intersect
from pmglm.numerics.cores import serial_blas
from pmglm.posterior.draws import Posterior
from pmglm.posterior.prior_draws import log_priors
from pmglm.priors import Prior
from pmglm.spec import Spec
from pmglm.spec.build import specify_design

_MOST_SHIFT = 0.35  # posterior sds
_MOST_SHARE = 0.3  # of the posterior's precision
_CONFLICT = 0.002  # a two-sided tail probability
_LEAST_ESS = 50


@serial_blas()
@np.errstate(all="ignore")
def remarks(posterior: Posterior, diagnosis: Diagnosis, options: Options) -> list[str]:
    """Nothing, if the data decide. Draws too few to tell are left to the rest of the diagnosis."""
    spec = posterior.spec
    found: list[str] = []
    judged = diagnosis.mixing.judged
    ess = dict(zip((diagnosis.labels[k] for k in judged), diagnosis.mixing.of(judged)[0].tolist(), strict=True))
    if np.median(np.nan_to_num(list(ess.values()))) < _LEAST_ESS:
        return found
    densities = log_priors(posterior)
    decided = [*_decided_coefficients(posterior, densities, ess), *_decided_scalars(posterior)]
    if decided := [label for label in decided if label not in spec.separated]:
        found.append(
            f"The default prior decides part of the result for {listing(decided)}: the data say too little, or lie too "
            "far out, to outweigh it. Choose priors that you can defend, or simplify the model."
        )
    if conflicts := _conflicts(posterior, options):
        found.append(
            f"Your prior and the data conflict on {listing(conflicts, 4)}. Check the prior's units and centre, "
            "or widen it."
        )
    return found


def _decided_coefficients(posterior: Posterior, densities: dict[str, Floats], ess: dict[str, float]) -> list[str]:
    """The coefficients that would differ without the default priors, worst first, by power-scaling.

    Raise the prior to a power a. Then d E[f] / da = Cov(f, log prior) (Kallioinen et al. 2023, arXiv 2107.14054).
    For a standardised coefficient z, f = z gives its shift, and f = z^2 minus the prior's share of its precision.
    Each must pass its limit by twice its Monte Carlo error.
    """
    spec = posterior.spec
    labels = [
        label
        for part in spec.every_part
        if not part.constant or part.parameter.cutpoint
        for label in part.labels
        if label in densities and label not in spec.chosen
    ]
    if not labels:
        return []
    log_prior = np.sum([densities[label] for label in labels], axis=0)
    log_prior = log_prior - np.mean(log_prior)
    z = np.array([posterior.by_label[label] for label in labels])
    z = (z - z.mean(axis=1, keepdims=True)) / z.std(axis=1, keepdims=True)
    error = 2 * np.std(log_prior) / np.sqrt([ess[label] for label in labels])
    share = -((z * z) @ log_prior) / posterior.size - 2 * error
    shift = (abs(z @ log_prior) / posterior.size - error) / np.sqrt(1 - np.clip(share, 0, _MOST_SHARE))
    excess = np.maximum(shift / _MOST_SHIFT, share / _MOST_SHARE)
    return [labels[k] for k in np.argsort(-excess) if excess[k] > 1]


def _scalars(spec: Spec) -> dict[str, tuple[str, Link]]:
    """By its prior's key, each dispersion or learned sd: its label in the posterior, and the link that frees it."""
    found = {part.name: (part.name, part.parameter.link) for part in spec.every_part if part.constant}
    return found | {h.key: (h.variable.labels[0], h.link) for block in spec.blocks for h in block.hypers if h.key}


def _decided_scalars(posterior: Posterior) -> list[str]:
    """Those that their default prior pulls in from far out, or that the data leave as wide as it is.

    A mild pull is no fault: near the Poisson limit of m, or an sd of 0, the data cannot tell values apart that
    all mean the same model.
    """
    spec, found = posterior.spec, []
    priors, idle = spec.priors, {hyper.key: hyper.idle_above for block in spec.blocks for hyper in block.hypers}
    for key, (label, link) in _scalars(spec).items():
        if key in spec.chosen or link == IDENTITY or np.median(posterior.by_label[label]) > idle.get(key, np.inf):
            continue
        prior, values = priors[key], posterior.by_label[label]
        eta = link.forward(values)
        log_prior = prior.log_density(values) + link.log_slope(eta)
        pull = abs(np.cov(eta, log_prior)[0, 1]) / np.var(eta)
        unmoved = prior.name == "Exponential" and np.std(values) * prior.values["lam"] > 0.8
        if unmoved or (pull > 3 and pull * np.std(eta) > 2 * _MOST_SHIFT):
            found.append(key)
    return found


@functools.lru_cache(maxsize=64)
def _sorted_draws(prior: Prior) -> Floats:
    return np.sort(prior.draw(4000, np.random.default_rng(0)))


def _conflicts(posterior: Posterior, options: Options) -> list[str]:
    """The user's priors under which the data's own estimate would be a great surprise.

    A posterior that lies well inside its prior shows that there is no conflict. Any other may hide one, since a
    tight prior leaves no trace of the data. So a short run under the default priors finds what the data say.
    The test is Evans and Moshonov's (2006): the tail of that estimate's prior predictive distribution.
    """
    spec, scalars = posterior.spec, _scalars(posterior.spec)
    suspects: dict[str, tuple[Link, Floats]] = {}
    for key, prior in spec.chosen.items():
        if isinstance(prior, Prior) and prior.proper:
            label, link = scalars.get(key, (key, IDENTITY))
            low, high = intersect(prior.support, link.values)
            drawn, values = _sorted_draws(prior), link.forward(posterior.by_label[label])
            drawn = link.forward(drawn[(low < drawn) & (drawn < high)])
            ends = np.searchsorted(drawn, values.mean() + np.array([-3, 3]) * values.std()) / max(len(drawn), 1)
            if len(drawn) and not 0.005 < ends[0] <= ends[1] < 0.995:
                suspects[key] = link, drawn
    if not suspects or (free := _without(spec, list(suspects), options)) is None:
        return []
    found = []
    for key, (link, drawn) in suspects.items():
        theirs, ours = (link.forward(p.by_label[key]) for p in (free, posterior))
        centre, sd = np.median(theirs), theirs.std()
        gap = drawn - centre
        if link != IDENTITY:  # a likelihood that is vague on a log scale may not fall away at all on one side
            gap = np.sign(gap) * -np.expm1(-abs(gap))
        above = float(np.mean(special.ndtr(gap / sd)))
        # Data by the end of a vague prior's range, such as a small sd under a wide half-normal, do no harm.
        harmless = np.isfinite(intersect(spec.chosen[key].support, link.values)[int(above < 0.5)])
        if 2 * min(above, 1 - above) < _CONFLICT / max(1, len(spec.chosen) / 5) and not (
            harmless and abs(ours.mean() - theirs.mean()) < sd
        ):
            found.append(f"{key} (the data alone say about {float(link.inverse(centre)):.3g})")
    return found


def _without(spec: Spec, keys: list[str], options: Options) -> Posterior | None:
    """A few draws with default priors in place of these; None if that model cannot be fitted."""
    kept = {key: prior for key, prior in spec.chosen.items() if key not in keys}
    short = replace(
        options, draws=100, chains=2, tune=None if spec.design.whole else 100, target_accept=None, progressbar=False
    )
    try:
        free = specify_design(spec.design, spec.family, kept)
        return Posterior(free, sample(free, short).values, options.seed)
    except PmglmError:
        return None
