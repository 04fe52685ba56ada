"""Group terms, as in `(1 + x | g)`: effects that vary by level, drawn from one normal population."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.errors import PmglmError
from pmglm.formula import limits
from pmglm.formula.algebra import Algebra, Product, term_name
from pmglm.formula.coding import Coder
from pmglm.formula.grouping import grouping_factor
from pmglm.formula.matrices import Span, assemble, differentiate
from pmglm.formula.relations import relation_name
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind
from pmglm.links import LOGIT, POSITIVE
from pmglm.numerics import ops
from pmglm.numerics.moments import moments
from pmglm.numerics.triangles import Triangle, cholesky, products
from pmglm.priors import LKJ, Fixed, Prior
from pmglm.terms.base import Levels, Lookup, Site, Term
from pmglm.terms.blocks import Block, Draws, Hyper, LevelBlock, Streams
from pmglm.terms.kin import Kin
from pmglm.terms.variables import Variable

_FAR = 3  # sds between 0 and a column's nearest value
_NEAR = 0.05  # sds: so small a move of the priors changes no result, and is not made


@dataclass(frozen=True)
class GroupTerm(Term):
    effects: tuple[Product, ...]
    factor: Product
    correlated: bool  # False for ||
    matrix: str | None = None  # the key of the levels' known covariance

    syntax = ("|", "||")

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        effects, factors = algebra.products(node.args[0], intercept=True), algebra.products(node.args[1])
        if not effects or not factors or () in factors:
            raise PmglmError(f"({node.text}) needs an effect and a grouping factor, as in (1 | g).")
        algebra.require_plain([*effects, *factors], f"inside ({node.text})")
        return [cls(effects, own, node.kind == "|", matrix) for own, matrix in (_related(f, algebra) for f in factors)]

    @classmethod
    def withheld(cls, node: Node) -> Iterable[Node]:
        return node.args[-1:]

    @property
    def relations(self) -> tuple[str, ...]:
        return (self.matrix,) if self.matrix else ()

    def reads(self) -> Iterable[tuple[Node, str]]:
        yield from ((node, "predictor") for effect in self.effects for node in effect)
        yield from ((node, "group") for node in self.factor)

    @property
    def grouping(self) -> Product:
        return self.factor

    # ---- on any rows

    def lookup(self, coder: Coder) -> tuple[Levels, Lookup]:
        scope, own = coder.scope, Coder(coder.scope)
        name, factor = term_name(self.factor), grouping_factor(self.factor, scope)
        if len(factor.levels) < 2:
            raise PmglmError(
                f"The grouping factor {name} has one level, {factor.levels[0]!r}, so there is no variation "
                "between groups to learn. Remove its group term."
            )
        x, labels, spans = assemble([own.product(effect) for effect in self.effects], own)
        if self.correlated and len(labels) > limits.CORRELATED_EFFECTS:
            raise PmglmError(
                f"The group term for {name} has {len(labels)} correlated effects and the limit is "
                f"{limits.CORRELATED_EFFECTS}. Write || in place of | to make them independent."
            )
        effects = tuple("1" if label == "Intercept" else label for label in labels)
        for effect in effects:
            if not coder.take((frozenset(self.factor), effect)):
                raise PmglmError(
                    f"The effect ({effect} | {name}) is given twice. A group term has an intercept "
                    f"unless it starts with 0, so write (1 | {name}) + (0 + x | {name})."
                    + f" For independent effects beside those of gr(), write (1 | C({name}))."
                    * bool(scope.relations)
                )
        if self.correlated and "1" in effects:
            origins = scope.learn(f"origins of {effects} by {name}", lambda: _origins(x, scope.weights))
            x -= origins
            moved = [f"{label}={origin:.15g}" for label, origin in zip(labels, origins, strict=True) if origin]
            effects = (f"1 at {' and '.join(moved)}", *effects[1:]) if moved else effects
        relation = scope.relations[self.matrix] if self.matrix else None
        written = f"gr({name}, cov={self.matrix})" if self.matrix else name
        text = f"({' + '.join(effects)} {'|' if self.correlated else '||'} {written})"
        return Levels(text, name, factor.levels, effects, True, spans, relation), Lookup(factor.codes, x, factor.unseen)

    def lookup_slopes(self, rows: Lookup, column: str, scope: Scope) -> Floats:
        coder = Coder(scope)
        return differentiate([coder.product(effect) for effect in self.effects], column, scope)

    # ---- priors

    def blocks(self, site: Site) -> Iterator[Block]:
        levels, rows = site.looked_up
        effects, x = levels.effects, rows.x
        place = _place(site, levels, rows) if self.correlated and len(effects) > 1 else None
        x = x @ np.array(place["basis"]) if place else x
        spreads = moments(x, site.weights)[1]
        sizes = site.unit / len(effects) / spreads  # the term's sds add up to one unit, on average
        if effects[0] == "1":  # it is at x = 0, and the slopes fan out over any gap from the data to there
            gaps = np.maximum(0, np.maximum(x.min(axis=0), -x.max(axis=0)))
            sizes[0] *= math.hypot(1, *(gaps / spreads)[1:])
        kin = Kin.of(levels, levels.relation) if levels.relation else None
        sizes /= math.sqrt(kin.variance) if kin else 1.0
        everything = tuple(range(len(effects)))
        for chosen in [everything] if self.correlated else [(k,) for k in everything]:
            block = replace(_Effects.of(site, levels, chosen, sizes), kin=kin)
            yield _AnchoredEffects.at(place, block) if place else block


def _related(factor: Product, algebra: Algebra) -> tuple[Product, str | None]:
    """The factor inside any gr(g, cov=A), and the name of that matrix."""
    if not any(node.calls("gr") for node in factor):
        return factor, None
    call = next(node for node in factor if node.calls("gr"))
    inside, cov = bind(call, "g", "cov")
    factors = algebra.products(inside)
    if len(factor) > 1 or len(factors) != 1 or not factors[0]:
        raise PmglmError(f"{call.text} must stand alone after the bar, and hold one factor, as in (1 | gr(g, cov=A)).")
    algebra.require_plain(factors, f"inside {call.text}")
    return factors[0], cov and relation_name(cov, call)


def _origins(x: Floats, weights: Floats | None) -> list[float]:
    """Where to report the groups' intercepts: at 0 or, for a column far from 0 such as a year, at a round mean.

    The likelihood is the same either way. But an intercept that is extrapolated far is almost perfectly
    correlated with the slope, and its sd says nothing of the groups.
    """
    origins = []
    for column in x.T:
        mean = np.average(column, weights=weights)
        sd = np.sqrt(np.average((column - mean) ** 2, weights=weights))
        used = column if weights is None else column[weights > 0]
        far = np.ptp(used) > 0 and max(used.min(), -used.max()) > _FAR * sd
        origins.append(round(float(mean), -int(np.floor(np.log10(sd)))) if far else 0.0)
    return origins


@dataclass(frozen=True, eq=False, kw_only=True)
class _Effects(LevelBlock):
    """Effects that are correlated within a level.

    The hyperparameters are the sds and then, row by row, the canonical partial correlations moved to (0, 1).
    Independent beta priors on those give the LKJ distribution (Lewandowski, Kurowicka and Joe 2009, section 2.4).
    """

    sds: tuple[Variable, ...]
    correlations: tuple[Variable, ...]  # row by row, below the diagonal
    lkj: Mapping[str, LKJ | Fixed]  # by its key; empty for one effect
    kin: Kin | None = None  # if the levels are related

    @classmethod
    def of(cls, site: Site, levels: Levels, effects: tuple[int, ...], sizes: Floats) -> Self:
        names, g, width = [levels.effects[k] for k in effects], levels.factor, len(effects)
        hypers = [site.sd(f"{site.prefix}sd({levels.effects[k]}|{g})", float(sizes[k])) for k in effects]
        key = f"{site.prefix}cor({g})"
        labels = _correlation_labels(names, g)
        lkj = {key: _correlation_prior(site, key, labels, width)} if width > 1 else {}
        for label, j in zip(labels, np.tril_indices(width, -1)[1].tolist(), strict=True):
            partial, prior = Variable.scalar(f"{site.prefix}partial_{label}"), _partial_prior(lkj[key], j, width)
            hypers.append(Hyper(partial, prior, 0.5, LOGIT, False, stand_in=Variable.scalar(site.prefix + label)))
        return cls(
            hypers=tuple(hypers),
            variables=tuple(Variable.by_level(f"{site.prefix}{n}|{g}", f"{g}_level", levels.levels) for n in names),
            lookup=site.lookup,
            effects=effects,
            sds=tuple(hyper.variable for hyper in hypers[:width]),
            correlations=tuple(hyper.stand_in for hyper in hypers if hyper.stand_in),
            lkj=lkj,
        )

    @property
    def derived(self) -> tuple[Variable, ...]:
        return self.correlations

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return _scaled(hypers, _correlation_root(hypers))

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


def _correlation_labels(effects: Sequence[str], factor: str) -> list[str]:
    """Row by row, below the diagonal."""
    return [f"cor({first},{second}|{factor})" for i, second in enumerate(effects) for first in effects[:i]]


def _correlation_prior(site: Site, key: str, labels: list[str], width: int) -> LKJ | Fixed:
    """An LKJ, or the one value of every correlation. A lone correlation also answers to its own label."""
    own = [site.prefix + label for label in labels if site.prefix + label in site.choices]
    if own and width > 2:
        raise PmglmError(
            f"{own[0]!r} cannot be set alone, as it limits the term's other correlations. A number for {key!r} fixes "
            "them all at one value; or split the term, as in (1 + x | g) + (0 + z | g)."
        )
    return site.choices.find(key, *own, also=LKJ, domain=(-1 / (width - 1), 1.0)) or LKJ()


def _partial_prior(prior: LKJ | Fixed, given: int, width: int) -> Prior | Fixed:
    """That of a partial correlation given this many effects, moved to (0, 1)."""
    if isinstance(prior, Fixed):
        return Fixed((1 + prior.value / (1 + given * prior.value)) / 2)
    shape = prior.eta + (width - 2 - given) / 2
    return Prior("Beta", alpha=shape, beta=shape)


def _width(hypers: Sequence[Real]) -> int:
    return int((2 * len(hypers)) ** 0.5)  # there are width (width + 1) / 2 of them


def _scaled(sds: Sequence[Real], root: Triangle) -> Triangle:
    return [[sd * entry for entry in row] for sd, row in zip(sds, root, strict=False)]


def _correlation_root(hypers: Sequence[Real]) -> Triangle:
    """Each partial correlation takes its share of the length that is left to its row."""
    partials, rows = iter(hypers[_width(hypers) :]), []
    for i in range(_width(hypers)):
        left, row = 1.0, []
        for _ in range(i):
            share = next(partials)
            row.append(left * (2 * share - 1))
            left = left * 2 * ops.sqrt(share * (1 - share))
        rows.append([*row, left])
    return rows


# ---- priors that do not depend on a column's origin
#
# The intercept's sd, and its correlation with a slope, depend on where the slope's column is 0. Priors on those would
# move with the column's origin. So they apply to other effects a, at a place that moves with the data, and the
# effects as they are reported are `basis @ a`.


def _place(site: Site, levels: Levels, rows: Lookup) -> Mapping[str, Any] | None:
    """The `basis`, and `words` for it. None if the priors apply to the effects as reported, as the user's do."""
    keys = [f"{site.prefix}sd({effect}|{levels.factor})" for effect in levels.effects]

    def compute() -> Mapping[str, Any] | None:
        used = site.weights > 0
        basis, places = _basis(levels, rows.x[used], rows.codes[used], site.weights[used])
        moved = [key for key, row in zip(keys, basis, strict=True) if np.count_nonzero(row) > 1]
        correlations = (f"cor({levels.factor})", *_correlation_labels(levels.effects, levels.factor))
        chosen = any(key in site.choices for key in (*moved, *(site.prefix + label for label in correlations)))
        if not places or chosen or any(site.choices.fixed(key, domain=POSITIVE) for key in keys):
            return None
        return {"basis": basis.tolist(), "words": "with " + " and ".join(places)}

    return site.choices.learn(keys[0], compute)


def _basis(levels: Levels, x: Floats, codes: np.ndarray, weights: Floats) -> tuple[Floats, list[str]]:
    """A column's place is its lowest value if most groups have that as a common baseline, as with visits or an
    indicator, and otherwise its mean. A square or a product has its margins taken out, since a move adds them to it."""
    spreads, roots = moments(x, weights)[1], np.sqrt(weights)[:, None]
    basis, places = np.eye(x.shape[1]), []
    level: list[int] = []  # the columns that add up to 1
    earlier: dict[int, set[str]] = {}
    for span in sorted(levels.spans, key=_simplest_first):
        own, variables = list(span.columns), set(span.variables)
        if not level and np.all(x[:, own].sum(axis=1) == 1):
            level = own
        elif margins := [j for j, other in earlier.items() if other <= variables and j not in level]:
            both = [*level, *margins]
            explained = np.linalg.lstsq(x[:, both] / spreads[both] * roots, x[:, own] * roots)[0]
            basis[np.ix_(both, own)] = -explained / spreads[both, None]
            places.append(f"{span.name} less its margins")
        elif level:
            for j in own:
                shared = len(np.unique(codes[x[:, j] == x[:, j].min()])) >= len(np.unique(codes)) / 2
                origin = x[:, j].min() if shared else np.average(x[:, j], weights=weights)
                if abs(origin) > _NEAR * spreads[j]:
                    basis[level, j] = -origin
                    places.append(f"{levels.effects[j]} at its {'lowest' if shared else 'mean'}")
        earlier |= dict.fromkeys(own, variables)
    return basis, places


def _simplest_first(span: Span) -> tuple[int, bool]:
    return len(span.variables), span.name not in span.variables


@dataclass(frozen=True, eq=False, kw_only=True)
class _AnchoredEffects(_Effects):
    """The hyperparameters are those of a. The sds and correlations as they are reported are derived."""

    place: Mapping[str, Any]

    @classmethod
    def at(cls, place: Mapping[str, Any], block: _Effects) -> Self:
        def renamed(variable: Variable) -> Variable:
            return replace(Variable.scalar(f"anchored_{variable.label}"), summarised=False)

        hypers = tuple(
            replace(h, stand_in=renamed(h.stand_in)) if h.stand_in else replace(h, variable=renamed(h.variable))
            for h in block.hypers
        )
        return cls(**vars(replace(block, hypers=hypers)), place=place)

    @property
    def data(self) -> Mapping[str, Floats]:
        return {f"basis {i} {j}": np.array(entry) for (i, j), entry in np.ndenumerate(self.place["basis"])}

    @property
    def derived(self) -> tuple[Variable, ...]:
        return *(hyper.stand_in for hyper in self.hypers if hyper.stand_in), *self.sds, *self.correlations

    @classmethod
    def derive(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> list[Real]:
        anchored, span = _Effects.factor(hypers, data), range(_width(hypers))
        rows = [[sum(data[f"basis {i} {k}"] * anchored[k][j] for k in span[j:]) for j in span] for i in span]
        sds = [ops.sqrt(sum(entry * entry for entry in row)) for row in rows]
        return [*_Effects.derive(hypers, data), *sds, *products(_scaled([1 / sd for sd in sds], rows))]

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return cls.factor_given(hypers, cls.derive(hypers, data), data)

    @classmethod
    def factor_given(cls, hypers: Sequence[Real], derived: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        reported, width = derived[-len(hypers) :], _width(hypers)
        below = iter(reported[width:])
        return _scaled(reported, cholesky([[*(next(below) for _ in range(i)), 1.0] for i in range(width)]))

    def described(self) -> list[tuple[str, str]]:
        return [(key, f"{text}, {self.place['words']}") for key, text in super().described()]
