"""From the posterior to the working model of its likelihood.

A score is averaged over the draws. That gives the score of the likelihood with the group effects integrated out
(Fisher's identity), which is centred on 0 however small the groups are. Scores at fitted effects are not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.families.at import At, Linked
from pmglm.families.base import Family
from pmglm.geometry.curvature import row_curvature
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.checks.working import Effects, Working
from pmglm.posterior.draws import Batch

_LOOSE = 100.0  # effects that are no sample of groups get this many times their own mean square as a prior variance


def of_likelihood(observations: Observations) -> Working:
    """A part for each parameter of the family."""
    spec, family = observations.posterior.spec, observations.family

    def one(batch: Batch) -> tuple[Floats, Floats]:
        if observations.censored:
            return row_scores(family, batch.at).mean(axis=2), _curvatures(observations, batch.at)
        replicate = batch.at.given(**family.as_data(family.simulate(batch.at, batch.rng)))
        again = row_scores(family, replicate).transpose(1, 0, 2)
        products = again @ again.transpose(0, 2, 1) / again.shape[2]
        return row_scores(family, batch.at).mean(axis=2), products.transpose(1, 2, 0)

    scores, information = (
        np.ascontiguousarray(np.concatenate(side, axis=-1))
        for side in zip(*observations.map(one, "scores"), strict=True)
    )
    if observations.censored:  # a further parameter's curvature follows the row's own response too closely
        information[1:] = information[1:].mean(axis=2, keepdims=True)
    matrices = {part.formula: part.predictor(observations.rows).x for part in spec.parts}
    bases = {formula: np.linalg.qr(x)[0] for formula, x in matrices.items()}
    fitted = {observations.place(part): bases[part.formula] for part in spec.parts}
    columns = tuple(fitted.get(k, np.ones((len(observations), 1))) for k in range(len(scores)))
    return Working(scores, information, columns, tuple(fitted_effects(observations)), observations.posterior.seed)


def rescored(working: Working, observations: Observations, shifts: Mapping[int, Floats]) -> Working:
    """The same, with the other parts' scores taken where some parts' predictors are shifted.

    A fault in the mean inflates the residuals on some rows, which passes for a fault in another part.
    """
    family = observations.family
    found = observations.map(lambda batch: row_scores(family, shifted(batch, shifts)).mean(axis=2))
    scores = np.concatenate(list(found), axis=1)
    for k, shift in shifts.items():  # the working model takes these off again
        scores += working.information[:, k] * shift
    scores[list(shifts)] = working.scores[list(shifts)]
    return replace(working, scores=scores)


def row_scores(family: Family, at: At) -> Floats:
    """Parts x observations x draws. A response that a draw makes impossible counts for nothing."""
    kernel = family.likelihood_kernel(tuple(at.data))
    found = np.array(kernel(_etas(at), {**at.data, "weight": 1.0, "barrier": 0.0})[1:])
    found[~np.isfinite(found)] = 0.0
    return found


def _curvatures(observations: Observations, at: At) -> Floats:
    """The observed information, since nothing says how a replicate would be censored.

    Leaving out the terms between parts can only overstate the variance of an efficient score.
    """
    spec = observations.posterior.spec
    own = np.array([row_curvature(spec, part, _etas(at), at.data, np.ones(1)).mean(axis=1) for part in spec.parts])
    return np.eye(len(own))[:, :, None] * own


def _etas(at: At) -> list[Real]:
    return [parameter.eta for parameter in at.parameters.values()]


def shifted(batch: Batch, shifts: Mapping[int, Floats]) -> At:
    """The batch's parameters, with something added to the predictors of some parts."""
    moved = {
        name: Linked(parameter.eta + shifts[k][batch.positions, None], parameter.link)
        for k, (name, parameter) in enumerate(batch.at.parameters.items())
        if k in shifts
    }
    return batch.at.having(**moved)


def fitted_effects(observations: Observations) -> Iterator[Effects]:
    posterior, spec = observations.posterior, observations.posterior.spec
    for part, block, _, rows in spec.looked_up():
        draws = np.array([posterior.flat(variable) for variable in block.variables])
        if (whitening := block.typical_whitening(posterior)) is not None:
            root = np.eye(block.width)
        elif (roots := block.population_root(posterior)) is None:
            root = np.diag(np.sqrt(_LOOSE * np.mean(draws**2, axis=(1, 2))))
        else:
            root = np.linalg.cholesky(np.mean(roots @ roots.transpose(0, 2, 1), axis=0))
        x = rows.x[observations.positions][:, block.effects] @ root
        fitted = np.linalg.solve(root, draws.mean(axis=2)).T
        yield Effects.of(observations.place(part), rows.codes[observations.positions], x, fitted, whitening)
