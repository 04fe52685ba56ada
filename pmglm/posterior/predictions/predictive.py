"""Quantiles of the posterior predictive distribution, which is a mixture with a component for each draw.

Where the posterior is narrow beside the noise, a few components give the mixture's CDF more precisely
than a simulation from all of them would. Each row takes as many as it needs, whatever the other rows are.
"""

from functools import reduce

import numpy as np
from scipy import special

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design import responses
from pmglm.families.at import At, Linked
from pmglm.families.base import Family
from pmglm.links import FREE_LINK, IDENTITY, LOG, LOGIT
from pmglm.posterior.draws import Posterior
from pmglm.posterior.scenario import beyond_constraints

STAGES = {16: 0.6, 128: 1.6}
"""For a number of components: the largest sd among their tail probabilities, relative to the tail asked
for, at which they are enough. The error in the tail is then about half that of simulating 4,000 draws."""

LEAST_SIMULATED = 15
"""Simulation stands in for the CDF of all the draws only if this many are expected in the tail."""

NEWTON_STEPS, MOST_STEPS = 8, 200


def components(at: At, count: int) -> At:
    """Evenly spaced draws, moved and stretched so that each eta keeps its mean and sd over all the draws."""
    size = at.shape[1]
    if count >= size:
        return at
    parameters = {}
    for name, parameter in at.parameters.items():
        eta = parameter.eta
        centre = eta @ np.full(size, 1 / size)
        variance = np.vecdot(eta, eta) / size - centre**2
        if (rounded := variance < 1e-6 * centre**2).any():
            variance[rounded] = eta[rounded].var(axis=1)
        few = eta[:, (2 * np.arange(count) + 1) * size // (2 * count)]
        few -= few.sum(axis=1, keepdims=True) / count
        stretch = np.sqrt(variance * count / (np.vecdot(few, few) + 1e-300))
        parameters[name] = Linked(centre[:, None] + few * stretch[:, None], parameter.link)
    return At(parameters, at.data)


def joined(ats: list[At], counts: list[int]) -> At:
    """Arguments for runs of rows, with these lengths, as one."""

    def join(arrays: list[Floats]) -> Floats:
        return np.concatenate([a if len(a) == n else a.repeat(n, 0) for a, n in zip(arrays, counts, strict=True)])

    first = ats[0]
    parameters = {n: Linked(join([at[n].eta for at in ats]), p.link) for n, p in first.parameters.items()}
    return At(parameters, {name: join([at.data[name] for at in ats]) for name in first.data})


def _rows(at: At, chosen: Ints) -> At:
    return at.map(lambda array: array if len(array) == 1 else array[chosen])


class Mixtures:
    """For each row, the mixture in equal parts of the family under some draws."""

    def __init__(self, posterior: Posterior, at: At) -> None:
        self.family, self.at = posterior.spec.family, at
        self.fitted = posterior.spec.data
        support = self.family.support
        # The search is on a scale that has no ends: log y, say, for a positive response.
        self.scale = IDENTITY if support.discrete else FREE_LINK[support.low, support.high]

    def _evaluate(self, rows: Ints, y: Floats) -> tuple[Floats, Floats]:
        """Each component's CDF and density at y."""
        at = _rows(self.at, rows).given(**responses.seen_exactly(self.fitted, y[:, None]))
        return self.family.cdf(at), np.exp(self.family.compiled("log_density", at))

    def guess(self, p: float) -> Floats:
        """The quantile of a normal, or if y is positive a lognormal, with the first component's moments."""
        at, support = self.at.map(lambda array: array[:, :1]), self.family.support
        mean, variance = (np.broadcast_to(f(at), at.shape)[:, 0] for f in (self.family.mean, self.family.variance))
        if support.low < 0:
            return mean + special.ndtri(p) * np.sqrt(np.where(np.isfinite(variance), variance, 0.0))
        spread = np.log1p(variance / mean**2)
        guess = mean * np.exp(special.ndtri(p) * np.sqrt(spread) - spread / 2)
        return np.where((support.holds(guess) & ~support.has_mass(guess)) | support.discrete, guess, mean)

    def quantile(self, p: float, start: Floats) -> tuple[Floats, Floats]:
        """The least y with F(y) >= p, and how far the components disagree there, as `STAGES` measures it.

        Newton's method on the normal score of F, inside a bracket that is halved when a step leaves it.
        """
        support, count = self.family.support, len(start)
        found, doubt = np.full(count, np.nan), np.full(count, np.inf)
        rows: np.ndarray = np.arange(count)
        t = np.nan_to_num(self.scale.forward(start), posinf=0.0, neginf=0.0)
        low, high, reach = np.repeat([[-np.inf], [np.inf], [1.0]], count, axis=1)
        if support.discrete:
            ceiling = reduce(np.minimum, responses.ceilings(self.at.data), support.high)
            low[:], high[:] = support.low - 1, np.ravel(ceiling) + 1
            t = np.clip(np.rint(t), low + 1, high - 1)
        for atom in support.atoms:  # each is an end of the support
            cdf, mass = self._evaluate(rows, np.full(len(rows), atom))
            cdf = cdf if atom == support.low else cdf - mass
            done = (cdf.mean(axis=1) >= p) == (atom == support.low)
            found[rows[done]], doubt[rows[done]] = atom, _doubt(cdf[done], p)
            rows, t, low, high, reach = (array[~done] for array in (rows, t, low, high, reach))
        for step in range(MOST_STEPS):
            if not len(rows):
                break
            cdf, density = self._evaluate(rows, self.scale.inverse(t))
            total, height = cdf.mean(axis=1), density.mean(axis=1)
            low, high = np.where(total < p, t, low), np.where(total < p, high, t)
            newton = self._newton(p, t, total, height)
            if support.discrete:
                done = (total >= p) & (total - height < p) | (high - low <= 1)
                best, sides = high, [cdf[done], cdf[done] - density[done]]
            else:  # from within 5% of the tail, one more step leaves about 0.1%
                near = abs(total - p) < 0.05 * min(p, 1 - p)
                done = near | (high - low <= 1e-14 * abs(t))
                best = np.where(near, np.where((low <= newton) & (newton <= high), newton, t), high)
                sides = [cdf[done]]
            found[rows[done]] = self.scale.inverse(best[done])
            doubt[rows[done]] = np.max([_doubt(side, p) for side in sides], axis=0)
            t, reach = _next(t, newton if step < NEWTON_STEPS else np.nan * t, low, high, reach, support.discrete)
            going = ~done & ~np.isnan(total)
            rows, t, low, high, reach = (array[going] for array in (rows, t, low, high, reach))
        return found, doubt

    def _newton(self, p: float, t: Floats, cdf: Floats, density: Floats) -> Floats:
        """The next point on the scale of the search. A count moves by at least 1."""
        support, y = self.family.support, self.scale.inverse(t)
        score = special.ndtri(cdf - density / 2 if support.discrete else cdf)
        slope = density * {LOG: y, LOGIT: y * (1 - y)}.get(self.scale, 1.0)
        new = t + (special.ndtri(p) - score) * np.exp(-0.5 * score**2) / np.sqrt(2 * np.pi) / slope
        if support.discrete:
            return np.where(cdf < p, np.maximum(np.rint(new), t + 1), np.minimum(np.rint(new), t - 1))
        return new


def _doubt(cdf: Floats, p: float) -> Floats:
    """The sd of the components' CDFs relative to the tail; 0 where their mean is 5 standard errors from p.

    Simulation's error grows only as sqrt(p (1 - p)), so a tail wider than 2.5% counts as no more than that allows.
    """
    width, tail = cdf.shape[1], min(p, 1 - p, np.sqrt(p * (1 - p) / 39))
    mean = cdf.sum(axis=1) / width
    centred = cdf - mean[:, None]
    sd = np.sqrt(np.vecdot(centred, centred) / width)
    return np.where(abs(mean - p) > 5 * sd / np.sqrt(width), 0.0, sd / tail)


def _next(t: Floats, newton: Floats, low: Floats, high: Floats, reach: Floats, whole: bool) -> tuple[Floats, Floats]:
    """Newton's point if it is inside the bracket; else the middle, or a growing step to an open end."""
    inside: Bools = (low < newton) & (newton < high)
    middle = np.floor((low + high) / 2) if whole else (low + high) / 2
    fallback = np.where(high - t > 2.0**52, t + reach, np.where(np.isinf(low), t - reach, middle))
    return np.where(inside, newton, fallback), np.where(inside, reach, 4 * reach)


def from_components(
    posterior: Posterior, at: At, ends: tuple[float, float], limit: float, start: Floats | None
) -> tuple[Floats, Bools]:
    """Both ends of each row's interval, as 2 x rows, and the rows for which these components were enough."""
    mixtures = Mixtures(posterior, at)
    if start is None:  # the one component at the mean is cheap, and its quantile is nearly the mixture's
        centre = Mixtures(posterior, at.map(lambda array: array.mean(axis=1, keepdims=True)))
        start = np.array([centre.quantile(p, centre.guess(p))[0] for p in ends])
    found, doubt = np.array([mixtures.quantile(p, y) for p, y in zip(ends, start, strict=True)]).swapaxes(0, 1)
    return found, (doubt.max(axis=0) <= limit) & ~beyond_constraints(mixtures.family, at).any(axis=1)


def from_all_draws(posterior: Posterior, at: At, ends: tuple[float, float], start: Floats) -> Floats:
    """Both ends of each row's interval, as 2 x rows, where the posterior is wide beside the noise."""
    if ends[0] * posterior.size < LEAST_SIMULATED:
        return from_components(posterior, at, ends, np.inf, start)[0]
    ranks = [round(p * (posterior.size + 1)) - 1 for p in ends]
    return np.sort(_simulate(posterior.spec.family, at, posterior.rng("interval")), axis=1)[:, ranks].T


def _simulate(family: Family, at: At, rng: np.random.Generator) -> Floats:
    """Every row starts from the same random state, so that none depends on its place."""
    state, found = rng.bit_generator.state, np.empty(at.shape)
    for row in range(len(found)):
        rng.bit_generator.state = state
        found[row] = family.simulate(_rows(at, np.array([row])), rng)
    return found
