"""A known covariance A among the levels of a group term, as from a pedigree or a phylogeny.

If a level's effects have the covariance S, those of levels i and j have A[i, j] S.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse

from pmglm.arrays import Floats, Ints
from pmglm.errors import PmglmError, listing
from pmglm.formula import limits
from pmglm.formula.relations import Relation
from pmglm.terms.base import Levels

_SINGULAR = 1e-10  # the least share of a level's variance that the levels before it may leave unexplained


@dataclass(frozen=True, eq=False)
class Kin:
    """The Cholesky factor of A, with the fitted levels first and the others after them."""

    name: str
    root: Floats
    fitted: int
    others: dict[str, int]  # by label, its row of the root

    @classmethod
    def of(cls, levels: Levels, relation: Relation) -> Self:
        for count, limit, what in (
            (len(levels.levels), limits.KIN, f"{levels.factor} has {len(levels.levels):,} levels"),
            (len(relation.labels), limits.KIN_LABELS, f"{relation.name} has {len(relation.labels):,} labels"),
        ):
            if count > limit:
                raise PmglmError(f"{what}, and the limit under a known covariance is {limit:,}. Use fewer of them.")
        own = relation.positions(levels.levels, levels.factor)
        order = np.concatenate([own, np.setdiff1d(np.arange(len(relation.labels)), own)])
        lower, labels = relation.lower.toarray(), [relation.labels[k] for k in order]
        matrix = (lower + np.tril(lower, -1).T)[np.ix_(order, order)]
        root, failed = linalg.lapack.dpotrf(matrix, lower=True, clean=True)
        left = np.diag(root)[: failed - 1 if failed else None] ** 2
        weak = np.flatnonzero(left < _SINGULAR * np.diag(matrix)[: len(left)])
        if failed or len(weak):
            raise _not_definite(relation.name, matrix, root, int(weak[0]) if len(weak) else failed - 1, labels)
        return cls(relation.name, root, len(own), {label: k for k, label in enumerate(labels) if k >= len(own)})

    @cached_property
    def mixing(self) -> Floats:
        return np.ascontiguousarray(self.root[: self.fitted, : self.fitted])

    @cached_property
    def variance(self) -> float:
        """The mean of A's diagonal over the fitted levels, which an unrelated new level gets."""
        return float((self.mixing**2).sum() / self.fitted)

    @cached_property
    def unmixing(self) -> Floats:
        return linalg.lapack.dtrtri(self.mixing, lower=True)[0]

    def row(self, level: str) -> Floats:
        """The root's row for a level that was not fitted."""
        if level.strip() not in self.others:
            raise PmglmError(
                f"The matrix {self.name} lacks {level!r}. Add it to the matrix and fit again: a level needs no rows. "
                "For a group that is unrelated to these, pass groups='new'."
            )
        return self.root[self.others[level.strip()]]

    def given_others(self, effects: Floats, codes: Ints) -> tuple[Floats, Floats]:
        """With P the inverse of A, a level's mean given the others is b - (Pb) / P[i, i], and its A is 1 / P[i, i]."""
        rows = self._precision[codes]
        variances = 1 / rows[np.arange(len(codes)), codes, None]
        return effects[codes] - variances * (rows @ effects), variances

    @cached_property
    def _precision(self) -> Floats:
        return self.unmixing.T @ self.unmixing

    def whitening(self, root: Floats) -> sparse.csr_array:
        """For effects that go level by level, and whose S has this root."""
        return sparse.csr_array(np.kron(self.unmixing, np.linalg.inv(root)))


def _not_definite(name: str, matrix: Floats, root: Floats, k: int, labels: list[str]) -> PmglmError:
    """Names the first level to which the levels before it leave no variance, and those that weigh most in that."""
    weights = abs(linalg.cho_solve((root[:k, :k], True), matrix[:k, k])) if k else np.zeros(0)
    blamed = [repr(labels[j]) for j in np.argsort(-weights)[:3] if weights[j] > weights.max() / 4]
    return PmglmError(
        f"The matrix {name} is not positive definite, so it is no covariance: {labels[k]!r} has no variance"
        + f" left once {listing(blamed)} {'are' if len(blamed) > 1 else 'is'} known" * bool(blamed)
        + ". Check that it holds covariances, not distances. Merge levels that are identical, or add a little to its "
        "diagonal."
    )
