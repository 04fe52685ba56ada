"""A tall table's likelihood, as that of a few rows which stand for all, and a quadratic for what they miss.

Let row i have the log-likelihood l_i, with the expansion q_i about a centre near the mode. Then

    sum_all l_i  ~  sum_chosen m_i l_i  +  (sum_all q_i - sum_chosen m_i q_i),

where a chosen row stands for m_i rows. The bracket is the *remainder*. So the gradient and curvature at the centre are
exact, and the chosen rows have only to estimate what is cubic and beyond: the difference estimator of Quiroz, Kohn,
Villani and Tran (2019, "Speeding up MCMC by efficient data subsampling"), with the rows held fixed. Rows that are
far from quadratic, as those of a rare level are, stand only for themselves. With p coefficients, n chosen rows
and N in all, the error over the posterior is of the order of sqrt(p^3 / (n N)).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.design.excerpt import Excerpt
from pmglm.errors import PmglmError
from pmglm.inference.coordinates.target import Target
from pmglm.inference.density.likelihood import Likelihood
from pmglm.inference.density.quadratic import Quadratic
from pmglm.inference.density.shortcut import Inexact
from pmglm.inference.modes.mode import Mode, find_mode
from pmglm.inference.sampling.options import Options
from pmglm.inference.shortcuts.condensing import searched
from pmglm.inference.shortcuts.probes import probes
from pmglm.inference.tall.digest import Place, heights
from pmglm.numerics import thinning
from pmglm.spec import Spec
from pmglm.spec.slices import first_excerpt, summed

_PROBES = 8
_MOST_PASSES = 8  # to find a mode
_NEAR = 3.0  # a `distance` from the mode at which the centre may be left
_ASTRAY = 100.0  # and one, for each observation, that only a climb along the remainder can reach
_NEGLIGIBLE = 1e-4  # a sum of misfits
_NOISE = 5.0  # sds of a sample's log-likelihood, by which it may rank modes wrongly
_CLEARLY = 7.0  # log odds


@dataclass(frozen=True, eq=False)
class StandIn:
    spec: Spec  # of the whole table
    options: Options
    first: Excerpt  # the rows that are chosen wherever the posterior lies
    chosen: Excerpt
    target: Target
    mode: Mode
    whole: Quadratic | None = None  # of all the rows, once a pass has been made

    @classmethod
    def found(cls, spec: Spec, options: Options) -> "StandIn":
        """At the posterior's one mode. The first rows show where to look, and all rows decide between rivals."""
        first = first_excerpt(spec)
        target, modes = searched(spec.standing_in(first), options.cores, partial(_sampling_error, first.copies))
        settled = [cls(spec, options, first, first, target, mode).settled() for mode in modes]
        best, *others = sorted(settled, key=lambda each: -each.log_mass)
        for other in others:
            if best.log_mass - other.log_mass < _CLEARLY and best.distance(other) > 4 * _NEAR:
                raise Inexact("its posterior has several modes")
        return best

    @property
    def count(self) -> int:
        """Of all the rows."""
        return self.spec.totals.rows

    @property
    def log_mass(self) -> float:
        assert self.target.likelihood.remainder is not None
        return self.mode.peak.log_mass + self.target.likelihood.remainder.height

    def distance(self, other: "StandIn") -> float:
        """From this centre to the other's mode: squared, in the posterior's sds, and for each coefficient."""
        assert self.whole is not None
        return self.whole.distance(probes(other.target, other.mode, 0)[0]) / len(self.whole.centre)

    def place(self, draws: Floats | None = None) -> Place:
        """About the mode, by its curvature; or about the median of these draws, by some of them."""
        likelihood = self.target.likelihood
        if draws is None:
            centre, *others = probes(self.target, self.mode, _PROBES)
            gaps = np.array(others[::2]) - centre
        else:
            centre = np.median(draws, axis=0)
            gaps = draws[:: max(len(draws) // (2 * _PROBES), 1)] - centre
        return Place(likelihood.coding, centre, gaps, likelihood.bends)

    def settled(self) -> "StandIn":
        """With the centre near the mode. Each pass is better than a step of Newton's, so few are needed."""
        found = self
        for _ in range(_MOST_PASSES):
            found = found.about(found.place(), thinning.SIZE // 3)
            if (distance := found.distance(found)) < _NEAR:
                return found
            if not distance < _ASTRAY * self.spec.totals.units:
                break
        raise Inexact("a few passes did not find its posterior's mode")

    def about(self, place: Place, size: int) -> "StandIn":
        """After one pass, which expands every row and chooses up to about `size` awkward ones."""
        own = replace(self.chosen, copies=np.ones(len(self.chosen)))
        unseen = float(np.minimum(place.misfits(self.spec.standing_in(own)), 1.0) @ (self.chosen.copies - 1))
        digest = self._pass(partial(place.digest, rate=size / max(unseen, _NEGLIGIBLE)), "Summarising")
        rows = self.spec.standing_in(chosen := self.first + digest.awkward)
        target = Target(rows, coding=place.coding, remainder=digest.quadratic - place.quadratic(rows))
        return replace(self, chosen=chosen, target=target, mode=self._climbed(target), whole=digest.quadratic)

    def _climbed(self, target: Target) -> Mode:
        """The last mode may be past a link's limit on a row that has only now been chosen."""
        cores, start = self.options.cores, self.mode
        try:
            if not np.isfinite(target.density(start.approximations)(start.peak.point)[0]):
                start = find_mode(Target(target.spec, coding=target.likelihood.coding), cores)
            return find_mode(target, cores, start=start)
        except (PmglmError, np.linalg.LinAlgError) as error:
            raise Inexact("no mode of its posterior was found") from error

    def log_weights(self, points: Floats) -> Floats:
        """The exact log-likelihood less this one, at each point, in one pass."""
        likelihood = self.target.likelihood
        assert likelihood.remainder is not None
        at_points = partial(heights, coding=likelihood.coding, points=points)
        own = summed(self.target.spec, at_points, "", self.options.cores) + likelihood.remainder(points)
        return self._pass(at_points, f"Trying {len(points):,} draws on") - own

    def _pass[T](self, function: Callable[[Spec, Ints], T], title: str) -> T:
        return summed(self.spec, function, title, self.options.cores, self.options.progressbar)


@np.errstate(all="ignore")
def _sampling_error(copies: Floats, target: Target, *modes: Mode) -> float:
    """How far the chosen rows may misjudge the log odds of two modes: by Horvitz and Thompson's variance."""
    batches = list(
        Likelihood(target.spec, target.likelihood.coding, merged=False).summand.batches(target.likelihood.size)
    )
    vectors = (probes(target, mode, 0)[0] for mode in modes)
    first, second = (np.concatenate([batch.kernel(batch.etas(vector))[0] for batch in batches]) for vector in vectors)
    return _NOISE * float(np.sqrt((first - second) ** 2 @ (1 - 1 / copies)))
