"""The fitted model as a linear mixed model in its scores, against which any further term can be tried cheaply.

Each observation has a score u = d log f / d eta for every parameter's predictor, with the covariance W. Near the fit,

    u = W D c + noise,   Cov(noise) = W,

where D holds the fitted columns and group effects, and c is the error in their coefficients. Columns have flat priors
here, and effects have the precision P. With H = D'WD + P, what refitting would leave of u is the efficient score

    r = u - W D H^-1 (D'u - P b),   Cov(r) = W - W D H^-1 D'W,

where b are the fitted effects (Breslow and Clayton 1993; Lin 1997). Arrays are parts x vectors x observations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import SuperLU, splu

from pmglm.arrays import Floats, Ints
from pmglm.numerics.sparse import SparseCholesky

_PROBES = 2_000_000  # observations x probes


@dataclass(frozen=True, eq=False)
class Effects:
    """Looked-up effects in one part's predictor, with the prior precision P = R'R."""

    part: int
    z: sparse.csr_array  # observations x effects
    fitted: Floats
    whitening: sparse.csr_array  # R

    @classmethod
    def of(
        cls, part: int, codes: Ints, x: Floats, fitted: Floats | None = None, whitening: sparse.csr_array | None = None
    ) -> Self:
        """Observation i adds `x[i] @ fitted[codes[i]]`. Effects that were not fitted are 0. By default P = I."""
        fitted = np.zeros((codes.max() + 1, x.shape[1])) if fitted is None else fitted
        cells = codes[:, None] * x.shape[1] + np.arange(x.shape[1])
        z = sparse.csr_array((x.ravel(), cells.ravel(), np.arange(len(x) + 1) * x.shape[1]), (len(x), fitted.size))
        return cls(part, z, fitted.ravel(), sparse.eye_array(fitted.size) if whitening is None else whitening)


@dataclass(frozen=True, eq=False)
class Working:
    scores: Floats  # u: parts x observations
    information: Floats  # W: parts x parts x observations
    columns: tuple[Floats, ...]  # for each part, observations x columns
    effects: tuple[Effects, ...]
    seed: int

    @property
    def size(self) -> int:
        return self.scores.shape[1]

    @property
    def width(self) -> int:
        """The most columns that any part has."""
        return max(x.shape[1] for x in self.columns)

    def with_columns(self, parts: Sequence[int], more: Floats) -> "Working":
        """The model with these vectors as further columns of each of the parts."""
        columns = (np.hstack([x, more.T]) if k in parts else x for k, x in enumerate(self.columns))
        return replace(self, columns=tuple(columns))

    def with_effects(self, more: Sequence[Effects]) -> "Working":
        return replace(self, effects=(*self.effects, *more))

    def weighed(self, vectors: Floats) -> Floats:
        """W v."""
        return np.einsum("kln,lvn->kvn", self.information, vectors)

    def explained(self, loads: Floats, pull: Floats | float = 0.0) -> Floats:
        """D H^-1 (D' loads + pull), where the pull is on the effects alone.

        With H = [[A, B], [B', C]] for effects and columns, the columns' share solves the Schur complement
        C - B' A^-1 B, and the effects' share follows from it.
        """
        on_columns = np.hstack([load @ x for load, x in zip(loads, self.columns, strict=True)]).T
        found = np.zeros(loads.shape)
        if self.effects:
            on_effects = np.vstack([e.z.T @ loads[e.part].T for e in self.effects]) + pull
            coefficients = self._inverse @ (on_columns - self._spill.T @ on_effects)
            effects = self._among_effects(on_effects) - self._spill @ coefficients
            for e, own in zip(self.effects, _split(effects, [len(e.fitted) for e in self.effects]), strict=True):
                found[e.part] += (e.z @ own).T
        else:
            coefficients = self._inverse @ on_columns
        for k, own in enumerate(_split(coefficients, [x.shape[1] for x in self.columns])):
            found[k] += own.T @ self.columns[k].T
        return found

    @cached_property
    def step(self) -> Floats:
        """Parts x observations: how far one step of Fisher scoring moves each predictor."""
        fitted = np.concatenate([np.zeros(0), *(e.whitening.T @ (e.whitening @ e.fitted) for e in self.effects)])
        return self.explained(self.scores[:, None], -fitted[:, None])[:, 0]

    @cached_property
    def residuals(self) -> Floats:
        """r: parts x observations."""
        return self.scores - self.weighed(self.step[:, None])[:, 0]

    @cached_property
    def probes(self) -> Floats:
        """Normal vectors with the covariance of r. They give traces of matrices that are too large to form."""
        rng, count = np.random.default_rng(self.seed), int(np.clip(_PROBES // self.scores.size, 32, 128))
        values, axes = np.linalg.eigh(self.information.transpose(2, 0, 1))
        roots = np.ascontiguousarray((axes * np.sqrt(np.maximum(values, 0))[:, None]).transpose(1, 2, 0))
        noise = np.einsum("kln,lvn->kvn", roots, rng.standard_normal((len(self.scores), count, self.size)))
        pulls = (e.whitening.T @ rng.standard_normal((e.whitening.shape[0], count)) for e in self.effects)
        pull = np.vstack([np.zeros((0, count)), *pulls])
        return noise - self.weighed(self.explained(noise, pull))

    # ---- the blocks of H

    def _weighed_effects(self, effects: Effects, part: int) -> sparse.csr_array:
        return effects.z.T * self.information[effects.part, part]

    @cached_property
    def _factor(self) -> tuple[Ints, SuperLU]:
        """A, factored. Eliminating the effects with the fewest neighbours first keeps the factor sparse."""
        a = sparse.block_array([[self._weighed_effects(e, f.part) @ f.z for f in self.effects] for e in self.effects])
        prior = sparse.block_diag([e.whitening.T @ e.whitening for e in self.effects])
        a = (a + prior).tocsc()
        linked = prior.nnz > a.shape[0]  # a map's areas all have few neighbours, and need a better order
        order = SparseCholesky(a).order if linked else np.argsort(np.diff(a.indptr), kind="stable")
        return order, splu(a[order][:, order].tocsc(), "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def _among_effects(self, loads: Floats) -> Floats:
        """A^-1 loads."""
        order, factor = self._factor
        found = np.empty(loads.shape)
        found[order] = factor.solve(loads[order])
        return found

    @cached_property
    def _cross(self) -> Floats:
        """B."""
        return np.block([[self._weighed_effects(e, k) @ x for k, x in enumerate(self.columns)] for e in self.effects])

    @cached_property
    def _spill(self) -> Floats:
        """A^-1 B."""
        return self._among_effects(self._cross)

    @cached_property
    def _inverse(self) -> Floats:
        """The Schur complement's inverse, over the directions that the rows inform."""
        parts = list(enumerate(self.columns))
        c = np.block([[(x.T * self.information[k, j]) @ other for j, other in parts] for k, x in parts])
        scale = 1 / np.sqrt(np.where(np.diag(c) > 0, np.diag(c), np.inf))
        if self.effects:
            c -= self._cross.T @ self._spill
        return linalg.pinvh(c * scale * scale[:, None], atol=1e-11) * scale * scale[:, None]


def _split(stacked: Floats, sizes: Sequence[int]) -> list[Floats]:
    return [stacked[start:stop] for start, stop in pairwise(np.cumsum([0, *sizes]))]
