"""Draws from the prior, and the prior's density at any draws."""

from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.inference.sampling.choice import sample
from pmglm.inference.sampling.options import Options
from pmglm.links import REAL, Interval
from pmglm.numerics.cores import available_cores
from pmglm.posterior.draws import Posterior
from pmglm.priors import Fixed, Prior
from pmglm.spec import Part, Spec
from pmglm.terms import Block
from pmglm.terms.computed import Computed, OnDraws


def prior_draws(spec: Spec, draws: int, seed: int) -> Posterior:
    """One chain of draws. They are independent, unless the family has constraints, inside which NUTS finds them.

    They are given the predictors. So NUTS also finds those of an uncertain predictor's model, given its readings.
    """
    for part in spec.every_part:
        for label, prior in zip(part.labels, part.priors, strict=True):
            if prior is not None and not prior.proper:
                raise PmglmError(f"The prior on {label}, {prior!r}, is improper, so nothing can be drawn from it.")
    if spec.family.constraints or spec.uncertain:
        return _by_nuts(spec, draws, seed)
    rng = np.random.default_rng(seed)
    values: dict[str, Floats] = {}
    quantities = {part: np.zeros((len(part.labels), draws)) for part in spec.parts}
    for part, columns in quantities.items():
        for j, prior in enumerate(part.priors):
            if prior is not None:
                columns[j] = _within(prior, part.parameter.domain if part.constant else REAL, draws, rng)
    constants = {part.name: columns.T for part, columns in quantities.items() if part.constant}
    for block in spec.blocks:
        coefficients = _block(block, draws, rng, values, constants)
        if block.columns:
            ((part, _),) = spec.shares(block)
            quantities[part][list(block.columns)] = coefficients[0].T
    values |= {part.variable.name: found[list(part.shown)].T for part, found in spec.from_priors(quantities).items()}
    return Posterior(
        spec, {v.name: values[v.name].reshape((1, draws, -1) if v.dim else (1, draws)) for v in spec.variables}, seed
    )


def _by_nuts(spec: Spec, draws: int, seed: int) -> Posterior:
    """Priors that are `Spec.relative` to a scale form a funnel with it. If all that the constraints read is in those
    units, or none of it, the draws are made at a scale of 1 and then multiplied."""
    read = {spec.part(name) for constraint in spec.family.constraints for name, _ in constraint.weights}
    alike = len({j in spec.relative(part) for part in read for j in range(len(part.labels))}) == 1
    plain = replace(spec, chosen=dict.fromkeys(spec.labels)) if spec.scale and alike else spec
    options = Options(draws, chains=1, cores=available_cores(), seed=seed)
    drawn = Posterior(plain, sample(plain.reweighted(0 * spec.weights), options).values, seed)
    if plain is spec:
        return drawn
    values = dict(drawn.values)
    for part, found in spec.from_priors({p: plain.under_priors(p, drawn.coefficients) for p in spec.parts}).items():
        if part.shown:
            values[part.variable.name] = found[list(part.shown)].T.reshape(values[part.variable.name].shape)
    return Posterior(spec, values, seed)


def _within(prior: Prior | Fixed, domain: Interval, size: int | tuple[int, int], rng: np.random.Generator) -> Floats:
    """Draws from a prior cut down to the parameter's domain."""
    wanted, kept = int(np.prod(size)), np.zeros(0)
    for _ in range(200):
        more = prior.draw(wanted, rng)
        kept = np.concatenate([kept, more[(domain[0] <= more) & (more <= domain[1])]])
        if len(kept) >= wanted:
            return kept[:wanted].reshape(size)
    raise PmglmError(f"The prior {prior!r} has almost no mass in {domain}, where its parameter lies. Choose another.")


def _block(
    block: Block, draws: int, rng: np.random.Generator, values: dict[str, Floats], constants: dict[str, Floats]
) -> list[Floats]:
    """Draws x levels for each of the block's coefficients. Its variables are added to `values`."""
    known: dict[object, Floats] = dict(constants.items())
    for h in block.hypers:
        if isinstance(h.prior, Computed):
            known[h] = h.prior.value(known.__getitem__, OnDraws())
        else:
            known[h] = _within(h.prior, h.domain, (draws, len(h.variable.labels)), rng)
    hypers = [known[h] for h in block.hypers]
    coefficients = block.coefficients(hypers, [rng.standard_normal((draws, size)) for size in block.normals])
    variables = [*(hyper.variable for hyper in block.hypers), *block.derived, *block.variables]
    values |= {
        v.name: x for v, x in zip(variables, [*hypers, *block.derive(hypers, block.data), *coefficients], strict=False)
    }
    return coefficients


def log_priors(posterior: Posterior) -> dict[str, Floats]:
    """By label, the log density of each top-level prior at every draw, up to a constant.

    These are the priors that a user chooses, so the ones to vary in a check of sensitivity. The
    distribution of group effects, given their sd, is part of the model and is left out.
    """
    found = {}
    for part in posterior.spec.every_part:
        quantities = posterior.spec.under_priors(part, lambda of: _as_reported(posterior, of))
        for label, prior, values in zip(part.labels, part.priors, quantities, strict=True):
            if prior is not None:
                found[label] = prior.log_density(values)
    for block in posterior.spec.blocks:
        found |= block.log_priors(posterior)
    return {label: density for label, density in found.items() if label not in posterior.spec.fixed}


def _as_reported(posterior: Posterior, part: Part) -> Floats:
    return posterior.flat(part.variable) if part.constant else posterior.coefficients(part)
