"""Partial centring of a field on a map, with one sparse factorisation for the whole fit.

The likelihood of the areas' totals is roughly exp(r'b - b'Ib / 2), with a diagonal I. Integrating out noise of sd v
leaves the same for the field's part s, with r and I divided by 1 + v^2 I. So s has the precision M = Q / size^2 + I.

Factorising M at each gradient would cost far more than linear time. It is factorised once, at the mode, as
M^-1 = TT'. The columns of T are bumps on the map, from single areas to whole regions: the prior governs the fine ones
and the rows the coarse ones. In s = Tw each w is treated as a level of its own, with the precision

    p (size at the mode / size)^2 + (1 - p) (I / I at the mode),

where p is the prior's share of it at the mode, and I is that of a typical area under the bump. As v goes to 0, areas
with large counts stiffen far more than the others, and trajectories diverge there. So unless the rows are Gaussian,
the factor is taken with less noise than the mode has.

That precision is too rough for the centre, which can be hundreds of sds from 0. So s starts from the best multiple of
its value at the mode, and the bumps answer only to the pull that is left there. The totals are then partly centred
around s. All this is a change of variables: the prior itself is evaluated exactly.

The sum of s over a set of areas is a'w, with a = T'1. A Householder reflection turns a into the axis of the set's
coarsest bump, which is then left out, so every sum is 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.geometry.centring import partly_centred
from pmglm.numerics import ops
from pmglm.numerics.sparse import SparseCholesky
from pmglm.terms.fields import FieldBlock

_STEP = 1e-4  # in the log of the prior's weight
_LESS_NOISE = 0.5  # of v at the mode


@dataclass(frozen=True, eq=False)
class Bumps:
    """T, by its factor. Bumps are numbered as the factor's rows are."""

    factor: SparseCholesky
    mirrors: sparse.csr_array  # a unit row m for each set: w = x - 2 m (m'x), for an x that is 0 outside `kept`
    kept: Ints
    data: Mapping[str, Real]  # of `_bump`
    mode: Floats  # of s

    @classmethod
    def of(cls, block: FieldBlock, information: Floats, hypers: Sequence[float], mode: Floats, quadratic: bool) -> Self:
        field, (noise, size) = block.field, block.sds(hypers)
        noise *= 1.0 if quadratic else _LESS_NOISE
        prior, left = field.proper.T @ field.proper / size**2, information / (1 + noise**2 * information)
        factor, stiffer = (SparseCholesky(weight * prior + sparse.diags_array(left)) for weight in (1, np.exp(_STEP)))
        shares = np.log(stiffer.pivots / factor.pivots).clip(0, _STEP) / _STEP  # a pivot is its bump's least energy
        most = information.max() + 1e-100
        surer = SparseCholesky(prior + sparse.diags_array(left * np.exp(_STEP * information / most)))
        typical = most * (np.log(surer.pivots / factor.pivots) / _STEP / (1 - shares + _STEP)).clip(0, 1)  # I, by bump
        members = np.flatnonzero(field.linked[factor.order])
        sets = np.unique(field.sets[factor.order][members], return_inverse=True)[1]
        a, coarsest = factor.whitened(np.ones((block.levels, 1)))[members, 0], np.zeros(sets.max() + 1, int)
        np.maximum.at(coarsest, sets, members)
        lengths = np.sqrt(np.bincount(sets, a * a))
        m = a / lengths[sets] + (members == coarsest[sets])
        mirrors = sparse.csr_array(
            (m / np.sqrt(np.bincount(sets, m * m))[sets], (sets, members)), (len(lengths), len(left))
        )
        kept = np.delete(np.arange(block.levels), coarsest)
        log_volume = np.log(np.sqrt(np.bincount(sets)) / lengths).sum() + 0.5 * np.log(factor.pivots).sum()
        data = {
            "prior": shares[kept] * size**2,
            "rows": ((1 - shares) * (1 + noise**2 * typical))[kept],
            "I": typical[kept],
            "log Jacobian": -log_volume / len(kept),
        }
        return cls(factor, mirrors, kept, data, mode)

    def _reflected(self, program: Program, cells: Ints, given: sparse.sparray, wanted: sparse.sparray) -> Ints:
        """`wanted @ H @ given @ cells`, for the reflection H."""
        along = program.sparse(sparse.csr_array(self.mirrors @ given), cells)
        both = sparse.hstack([wanted @ given, -2 * wanted @ self.mirrors.T], format="csr")
        return program.sparse(both, np.concatenate([cells, along]))

    @property
    def _ends(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The matrix that picks the kept bumps, and that which scales by the pivots."""
        picks = sparse.eye_array(len(self.factor.order), format="csr")[self.kept]
        return picks, sparse.diags_array(self.factor.pivots**-0.5, format="csr")

    def pulled(self, program: Program, r: Ints) -> Ints:
        """The cells of what r pulls on each kept bump: the transpose of `summed`."""
        picks, scales = self._ends
        solved = program.solve(self.factor.lower.tocsr(), r[self.factor.order])
        return self._reflected(program, solved, scales, picks)

    def summed(self, program: Program, w: Ints) -> Ints:
        """The cells of s."""
        picks, scales = self._ends
        upper = sparse.csr_array(self.factor.lower.T)[::-1, ::-1]
        solved = program.solve(upper, self._reflected(program, w, picks.T, scales)[::-1])[::-1]
        return solved[np.argsort(self.factor.order)]


def add_field(
    program: Program, block: FieldBlock, bumps: Bumps, information: Floats, hypers: Sequence[Ints], gain: Ints, r: Ints,
    z: Ints,
) -> Ints:  # fmt: skip
    """The cells of the totals, and of s. I is `gain` times the information, and r is multiplied by it too."""
    rank, data = {"rank": len(bumps.kept)}, {"I": information}
    noise, stiffness = program.map(traced(_scales, type(block), len(hypers), tuple(rank)), hypers, rank)
    r, own_z, field_z = r[: block.levels], z[: block.levels], z[block.levels :]
    left, pull = program.map(traced(_left, None, 3, tuple(data)), [gain, noise, r], data)
    steps, ones = block.field.differences @ bumps.mode, sparse.eye_array(block.levels)
    inputs, energy = [stiffness, program.combine(left, bumps.mode**2), program.combine(pull, bumps.mode)], steps @ steps
    (multiple,) = program.map(traced(_multiple, None, 3, ("energy",)), inputs, {"energy": energy})
    mode = {"s": bumps.mode, "Qs": block.field.precision @ bumps.mode}
    (pull,) = program.map(traced(_unanswered, None, 4, tuple(mode)), [stiffness, multiple, left, pull], mode)
    mean_gain = program.combine(gain, np.full(len(gain), 1 / len(gain)))
    inputs = [stiffness, mean_gain, noise, bumps.pulled(program, pull), field_z]
    (w,) = program.map(traced(_bump, None, 5, tuple(bumps.data)), inputs, bumps.data)
    both = sparse.hstack([ones, bumps.mode[:, None]], format="csr")
    s = program.sparse(both, np.concatenate([bumps.summed(program, w), multiple]))
    program.map(traced(_difference, None, 2), [stiffness, program.sparse(block.field.differences, s)], {})
    (total,) = program.map(traced(_total, None, 5, tuple(data)), [gain, noise, r, s, own_z], data)
    return np.array([total, s])


def _scales(kind: type[FieldBlock], hypers: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """v and 1 / size^2. The term is the field's normalising constant."""
    noise, size = kind.sds(hypers)
    return [noise, 1 / size**2], -data["rank"] * ops.log(size)


def _left(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    gain, noise, r = inputs
    share = gain / (1 + noise**2 * gain * data["I"])
    return [share * data["I"], share * r], 0.0


def _multiple(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """s'r / s'Ms, for the s of the mode."""
    stiffness, informed, pull = inputs
    return [pull / (stiffness * data["energy"] + informed + 1e-100)], 0.0


def _unanswered(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """r - Ms, for that multiple."""
    stiffness, multiple, information, pull = inputs
    return [pull - multiple * (stiffness * data["Qs"] + information * data["s"])], 0.0


def _bump(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    stiffness, gain, noise, pull, z = inputs
    variance = 1 / (data["prior"] * stiffness + data["rows"] * gain / (1 + noise**2 * gain * data["I"]))
    return [variance * pull + ops.sqrt(variance) * z], 0.5 * ops.log(variance) + data["log Jacobian"]


def _difference(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    stiffness, difference = inputs
    return [], -0.5 * stiffness * difference**2


def _total(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    gain, noise, r, s, z = inputs
    (own,), (u,), log_jacobian = partly_centred([[noise]], [[gain * data["I"]]], [gain * (r - data["I"] * s)], [z])
    return [s + own], log_jacobian - 0.5 * u * u
