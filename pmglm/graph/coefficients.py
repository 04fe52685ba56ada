"""A formula's coefficients, as one random vector under the priors of its columns.

The vector is the coefficients as they are reported, so draws from any sampler can be given back to PyMC.
Its transform centres the columns and whitens them by the guessed information.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from pmglm.arrays import Floats, Real
from pmglm.families.laws import FreeLaw, Parents, add_free
from pmglm.geometry.centring import centre_and_scale
from pmglm.geometry.curvature import coefficient_root
from pmglm.geometry.ranges import Range
from pmglm.geometry.start import limits
from pmglm.graph.guesses import Guess
from pmglm.graph.scalars import constant, prior_density
from pmglm.links import REAL
from pmglm.priors import Prior, from_pymc
from pmglm.spec import Part, Spec

_BOUNDED_STEP = 0.3


@dataclass(frozen=True, eq=False)
class _Group:
    """Elements whose priors differ only in their numbers. Under a horseshoe, sigma is the parent "sd"."""

    name: str
    positions: Real
    arguments: dict[str, Real]
    bounds: Range
    information: Real = None  # only under a horseshoe, as is the next
    peak: Real = None  # of each one's likelihood, roughly

    def given(self, parents: Parents) -> dict[str, Real]:
        return self.arguments if self.information is None else {"sigma": parents["sd"]}

    def from_line(self, t: Real, parents: Parents) -> tuple[Real, Real]:
        if self.information is None:
            return self.bounds.from_line(t)
        centre, scale = centre_and_scale(0.0, parents["sd"], self.information, self.peak)
        return centre + scale * t, pt.log(scale)

    def to_line(self, x: Real, parents: Parents) -> Real:
        if self.information is None:
            return self.bounds.to_line(x)
        centre, scale = centre_and_scale(0.0, parents["sd"], self.information, self.peak)
        return (x - centre) / scale

    def non_centring(self, parents: Parents) -> Real:
        zeros = pt.zeros(self.positions.shape)
        return zeros if self.information is None else self.from_line(zeros, parents)[1]


@dataclass(frozen=True, eq=False)
class _Coefficients(FreeLaw):
    """The intercept at the means is element 0, plus `to_means @ vector`, plus the parent "others"."""

    groups: list[_Group]
    centre: Real
    root: Real  # upper triangular
    log_root: Real  # of its diagonal
    to_means: Real  # None unless the intercept is sampled at the means
    anchored: bool
    mixing: Real  # `Joint.mixing` over the whole vector, and its centre; None if the priors are independent
    prior_centre: Real

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.groups[0].name if len({group.name for group in self.groups}) == 1 else "Priors"

    def _joined(self, pieces: list[Real]) -> Real:
        if len(pieces) == 1:
            return pieces[0]
        whole = pt.zeros_like(self.centre)
        for group, piece in zip(self.groups, pieces, strict=True):
            whole = whole[group.positions].set(piece)
        return whole

    def _split(self, whole: Real) -> list[tuple[_Group, Real]]:
        return [(group, whole if len(self.groups) == 1 else whole[group.positions]) for group in self.groups]

    def _moved(self, vector: Real, parents: Parents, sign: float) -> Real:
        """With the intercept moved to the means (sign 1), or back from them."""
        if self.to_means is None:
            return vector
        return vector[0].inc(sign * ((self.to_means * vector).sum() + parents.get("others", 0.0)))

    def draw(self, parents: Parents) -> Real:
        drawn = self._joined(
            [from_pymc.find(g.name).dist(**g.given(parents), size=g.positions.shape) for g in self.groups]
        )
        if self.mixing is not None:
            drawn = self.prior_centre + pt.linalg.solve_triangular(self.mixing, drawn - self.prior_centre, lower=False)
        return self._moved(drawn, parents, -1.0) if self.anchored else drawn

    def log_density(self, value: Real, parents: Parents) -> Real:
        value = self._moved(value, parents, 1.0) if self.anchored else value
        jacobian = 0.0
        if self.mixing is not None:
            value = self.prior_centre + self.mixing @ (value - self.prior_centre)
            jacobian = pt.log(pt.diagonal(self.mixing))
        return jacobian + self._joined([prior_density(g.name, x, g.given(parents)) for g, x in self._split(value)])

    def origin(self, parents: Parents) -> Real:
        return pt.zeros_like(self.centre)

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        pairs = [group.from_line(t, parents) for group, t in self._split(self.centre + self.root @ v)]
        values, jacobians = (self._joined(list(pieces)) for pieces in zip(*pairs, strict=True))
        return self._moved(values, parents, -1.0), jacobians + self.log_root

    def to_free(self, value: Real, parents: Parents) -> Real:
        pieces = [group.to_line(x, parents) for group, x in self._split(self._moved(value, parents, 1.0))]
        return pt.linalg.solve_triangular(self.root, self._joined(pieces) - self.centre, lower=False)

    def non_centring(self, v: Real, parents: Parents) -> Real:
        return self._joined([group.non_centring(parents) for group in self.groups]) if "sd" in parents else 0.0


def column_information(spec: Spec, part: Part, guess: Guess, columns: list[int]) -> Floats:
    """The guessed information on each of these columns' coefficients."""
    return guess.information @ np.square(part.predictor(spec.rows).x[:, columns] - part.means[columns])


def add_coefficients(
    name: str,
    dim: str | None,
    spec: Spec,
    part: Part,
    columns: list[int],
    guess: Guess,
    **parents: Real,
) -> Real:
    """Add the coefficients of these columns.

    The parent "sd" holds the prior sds of those under a horseshoe, in order. The parent "others" is what the
    part's remaining columns add to the predictor at their means.
    """
    priors = [part.priors[j] for j in columns]
    free = np.array([prior is not None and prior.support == REAL for prior in priors])
    intercept = part.intercept if columns[0] == 0 and free[0] else None  # it is sampled at the means
    start, centred = guess.coefficients[columns], intercept is not None
    if intercept:
        start[0] += intercept.to_means @ guess.coefficients
    centre = [0.0 if p is None else Range.of(p.support).to_line(x) for p, x in zip(priors, start, strict=True)]
    root = np.diag([1.0 if prior is None else _BOUNDED_STEP for prior in priors])
    if free.any():
        root[np.ix_(free, free)] = _root(spec, part, np.array(columns)[free], guess, centred)
    law = _Coefficients(
        _groups(spec, part, columns, guess),
        constant(np.array(centre)),
        constant(root),
        constant(np.log(np.diag(root))),
        constant(intercept.to_means[columns]) if intercept else None,
        bool(intercept and intercept.prior_at_means),
        *((constant(array) for array in part.joint.over(columns)) if part.joint else (None, None)),
    )
    return add_free(name, law, {key: x for key, x in parents.items() if centred or key != "others"}, dim)


def _groups(spec: Spec, part: Part, columns: list[int], guess: Guess) -> list[_Group]:
    kinds: dict[object, list[int]] = defaultdict(list)
    for k, j in enumerate(columns):
        prior = part.priors[j]
        assert prior is None or isinstance(prior, Prior)
        kinds[prior and (prior.name, *sorted(prior.values), *np.isfinite(prior.support))].append(k)
    groups = []
    for kind, positions in kinds.items():
        chosen, where = [columns[k] for k in positions], constant(np.array(positions))
        if kind is None:
            information = constant(column_information(spec, part, guess, chosen))
            groups.append(
                _Group("Normal", where, {}, Range.of(REAL), information, constant(guess.coefficients[chosen]))
            )
            continue
        priors = [prior for j in chosen if isinstance(prior := part.priors[j], Prior)]
        arguments = {key: constant(np.array([float(p.values[key]) for p in priors])) for key in priors[0].values}
        ends = (constant(end) if np.isfinite(end[0]) else None for end in np.transpose([p.support for p in priors]))
        groups.append(_Group(priors[0].name, where, arguments, Range(*ends)))
    return groups


def _root(spec: Spec, part: Part, columns: np.ndarray, guess: Guess, centred: bool) -> Floats:
    """A square root of the guessed covariance, small enough that PyMC's jitter cannot cross a constraint."""
    x = part.predictor(spec.rows).x[:, columns]
    if part.intercept:
        x = x - centred * part.intercept.means[columns]
    elif spec.intercepts_of(part):
        x = x - part.means[columns]
    root = coefficient_root(part, columns.tolist(), x, guess.information)
    if limits(part) != REAL:
        (low, high), here = limits(part), part.eta(part.predictor(spec.rows), guess.coefficients)
        reach = abs(x @ root).sum(axis=1) / abs(np.minimum(here - low, high - here))
        root /= max(1.0, 1.1 * reach[spec.weights > 0].max(initial=0))
    return root
