"""Group terms, as in `(1 + x | g)`: effects that vary by level, drawn from one normal population."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.formula import limits
from pmglm.formula.algebra import Algebra, Product, term_name
from pmglm.formula.coding import Coder
from pmglm.formula.grouping import grouping_factor
from pmglm.formula.matrices import assemble, differentiate
from pmglm.formula.relations import relation_name
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind
from pmglm.terms.anchoring import correlated_effects
from pmglm.terms.base import Levels, Lookup, Site, Term
from pmglm.terms.blocks import Block
from pmglm.terms.effects import Effects, Names, default_sds
from pmglm.terms.tags import Tagged

_FAR = 3  # sds between 0 and a column's nearest value


@dataclass(frozen=True)
class GroupTerm(Term):
    effects: tuple[Product, ...]
    factor: Product
    correlated: bool  # False for ||
    matrix: str | None = None  # the key of the levels' known covariance
    tag: Node | None = None  # as in (1 | tag | g)

    syntax = ("|", "||")

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        left, tag = _untagged(node)
        effects, factors = algebra.products(left, intercept=True), algebra.products(node.args[1])
        if not effects or not factors or () in factors:
            raise PmglmError(f"({node.text}) needs an effect and a grouping factor, as in (1 | g).")
        algebra.require_plain([*effects, *factors], f"inside ({node.text})")
        related = [_related(factor, algebra) for factor in factors]
        if tag and any(matrix for _, matrix in related):
            raise PmglmError(
                f"In ({node.text}), effects with a known covariance cannot also be correlated across formulas. "
                f"Leave out the tag {tag.text}, or the matrix."
            )
        return [cls(effects, own, node.kind == "|", matrix, tag) for own, matrix in related]

    @classmethod
    def withheld(cls, node: Node) -> Iterable[Node]:
        return node.args[-1:]

    @property
    def relations(self) -> tuple[str, ...]:
        return (self.matrix,) if self.matrix else ()

    @property
    def own_names(self) -> tuple[Node, ...]:
        return (self.tag,) if self.tag else ()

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
        bars = f"| {self.tag.text} |" if self.tag else "|" if self.correlated else "||"
        text = f"({' + '.join(effects)} {bars} {written})"
        return Levels(text, name, factor.levels, effects, True, spans, relation), Lookup(factor.codes, x, factor.unseen)

    def lookup_slopes(self, rows: Lookup, column: str, scope: Scope) -> Floats:
        coder = Coder(scope)
        return differentiate([coder.product(effect) for effect in self.effects], column, scope)

    # ---- priors

    def blocks(self, site: Site) -> Iterator[Block]:
        if self.tag:
            yield Tagged(hypers=(), lookup=site.lookup, tag=str(self.tag.value), site=site)
        elif self.correlated:
            yield correlated_effects([site])
        else:
            names, sizes = Names.of([site]), default_sds(site, site.looked_up[1].x)
            for k, effect in enumerate(names.effects):
                yield replace(Effects.of(site, replace(names, effects=(effect,)), sizes[[k]]), effects=(k,))


def _untagged(node: Node) -> tuple[Node, Node | None]:
    """What stands before the first bar, and any tag between two bars."""
    left = node.args[0]
    if left.kind not in GroupTerm.syntax or not node.text.startswith(left.text):  # in brackets, it is a term
        return left, None
    effects, tag = left.args
    if "||" in (node.kind, left.kind):
        raise PmglmError(
            f"In ({node.text}), a tag makes effects correlated and || makes them independent. Use single bars, "
            "or give each effect a tag of its own, as in (1 | p | g) + (0 + x | q | g)."
        )
    if tag.kind not in ("name", "literal") or effects.kind in GroupTerm.syntax:
        raise PmglmError(f"In ({node.text}), only a tag may stand between two bars: one word, as in (1 + x | p | g).")
    return effects, tag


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
