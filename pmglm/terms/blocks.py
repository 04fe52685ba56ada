"""Blocks: coefficients that share a prior with learned hyperparameters.

A block has `width` coefficients for each of `levels`. They are a function of the hyperparameters and of as many
independent standard normals z. That function is written in `ops`, and so serves NumPy and PyTensor alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.errors import PmglmError, listing
from pmglm.links import IDENTITY, LOG, REAL, Interval, Link, intersect
from pmglm.numerics.triangles import Triangle
from pmglm.priors import Fixed, JointPrior, Prior
from pmglm.priors.fixed import stated
from pmglm.terms.computed import Computed
from pmglm.terms.variables import Variable


@dataclass(frozen=True)
class Hyper:
    """A hyperparameter: a scalar or, if its variable is a vector, independent elements under one prior."""

    variable: Variable
    prior: Prior | Fixed | Computed
    start: float  # a plausible value
    link: Link = LOG  # frees it from its domain
    reported: bool = True  # kept in the posterior
    key: str = ""  # that of its prior in `priors=`, if it has one
    stand_in: Variable | None = None  # a derived variable that is affine in it, given the hyperparameters before it
    unit: Computed | None = None  # NUTS moves it in multiples of this, and `start` is one of those
    bounds: Interval = REAL  # any that its link does not impose
    idle_above: float = np.inf  # larger values all mean much the same model, so it is no fault if the prior picks one

    @property
    def domain(self) -> Interval:
        return intersect(self.link.values, self.bounds)

    @classmethod
    def computed(cls, name: str, value: Computed) -> "Hyper":
        """One that is a function of earlier ones, and is not reported."""
        return cls(Variable.scalar(name), value, 0.0, reported=False)

    @property
    def moves_in(self) -> Computed | None:
        """Its `unit`, if every multiple of a value that its prior allows is allowed too."""
        if self.link != IDENTITY or not isinstance(self.prior, Prior) or self.prior.symbolic:
            return None
        return self.unit if all(end == 0 or np.isinf(end) for end in self.prior.support) else None


type Streams = Callable[[object], np.random.Generator]
"""Gives a generator with the same stream for equal keys."""


class Draws(Protocol):
    """A fit's draws, as a block reads them."""

    @property
    def size(self) -> int: ...

    def flat(self, variable: Variable) -> Floats:
        """Elements x draws."""

    def once(self, key: object, compute: Callable[[], Floats]) -> Floats:
        """What `compute` gives, kept for later calls with this key."""


@dataclass(frozen=True, eq=False)
class Division:
    """Says that a block's columns divide an R-squared, and that this is all that the block reports:

    coefficient_j * spread_j ~ Normal(0, noise * sqrt(phi_j * R2 / (1 - R2))),    phi ~ Dirichlet(concentration).
    """

    r2: Hyper
    concentration: float
    noise: str  # the name of a constant parameter
    spread: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Block(ABC):
    """Its levels are `columns` of the dense matrix, or else those of the formula's lookup of this number.

    A block of this class has no compiled form, so its model is sampled through the PyMC graph.
    """

    hypers: tuple[Hyper, ...]
    variables: tuple[Variable, ...] = ()  # the coefficients, one for each of `width`; none if they are in `beta`
    columns: tuple[int, ...] = ()
    lookup: int | None = None
    effects: tuple[int, ...] = (0,)  # which of the lookup's effects

    compiled: ClassVar[bool] = False
    approximate: ClassVar[bool] = False  # its term reviews its columns after each run: see `Term.review`

    @property
    def levels(self) -> int:
        return len(self.columns) or len(self.variables[0].labels)

    @property
    def width(self) -> int:
        return len(self.effects)

    @property
    def whole(self) -> "Block":
        """Itself or, if its effects are correlated with other parameters', the block of all of them."""
        return self

    @property
    def places(self) -> slice:
        """Those of its effects in the `whole`."""
        return slice(0, self.width)

    @property
    def normals(self) -> tuple[int, ...]:
        """The length of each array of its z."""
        return (self.levels,) * self.width

    @property
    def independent(self) -> bool:
        """Whether its levels are independent, given the hyperparameters."""
        return False

    @property
    def corners(self) -> Sequence[Mapping[Hyper, float]]:
        """Values of some hyperparameters that give it shapes far apart, among which to look for another mode."""
        return ()

    @abstractmethod
    def coefficients(self, hypers: Sequence[Real], z: Sequence[Real]) -> list[Real]:
        """One array for each of `width`, as z is. The levels are the last axis, and the hyperparameters broadcast."""

    @property
    def data(self) -> Mapping[str, Floats]:
        """What `derive` reads besides the hyperparameters: a value for each level, or one for all."""
        return {}

    @property
    def derived(self) -> tuple[Variable, ...]:
        """Further scalars to report, whose values `derive` gives."""
        return ()

    @classmethod
    def derive(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> list[Real]:
        return []

    @property
    def has_local_scales(self) -> bool:
        """Whether each of its columns has a hyperparameter of its own."""
        return bool(self.columns) and any(hyper.variable.dim for hyper in self.hypers)

    @property
    def division(self) -> Division | None:
        """Its prior in that form, if it has it. A Gaussian model may then be drawn by Gibbs sampling."""
        return None

    @property
    def contrasts(self) -> tuple[str, ...]:
        """The labels of its scalars that are differences in the predictor, and so are shown beside the slopes."""
        return ()

    # ---- its priors, as the user sees them

    @property
    def fixed(self) -> dict[str, float]:
        """By label, the reported values that the user has fixed."""
        return {h.variable.label: h.prior.value for h in self.hypers if h.reported and isinstance(h.prior, Fixed)}

    @property
    def priors(self) -> dict[str, Any]:
        """Its priors, each under the key that would set it."""
        return {hyper.key: hyper.prior for hyper in self.hypers if hyper.key}

    def described(self) -> list[tuple[str, str]]:
        """The rows of the printed model: a label, and what is said of it."""
        return [(key, stated(prior)) for key, prior in self.priors.items()]

    def log_priors(self, draws: Draws) -> dict[str, Floats]:
        """By label, the log density of each of those priors at every draw, up to a constant."""
        keyed = [(h, h.prior) for h in self.hypers if h.key and not isinstance(h.prior, Computed)]
        return {h.key: prior.log_density(draws.flat(h.variable)[0]) for h, prior in keyed}

    # ---- after the fit

    def unseen(self, draws: Draws, level: str, rng: Streams) -> Floats:
        """Width x draws of the effects at a level that was not fitted."""
        raise PmglmError(f"{self.variables[0].label} has no effect at {level!r}, which the fitted rows did not have.")

    def population_root(self, draws: Draws) -> Floats | None:
        """If its levels are a sample of groups: for each draw, a new group's loadings on independent normals.

        They are its rows of a Cholesky factor of the `whole`'s covariance.
        """
        return None

    # ---- only if its levels are such a sample

    def fresh(self, draws: Draws, level: str, rng: Streams) -> Floats:
        """Width x draws of the effects of a group that is unrelated to the fitted ones."""
        root = self.population_root(draws)
        assert root is not None
        return np.einsum("sij,js->is", root, rng(level).standard_normal((self.whole.width, draws.size)))

    def given_others(self, draws: Draws, codes: Ints) -> tuple[Sequence[Real], Real]:
        """The prior of each of these levels given all the others, as levels x draws.

        It is the mean of each effect, and the variance as a multiple of a new group's.
        """
        return [0.0] * self.width, 1.0

    def typical_whitening(self, draws: Draws) -> sparse.csr_array | None:
        """Unless the levels are independent, R such that the log prior is near -|Rb|^2 / 2, with b level by level."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class ComputedBlock(Block):
    """A block with no z. Its coefficients are its last hyperparameter, which is `Computed` from the others."""

    compiled = True

    @property
    def normals(self) -> tuple[int, ...]:
        return ()

    def coefficients(self, hypers: Sequence[Real], z: Sequence[Real]) -> list[Real]:
        return [hypers[-1]]


class Centring(Enum):
    """How NUTS moves a normal block."""

    PARTIAL = auto()  # each level is centred as far as its own rows inform it, which suits most blocks
    COUPLED = auto()  # likewise, but the levels trade off against each other, so the scales move slowly
    JOINT = auto()  # its columns overlap, so those that the rows inform are centred together. One effect a level
    NONE = auto()  # in z itself


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalBlock(Block):
    """A block that is normal given its hyperparameters, in one of the forms that are compiled."""

    compiled = True
    centring: ClassVar[Centring] = Centring.PARTIAL


@dataclass(frozen=True, eq=False, kw_only=True)
class LinkedBlock(NormalBlock):
    """One whose levels are linked to a few others each, so that its precision is sparse."""

    @abstractmethod
    def whitening(self, hypers: Sequence[float]) -> sparse.csr_array:
        """R such that the log prior is -|Rb|^2 / 2, with b level by level."""

    @classmethod
    def beside_noise(cls, x: Sequence[Real]) -> list[Real]:
        """A map with a constant Jacobian, onto log sigma and its hyperparameters' free coordinates.

        Where its levels can imitate the rows' noise, the first of x should be the log of the sd of both together.
        """
        return list(x)

    @property
    def summed(self) -> Floats | None:
        """Level by level, 1 for any coefficients that add up to 0 over each connected set of levels."""
        return None

    def typical_whitening(self, draws: Draws) -> sparse.csr_array:
        return self.whitening([float(np.median(draws.flat(hyper.variable))) for hyper in self.hypers])


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelBlock(NormalBlock):
    """A block whose levels are each `factor @ z`. The factor is traced, and compiled into a kernel.

    They are independent, unless a fixed `mixing` of such levels gives them a known covariance.
    """

    @property
    def mixing(self) -> Floats | None:
        """Levels x levels, and lower triangular."""
        return None

    @property
    def independent(self) -> bool:
        return self.mixing is None

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        """The Cholesky factor of a level's prior covariance. By default that is the first hyperparameter."""
        return [[hypers[0]]]

    @classmethod
    def factor_given(cls, hypers: Sequence[Real], derived: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        """The same, through any derived values that decide it, so that `pm.do` on one of them has its effect."""
        return cls.factor(hypers, data)

    def coefficients(self, hypers: Sequence[Real], z: Sequence[Real]) -> list[Real]:
        z = z if self.mixing is None else [each @ self.mixing.T for each in z]
        return [sum(entry * z[j] for j, entry in enumerate(row)) for row in self.factor(hypers, self.data)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ShrunkColumns(LevelBlock):
    """The block that a prior makes of ordinary columns, each of which has a scale of its own."""

    prior: JointPrior
    labels: tuple[str, ...]  # of the columns
    spread: Floats  # their sds

    centring = Centring.COUPLED

    @property
    def data(self) -> Mapping[str, Floats]:
        return {"spread": self.spread}

    @property
    def priors(self) -> dict[str, Any]:
        return dict.fromkeys(self.labels, self.prior) | super().priors

    def described(self) -> list[tuple[str, str]]:
        return [(listing(self.labels, 3), stated(self.prior)), *super().described()[self.levels :]]
