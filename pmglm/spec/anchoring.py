"""Where the default priors of a correlated group term apply.

The intercept's sd, and its correlation with a slope, depend on where the slope's column is 0. Priors on those
would move with the column's origin. So they apply to other effects a, at a place that moves with the data, and
the effects as they are reported are `basis @ a`.
"""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import GroupRows, GroupTerm
from pmglm.numerics.moments import moments

_NEAR = 0.05  # sds: so small a move changes no result, and is not made


@dataclass(frozen=True, eq=False)
class Anchoring:
    basis: Floats
    words: str  # completes "the priors apply ..."


def anchoring(term: GroupTerm, rows: GroupRows, weights: Floats) -> Anchoring | None:
    """The place, or None if that is where the columns are 0.

    It is a column's lowest value if most groups have that as a common baseline, as with visits or an indicator,
    and otherwise its mean. A square or a product has its margins taken out, since a move of origin adds them to it.
    """
    used = weights > 0
    x, codes, weights = rows.x[used], rows.codes[used], weights[used]
    spreads, roots = moments(x, weights)[1], np.sqrt(weights)[:, None]
    basis, places = np.eye(x.shape[1]), []
    level: list[int] = []  # the columns that add up to 1
    earlier: dict[int, set[str]] = {}
    for run in sorted(term.terms, key=lambda run: (len(run.variables), run.name not in run.variables)):
        own, variables = list(range(run.start, run.stop)), set(run.variables)
        if not level and np.all(x[:, own].sum(axis=1) == 1):
            level = own
        elif margins := [j for j, other in earlier.items() if other <= variables and j not in level]:
            both = [*level, *margins]
            explained = np.linalg.lstsq(x[:, both] / spreads[both] * roots, x[:, own] * roots)[0]
            basis[np.ix_(both, own)] = -explained / spreads[both, None]
            places.append(f"{run.name} less its margins")
        elif level:
            for j in own:
                shared = len(np.unique(codes[x[:, j] == x[:, j].min()])) >= len(np.unique(codes)) / 2
                origin = x[:, j].min() if shared else np.average(x[:, j], weights=weights)
                if abs(origin) > _NEAR * spreads[j]:
                    basis[level, j] = -origin
                    places.append(f"{term.effects[j]} at its {'lowest' if shared else 'mean'}")
        earlier |= dict.fromkeys(own, variables)
    return Anchoring(basis, "with " + " and ".join(places)) if places else None
