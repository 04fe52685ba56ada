"""The block of a group term: effects that are correlated within a level, and their default priors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.errors import PmglmError
from pmglm.links import LOGIT
from pmglm.numerics import ops
from pmglm.numerics.moments import moments
from pmglm.numerics.triangles import Triangle, products
from pmglm.priors import LKJ, Fixed, Prior
from pmglm.terms.base import Site
from pmglm.terms.blocks import Draws, Hyper, LevelBlock, Streams
from pmglm.terms.kin import Kin
from pmglm.terms.variables import Variable


@dataclass(frozen=True)
class Names:
    """What the effects of one covariance matrix are called. Those of several formulas each carry their own prefix."""

    factor: str
    effects: tuple[tuple[str, str], ...]  # the prefix of each one's formula, and its name there

    @classmethod
    def of(cls, sites: Sequence[Site]) -> Self:
        """All the effects of the terms at these sites."""
        effects = tuple((site.prefix, effect) for site in sites for effect in site.looked_up[0].effects)
        return cls(sites[0].looked_up[0].factor, effects)

    @property
    def prefix(self) -> str:
        """That of the correlations: their formula's, if they have only one."""
        first, *others = {prefix for prefix, _ in self.effects}
        return "" if others else first

    @property
    def sds(self) -> list[str]:
        return [f"{prefix}sd({effect}|{self.factor})" for prefix, effect in self.effects]

    @property
    def key(self) -> str:
        """That of the prior on all the correlations."""
        return f"{self.prefix}cor({self.factor})"

    @property
    def correlations(self) -> list[str]:
        """Row by row, below the diagonal, and without `prefix`."""
        names = [prefix.removeprefix(self.prefix) + effect for prefix, effect in self.effects]
        return [f"cor({first},{second}|{self.factor})" for i, second in enumerate(names) for first in names[:i]]


def default_sds(site: Site, x: Floats) -> Floats:
    """The prior mean of the sd of each of a term's effects, whose columns these are."""
    spreads = moments(x, site.weights)[1]
    sizes = site.unit / len(spreads) / spreads  # the term's sds add up to one unit, on average
    if (
        site.looked_up[0].effects[0] == "1"
    ):  # it is at x = 0, and the slopes fan out over any gap from the data to there
        used = x[site.weights > 0]
        gaps = np.maximum(0, np.maximum(used.min(axis=0), -used.max(axis=0)))
        sizes[0] *= math.hypot(1, *(gaps / spreads)[1:])
    return sizes


@dataclass(frozen=True, eq=False, kw_only=True)
class Effects(LevelBlock):
    """Effects that are correlated within a level.

    The hyperparameters are the sds and then, row by row, the canonical partial correlations moved to (0, 1).
    Independent beta priors on those give the LKJ distribution (Lewandowski, Kurowicka and Joe 2009, section 2.4).
    If they span several formulas, rows look them up through the shares of `tags.py`, and `lookup` is the first one's.
    """

    sds: tuple[Variable, ...]
    correlations: tuple[Variable, ...]  # row by row, below the diagonal
    lkj: Mapping[str, LKJ | Fixed]  # by its key; empty for one effect
    kin: Kin | None = None  # if the levels are related

    @classmethod
    def of(cls, site: Site, names: Names, sizes: Floats) -> Self:
        """At the first site of these effects, whose sds have these prior means by default."""
        levels, g, width = site.looked_up[0], names.factor, len(sizes)
        kin = Kin.of(levels, levels.relation) if levels.relation else None
        sizes = sizes / math.sqrt(kin.variance) if kin else sizes
        hypers = [site.sd(label, float(size)) for label, size in zip(names.sds, sizes, strict=True)]
        lkj = {names.key: _correlation_prior(site, names)} if width > 1 else {}
        for label, j in zip(names.correlations, np.tril_indices(width, -1)[1].tolist(), strict=True):
            partial, prior = Variable.scalar(f"{names.prefix}partial_{label}"), _partial_prior(lkj[names.key], j, width)
            hypers.append(Hyper(partial, prior, 0.5, LOGIT, False, stand_in=Variable.scalar(names.prefix + label)))
        return cls(
            hypers=tuple(hypers),
            variables=tuple(Variable.by_level(f"{p}{n}|{g}", f"{g}_level", levels.levels) for p, n in names.effects),
            lookup=site.lookup,
            effects=tuple(range(width)),
            kin=kin,
            sds=tuple(hyper.variable for hyper in hypers[:width]),
            correlations=tuple(hyper.stand_in for hyper in hypers if hyper.stand_in),
            lkj=lkj,
        )

    @property
    def derived(self) -> tuple[Variable, ...]:
        return self.correlations

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return scaled(hypers, _correlation_root(hypers))

    @classmethod
    def derive(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> list[Real]:
        return products(_correlation_root(hypers))

    @property
    def priors(self) -> dict[str, Any]:
        return {**super().priors, **self.lkj}

    @property
    def fixed(self) -> dict[str, float]:
        common = [prior.value for prior in self.lkj.values() if isinstance(prior, Fixed)]
        return super().fixed | {variable.label: value for value in common for variable in self.correlations}

    def log_priors(self, draws: Draws) -> dict[str, Floats]:
        found = super().log_priors(draws)
        for lkj in (prior for prior in self.lkj.values() if isinstance(prior, LKJ)):
            matrix = self._matrix(draws, [hyper.stand_in for hyper in self.hypers if hyper.stand_in])
            found[self.correlations[0].label] = (lkj.eta - 1) * np.linalg.slogdet(matrix)[1]
        return found

    def _matrix(self, draws: Draws, below: Sequence[Variable]) -> Floats:
        """For each draw, the correlation matrix that has these variables below its diagonal."""
        matrix = np.tile(np.eye(self.width), (draws.size, 1, 1))
        for i, j, variable in zip(*np.tril_indices(self.width, -1), below, strict=True):
            matrix[:, i, j] = matrix[:, j, i] = draws.flat(variable)[0]
        return matrix

    def population_root(self, draws: Draws) -> Floats:
        def compute() -> Floats:
            sds = np.concatenate([draws.flat(variable) for variable in self.sds])
            matrix = self._matrix(draws, self.correlations) + 1e-14 * np.eye(self.width)
            return sds.T[:, :, None] * np.linalg.cholesky(matrix * (self.kin.variance if self.kin else 1.0))

        return draws.once(self, compute)

    # ---- what related levels say of each other

    @property
    def mixing(self) -> Floats | None:
        return self.kin.mixing if self.kin else None

    def unseen(self, draws: Draws, level: str, rng: Streams) -> Floats:
        if not (kin := self.kin):
            return self.fresh(draws, level, rng)

        def unmixed() -> Floats:
            """Width x labels x draws: the independent effects behind all of the matrix's levels."""
            others = [self.fresh(draws, label, rng) / math.sqrt(kin.variance) for label in kin.others]
            return np.hstack([[kin.unmixing @ draws.flat(v) for v in self.variables], np.stack(others, axis=1)])

        return kin.row(level) @ draws.once((self, "unmixed"), unmixed)

    def given_others(self, draws: Draws, codes: Ints) -> tuple[Sequence[Real], Real]:
        if not self.kin:
            return super().given_others(draws, codes)
        means, variances = zip(*(self.kin.given_others(draws.flat(v), codes) for v in self.variables), strict=True)
        return means, variances[0] / self.kin.variance

    def typical_whitening(self, draws: Draws) -> sparse.csr_array | None:
        return self.kin and self.kin.whitening(self.population_root(draws).mean(axis=0) / math.sqrt(self.kin.variance))


def _correlation_prior(site: Site, names: Names) -> LKJ | Fixed:
    """An LKJ, or the one value of every correlation. A lone correlation also answers to its own label."""
    own = [names.prefix + label for label in names.correlations if names.prefix + label in site.choices]
    if own and len(names.effects) > 2:
        raise PmglmError(
            f"{own[0]!r} cannot be set alone, as it limits the term's other correlations. A number for {names.key!r} "
            "fixes them all at one value; or split the term, as in (1 + x | g) + (0 + z | g)."
        )
    return site.choices.find(names.key, *own, also=LKJ, domain=(-1 / (len(names.effects) - 1), 1.0)) or LKJ()


def _partial_prior(prior: LKJ | Fixed, given: int, width: int) -> Prior | Fixed:
    """That of a partial correlation given this many effects, moved to (0, 1)."""
    if isinstance(prior, Fixed):
        return Fixed((1 + prior.value / (1 + given * prior.value)) / 2)
    shape = prior.eta + (width - 2 - given) / 2
    return Prior("Beta", alpha=shape, beta=shape)


def width_of(hypers: Sequence[Real]) -> int:
    return int((2 * len(hypers)) ** 0.5)  # there are width (width + 1) / 2 of them


def scaled(sds: Sequence[Real], root: Triangle) -> Triangle:
    return [[sd * entry for entry in row] for sd, row in zip(sds, root, strict=False)]


def _correlation_root(hypers: Sequence[Real]) -> Triangle:
    """Each partial correlation takes its share of the length that is left to its row."""
    partials, rows = iter(hypers[width_of(hypers) :]), []
    for i in range(width_of(hypers)):
        left, row = 1.0, []
        for _ in range(i):
            share = next(partials)
            row.append(left * (2 * share - 1))
            left = left * 2 * ops.sqrt(share * (1 - share))
        rows.append([*row, left])
    return rows
