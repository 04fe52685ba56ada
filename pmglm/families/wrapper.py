"""What families that modify another family have in common."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from pmglm.arrays import Floats
from pmglm.design.layouts import Response
from pmglm.design.responses import RowData
from pmglm.errors import PmglmError
from pmglm.families.base import Family, Parameter
from pmglm.families.defaults import Default, Sample
from pmglm.families.support import Support


@dataclass(frozen=True)
class Wrapper(Family):
    """A family built on `base`, from which it takes whatever it does not change.

    A subclass may name its base, as `ZeroInflatedPoisson` does; otherwise pass `base=`.
    """

    base: Any = field(default=None, kw_only=True)

    prefix: ClassVar[str]  # put before the base's name
    wraps: ClassVar[tuple[str, ...]]  # the names of the bases that it suits
    answers: ClassVar[type[RowData] | None] = None  # the per-row data that ask for this wrapper
    base_type: ClassVar[type[Family] | None] = None

    def __post_init__(self) -> None:
        base = self.base_type() if self.base is None and self.base_type else self.base
        if not isinstance(base, Family) or not self.suits(base):
            raise PmglmError(
                f"A {self.prefix.replace('_', ' ')}model needs one of these families as its base: "
                f"{', '.join(self.wraps)}; not {getattr(base, 'name', base)}."
            )
        object.__setattr__(self, "base", replace(base, link=base.link if self.link == "" else self.link))
        object.__setattr__(self, "link", self.base.link)

    def suits(self, base: Family) -> bool:
        return base.name in self.wraps

    @classmethod
    def around(cls, family: Family, response: str) -> "Wrapper":
        """The wrapper that the response of this name asks for."""
        return cls(base=family)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.prefix + self.base.name

    @property
    def links(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.base.links

    @property
    def support(self) -> Support:  # type: ignore[override]
        return self.base.support

    @property
    def cost(self) -> int:  # type: ignore[override]
        return self.base.cost

    @property
    def takes(self) -> tuple[type[RowData], ...]:  # type: ignore[override]
        return (*self.base.takes, self.answers) if self.answers else self.base.takes

    @property
    def advice(self) -> Mapping[str, str]:  # type: ignore[override]
        wider = self.base.name == "poisson"
        return dict.fromkeys(["over-dispersed", "heavy tails"], self.prefix + "negative_binomial") if wider else {}

    def advice_among(self, names: Container[str]) -> Mapping[str, str]:
        """The base's, where it names one of these families."""
        named = {
            fault: [name for name in text.split(" or ") if name in names] for fault, text in self.base.advice.items()
        }
        return {fault: " or ".join(found) for fault, found in named.items() if found}

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.base.parameters

    def defaults(self, sample: Sample) -> Mapping[str, Default]:
        return self.base.defaults(sample)

    def sample(self, data: Mapping[str, Floats], weights: Floats) -> Sample:
        return self.base.sample(data, weights)

    def restated(self, response: Response) -> Response:
        return self.base.restated(response)

    def event(self, response: Response) -> str | None:
        return self.base.event(response)

    def remarks(self, data: Mapping[str, Floats], constants: Mapping[str, Floats]) -> list[str]:
        return self.base.remarks(data, constants)

    def escapes(self, data: Mapping[str, Floats]) -> Mapping[str, Floats]:
        return self.base.escapes(data)

    @property
    def limits(self) -> Mapping[str, str]:
        return {name: self.prefix + simpler for name, simpler in self.base.limits.items()}
