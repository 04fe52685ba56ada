"""The same rows under several fits, each of which codes them in its own way, as one scenario with all their draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmglm.arrays import Bools, Floats, Ints
from pmglm.errors import PmglmError, listing
from pmglm.families.at import At, Linked
from pmglm.numerics.distinct import distinct
from pmglm.posterior.draws import Posterior
from pmglm.posterior.scenario import Scenario, Slab


def _side_by_side(arrays: Sequence[Floats]) -> Floats:
    return np.hstack(np.broadcast_arrays(*arrays))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Slabs(Slab):
    slabs: Sequence[Slab]

    def means(self) -> list[Floats]:
        return [_side_by_side(means) for means in zip(*(slab.means() for slab in self.slabs), strict=True)]

    @cached_property
    def member(self) -> At:
        return self.at

    def rows_beyond(self) -> Bools:
        return np.logical_or.reduce([slab.rows_beyond() for slab in self.slabs])


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture(Scenario):
    """What `predict` needs. Its `posterior` gives only the family, the number of draws and random numbers."""

    members: Sequence[Scenario]

    @classmethod
    def mixing(cls, posterior: Posterior, members: Sequence[Scenario]) -> "Mixture":
        first = members[0]
        if differ := {n for other in members for n, x in first.data.items() if not np.array_equal(x, other.data[n])}:
            raise PmglmError(
                f"The tables differ in their {listing(sorted(differ))}. Pass the rows to predict as data=."
            )
        return cls(posterior, first.rows, first.data, first.groups, members=members)

    def take(self, positions: slice | Ints) -> "Mixture":
        members = [member.take(positions) for member in self.members]
        return replace(self, rows=members[0].rows, data=members[0].data, members=members)

    def distinct(self) -> tuple[Ints, Ints]:
        return distinct([member.distinct()[1] for member in self.members], len(self))

    def slab(self, positions: slice | Ints) -> Slab:
        slabs = [member.slab(positions) for member in self.members]
        first = slabs[0].member
        parameters = {
            name: Linked(_side_by_side([slab.member[name].eta for slab in slabs]), parameter.link)
            for name, parameter in first.parameters.items()
        }
        return _Slabs(self.posterior, At(parameters, first.data), {}, positions, slabs=slabs)
