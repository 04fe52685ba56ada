"""Blocks on a map: an intrinsic autoregression over neighbours, plus independent noise.

The field u has the log density -sum (u[i] - u[j])^2 / 2 over pairs of neighbours. It adds up to 0 over each connected
set of areas, and each set is scaled so that the geometric mean of its variances is 1. An island's u is standard normal
(Freni-Sterrantino, Ventrucci and Rue 2018, "A note on intrinsic conditional autoregressive models for disconnected
graphs").
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator

from pmglm.arrays import Floats, Real
from pmglm.numerics.operators import applied
from pmglm.numerics.sparse import SparseCholesky
from pmglm.terms.blocks import LinkedBlock

_RIDGE = 1e-4  # the precision that stands in for none, along a set's mean


class Field(LinearOperator):
    """The scaled field, as the linear map from standard normals to u.

    It pins each set's first area at 0, draws the rest from their precision, and takes away the set's mean.
    """

    def __init__(self, pairs: sparse.coo_array) -> None:
        size, (_, self.sets) = pairs.shape[0], csgraph.connected_components(pairs, directed=False)
        self.sizes = np.bincount(self.sets)[self.sets]  # of each area's set
        self.linked, ends = self.sizes > 1, sparse.eye_array(size, format="csr")
        steps = sparse.vstack([ends[pairs.row] - ends[pairs.col], ends[~self.linked]], format="csr")
        firsts = np.unique(self.sets, return_index=True)[1]
        self._free = np.setdiff1d(np.arange(size), firsts[self.linked[firsts]])
        self._factor = SparseCholesky((steps.T @ steps)[self._free][:, self._free])
        self.sums = sparse.csr_array((1.0 * self.linked, (self.sets, np.arange(size))))  # by set; 0 for an island
        self._scales = 1 / np.sqrt(np.exp(self._means(np.log(self._variances())[:, None])))
        self.differences = sparse.csr_array(steps.multiply(1 / self._scales.T))  # u's log density is -|Du|^2 / 2
        self.precision = sparse.csr_array(self.differences.T @ self.differences)
        super().__init__(np.float64, (size, len(self._free)))

    def _means(self, columns: Floats) -> Floats:
        """For each area, the mean of its set; 0 for an island."""
        return (self.sums @ columns)[self.sets] / self.sizes[:, None]

    def _variances(self) -> Floats:
        """If G is the covariance while pinned, the diagonal of (1 - J) G (1 - J), where J takes the sets' means."""
        pinned, with_mean = np.zeros((2, len(self.sets), 1))
        pinned[self._free, 0] = self._factor.inverse_diagonal()
        shares = (self.linked / self.sizes)[self._free, None]
        with_mean[self._free] = self._factor.coloured(self._factor.whitened(shares))
        return (pinned - 2 * with_mean + self._means(with_mean))[:, 0]

    def _matmat(self, normals: Floats) -> Floats:
        u = np.zeros((self.shape[0], normals.shape[1]))
        u[self._free] = self._factor.coloured(normals)
        return self._scales * (u - self._means(u))

    def _rmatmat(self, loads: Floats) -> Floats:
        return self._factor.whitened((self._scales * (loads - self._means(loads)))[self._free])

    def _rmatvec(self, load: Floats) -> Floats:
        return self._rmatmat(load.reshape(-1, 1))

    @property
    def proper(self) -> sparse.csr_array:
        """`differences`, with further rows that give each set's mean a slight precision."""
        return sparse.vstack([self.differences, sparse.diags_array(np.sqrt(_RIDGE / self.sizes))], format="csr")


@dataclass(frozen=True, eq=False, kw_only=True)
class FieldBlock(LinkedBlock):
    """Its two effects are an area's total, which its rows add, and the field's part of that total."""

    field: Field
    effects: tuple[int, ...] = (0, 1)

    @classmethod
    @abstractmethod
    def sds(cls, hypers: Sequence[Real]) -> tuple[Real, Real]:
        """Of the noise and of the field. It is traced, and compiled into a kernel."""

    @property
    def normals(self) -> tuple[int, ...]:
        return self.field.shape

    @property
    def summed(self) -> Floats:
        return np.kron(self.field.linked, [0.0, 1.0])

    def coefficients(self, hypers: Sequence[Real], z: Sequence[Real]) -> list[Real]:
        noise, size = self.sds(hypers)
        part = size * applied(self.field, z[1])
        return [part + noise * z[0], part]

    def whitening(self, hypers: Sequence[float]) -> sparse.csr_array:
        noise, size = self.sds(hypers)
        own = sparse.kron(sparse.eye_array(self.levels), [[1 / noise, -1 / noise]])
        return sparse.vstack([own, sparse.kron(self.field.proper, [[0, 1 / size]])], format="csr")
