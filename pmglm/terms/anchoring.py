"""Priors on correlated group effects that do not depend on a column's origin.

The intercept's sd, and its correlation with a slope, depend on where the slope's column is 0. Priors on those would
move with the column's origin. So they apply to other effects a, at a place that moves with the data, and the
effects as they are reported are `basis @ a`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg

from pmglm.arrays import Floats, Real
from pmglm.formula.matrices import Span
from pmglm.links import POSITIVE
from pmglm.numerics import ops
from pmglm.numerics.moments import moments
from pmglm.numerics.triangles import Triangle, cholesky, products
from pmglm.terms.base import Site
from pmglm.terms.effects import Effects, Names, default_sds, scaled, width_of
from pmglm.terms.variables import Variable

_NEAR = 0.05  # sds: so small a move of the priors changes no result, and is not made


def correlated_effects(sites: Sequence[Site]) -> Effects:
    """One block for all the effects of the group terms at these sites."""
    names, columns = Names.of(sites), [site.looked_up[1].x for site in sites]
    place = _place(sites, names) if len(names.effects) > 1 else None
    if place:
        columns = np.hsplit(
            np.hstack(columns) @ np.array(place["basis"]), np.cumsum([x.shape[1] for x in columns[:-1]])
        )
    block = Effects.of(sites[0], names, np.concatenate(list(map(default_sds, sites, columns))))
    return AnchoredEffects.at(place, block) if place else block


def _place(sites: Sequence[Site], names: Names) -> Mapping[str, Any] | None:
    """The `basis`, and `words` for it. None if the priors apply to the effects as reported, as the user's do."""
    choices, keys = sites[0].choices, names.sds

    def compute() -> Mapping[str, Any] | None:
        bases, each = zip(*map(_basis, sites), strict=True)
        basis, places = linalg.block_diag(*bases), dict.fromkeys(place for own in each for place in own)
        moved = [key for key, row in zip(keys, basis, strict=True) if np.count_nonzero(row) > 1]
        chosen = any(key in choices for key in (*moved, names.key, *(names.prefix + c for c in names.correlations)))
        if not places or chosen or any(choices.fixed(key, domain=POSITIVE) for key in keys):
            return None
        return {"basis": basis.tolist(), "words": "with " + " and ".join(places)}

    return choices.learn(keys[0], compute)


def _basis(site: Site) -> tuple[Floats, list[str]]:
    """A column's place is its lowest value if most groups have that as a common baseline, as with visits or an
    indicator, and otherwise its mean. A square or a product has its margins taken out, since a move adds them to it."""
    (levels, rows), used = site.looked_up, site.weights > 0
    x, codes, weights = rows.x[used], rows.codes[used], site.weights[used]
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
class AnchoredEffects(Effects):
    """The hyperparameters are those of a. The sds and correlations as they are reported are derived."""

    place: Mapping[str, Any]

    @classmethod
    def at(cls, place: Mapping[str, Any], block: Effects) -> Self:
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
        anchored, span = Effects.factor(hypers, data), range(width_of(hypers))
        rows = [[sum(data[f"basis {i} {k}"] * anchored[k][j] for k in span[j:]) for j in span] for i in span]
        sds = [ops.sqrt(sum(entry * entry for entry in row)) for row in rows]
        return [*Effects.derive(hypers, data), *sds, *products(scaled([1 / sd for sd in sds], rows))]

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return cls.factor_given(hypers, cls.derive(hypers, data), data)

    @classmethod
    def factor_given(cls, hypers: Sequence[Real], derived: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        reported, width = derived[-len(hypers) :], width_of(hypers)
        below = iter(reported[width:])
        return scaled(reported, cholesky([[*(next(below) for _ in range(i)), 1.0] for i in range(width)]))

    def described(self) -> list[tuple[str, str]]:
        return [(key, f"{text}, {self.place['words']}") for key, text in super().described()]
