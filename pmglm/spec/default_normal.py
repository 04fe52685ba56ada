"""The default prior of a formula's coefficients: one normal distribution over all of them.

Independent priors, each scaled by its column's sd, regularise a small table well. But they are very tight along
any direction in which columns nearly cancel, as a year and its square do. Zellner's g-prior, which is equally
wide along every direction of the predictor, has no such fault, and regularises poorly. The default is their sum:

    coefficients = B g,    g ~ Normal(0, first^2 A + second^2 R^-1).

B makes the terms' columns orthonormal, each beside its margins, and R is the correlation matrix of X B.
A is diagonal, and gives each main effect one variance in all, and each interaction less.
Both parts are unchanged by a column's units and
origin, by a factor's coding and by the order of the terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pmglm.arrays import Floats
from pmglm.formula.matrices import Span
from pmglm.priors import Prior

WIDTH = 2.5
"""The sd of a term's part in the predictor, in the parameter's units, before the table has any say."""

_INTERACTION = 1 / 3  # the sd of a term with margins, as a share of a main effect's
_NEGLIGIBLE = 1e-12  # a singular value of columns of unit length that is only rounding


def second_width(events_per_coefficient: float, reach: float) -> float:
    """The width of the g-prior: nothing for a table that needs regularising, and much for one that can decide."""
    return float(np.clip((events_per_coefficient - 1) / 2, 0, reach))


@dataclass(frozen=True, eq=False)
class Joint:
    """How the normal priors of some columns depend on each other.

    Each coefficient b has its own prior as its marginal distribution. The elements of
    `centre + mixing @ (b - centre)` follow those same priors independently.
    """

    columns: tuple[int, ...]
    centre: Floats
    mixing: Floats  # upper triangular, with a positive diagonal

    def over(self, columns: list[int]) -> tuple[Floats, Floats]:
        """`mixing` and `centre` for a longer run of columns, of which the others are left as they are."""
        own, mixing, centre = np.searchsorted(columns, self.columns), np.eye(len(columns)), np.zeros(len(columns))
        mixing[np.ix_(own, own)], centre[own] = self.mixing, self.centre
        return mixing, centre

    def independent(self, b: Floats) -> Floats:
        """Those elements, from columns x draws."""
        return self.centre[:, None] + self.mixing @ (b - self.centre[:, None])

    def dependent(self, independent: Floats) -> Floats:
        """The inverse of `independent`."""
        return self.centre[:, None] + linalg.solve_triangular(self.mixing, independent - self.centre[:, None])


@dataclass(frozen=True, eq=False)
class JointNormal:
    """The distribution of `mean + root @ z`, where z is standard normal. It has a row for each column."""

    mean: Floats
    root: Floats

    def marginals(self, rows: Sequence[int], columns: Sequence[int]) -> tuple[list[Prior], Joint | None]:
        """The priors of these rows alone, which are these columns of the formula."""
        mean, root = self.mean[list(rows)], self.root[list(rows)]
        sds = np.linalg.norm(root, axis=1)
        priors = [Prior("Normal", mu=mu, sigma=sd) for mu, sd in zip(mean.tolist(), sds.tolist(), strict=True)]
        if len(rows) < 2:
            return priors, None
        triangle = linalg.rq(root / sds[:, None], mode="economic")[0]
        inverse = linalg.solve_triangular(triangle * np.sign(np.diag(triangle)), np.eye(len(rows)))
        return priors, Joint(tuple(columns), mean, sds[:, None] * inverse / sds)


def slopes(image: Floats, terms: Sequence[frozenset[str]], first: float, second: float) -> Floats:
    """A root of the covariance. `image.T @ image` is that of the columns, and `terms` names what each reads."""
    basis, shares = orthonormal_terms(image, terms)
    if not second:
        return basis * (first * np.sqrt(shares))
    _, sizes, axes = np.linalg.svd(image @ basis, full_matrices=False)
    kept = sizes > _NEGLIGIBLE
    return np.hstack([basis * (first * np.sqrt(shares)), basis @ axes[kept].T * (second / sizes[kept])])


def orthonormal_terms(image: Floats, terms: Sequence[frozenset[str]]) -> tuple[Floats, Floats]:
    """B, and the diagonal of A.

    Columns that read the same variables, as x and x^2 do, are one term. Its margins are the terms that read
    only some of those variables. Moving an origin adds margins to a term, so they are taken out of it first.
    """
    runs: dict[frozenset[str], list[int]] = {}
    for j, variables in sorted(enumerate(terms), key=lambda pair: len(pair[1])):
        runs.setdefault(variables, []).append(j)
    lengths = np.linalg.norm(image, axis=0)
    lengths[lengths == 0] = 1.0
    basis, shares, left = np.diag(1 / lengths), np.empty(len(terms)), image / lengths
    for variables, own in runs.items():
        margins = [j for other in runs if other < variables for j in runs[other]] if len(variables) > 1 else []
        shares[own] = (_INTERACTION**2 if margins else 1.0) / len(own)
        if len(own) == 1 and not margins:
            continue
        if margins:
            explained = np.linalg.lstsq(left[:, margins], left[:, own], rcond=_NEGLIGIBLE)[0]
            left[:, own] -= left[:, margins] @ explained
            basis[:, own] -= basis[:, margins] @ explained
        _, sizes, axes = np.linalg.svd(left[:, own], full_matrices=len(own) > len(image))
        sizes = np.pad(sizes, (0, len(own) - len(sizes)))
        whitening = axes.T / np.where(sizes > _NEGLIGIBLE, sizes, 1.0)
        left[:, own], basis[:, own] = left[:, own] @ whitening, basis[:, own] @ whitening
    return basis, shares


def variables_by_column(spans: Sequence[Span]) -> list[frozenset[str]]:
    """The table's columns that each column of a matrix reads."""
    return [frozenset(span.variables) for span in spans for _ in span.columns]


def without_intercept(
    image: Floats, means: Floats, terms: Sequence[frozenset[str]], centre: float, unit: float, second: float
) -> JointNormal:
    """The prior where the columns themselves must carry the response's level, which is near `centre`."""
    stacked = np.vstack([image, means])
    lengths = np.linalg.norm(stacked, axis=0)
    ones = np.arange(len(stacked)) == len(image)  # a column of ones has no spread, and a mean of 1
    constant = np.linalg.lstsq(stacked / lengths, 1.0 * ones, rcond=_NEGLIGIBLE)[0]
    if len(means) > len(image) or np.linalg.norm(stacked / lengths @ constant - ones) > 1e-9:
        size = float(np.hypot(unit, centre))
        return JointNormal(np.zeros(len(means)), slopes(stacked, terms, WIDTH * size, second * size))
    # Some columns add up to 1, as a factor coded in full does. That is a model with an intercept, which stands
    # in for one of them: coefficients = constant * (intercept at the means - means @ others) + others.
    others = np.delete(np.arange(len(means)), np.argmax(abs(constant)))
    constant = np.where(abs(constant) > 1e-9, constant, 0.0) / lengths
    root = slopes(image[:, others], [terms[j] for j in others.tolist()], WIDTH * unit, second * unit)
    spread = -np.outer(constant, means[others] @ root)
    spread[others] += root
    return JointNormal(constant * centre, np.column_stack([constant * np.hypot(WIDTH, second) * unit, spread]))
