"""Every kind of term, and every prior that makes a block of ordinary columns. To be imported here is to be one."""

# ruff: noqa: F401

from pmglm.terms.autoregression import Autoregression
from pmglm.terms.base import Shrinkage, Term
from pmglm.terms.groups import GroupTerm
from pmglm.terms.horseshoe import Horseshoe
from pmglm.terms.monotonic import Monotonic
from pmglm.terms.neighbours import Neighbours
from pmglm.terms.plain import Offset
from pmglm.terms.process import Process
from pmglm.terms.r2d2 import R2D2
from pmglm.terms.smooth import Smooth
from pmglm.terms.specific import Specific
from pmglm.terms.tensor import Tensor
from pmglm.terms.uncertain import UncertainTerm


def _imported[T](base: type[T]) -> list[type[T]]:
    return [
        kind for kind in globals().values() if isinstance(kind, type) and issubclass(kind, base) and kind is not base
    ]


KINDS = _imported(Term)  # type: ignore[type-abstract]
SHRINKAGES = _imported(Shrinkage)  # type: ignore[type-abstract]
