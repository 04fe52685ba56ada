"""What every family declares. Nothing outside this package asks which family it holds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pmglm.arrays import Bools, Floats, Ints, Real
from pmglm.compiler.kernel import Kernel
from pmglm.design import responses
from pmglm.design.layouts import MAIN, SPECIFIC, Response
from pmglm.design.separation import separated_columns
from pmglm.errors import PmglmError, listing, name_rows
from pmglm.families.at import At, Linked
from pmglm.families.chosen_links import checked_link
from pmglm.families.defaults import Default, Sample
from pmglm.families.kernels import differentiated, evaluate
from pmglm.families.latents import Latent
from pmglm.families.support import Support
from pmglm.formula.distribution import Distribution
from pmglm.links import FREE_LINK, IDENTITY, CdfLink, Interval, Link, link_of
from pmglm.numerics import ops

CATEGORY = "category"
"""The dimension, or level of an index, along which a response's categories run."""


@dataclass(frozen=True)
class Parameter:
    """A parameter of the response's distribution. Each has its own linear predictor."""

    name: str
    domain: Interval
    link: Link
    main: bool = False  # follows the main formula; otherwise its own in `formulas=`, or is constant
    prefix: str = ""  # put before the labels of its coefficients
    cutpoint: bool = False  # always constant, and stands in for minus the main formula's intercept
    spline: bool = False  # always constant, and one of a spline's coefficients, which mean nothing one by one
    ratio: str | None = None  # what exp(coefficient) is called, where it means anything
    scales: bool = False  # the main predictors and the cutpoints count only in its units
    moves: str = ""  # a cutpoint from which it is taken. It is then `main`, and follows the formula's `cs` terms

    @property
    def formula(self) -> str:
        """The key of the formula that it would follow."""
        return SPECIFIC if self.moves else MAIN if self.main else self.name

    @classmethod
    def mean(cls, domain: Interval, link: str | Link, ratio: str) -> "Parameter":
        """`mu`, which follows the main formula. `ratio` names exp(coefficient) under the log link."""
        return cls("mu", domain, link_of(link), True, ratio={"log": ratio, "logit": "odds ratio"}.get(str(link)))

    @classmethod
    def other(cls, name: str, domain: Interval) -> "Parameter":
        """A further parameter, with the link that frees it from its domain."""
        link = FREE_LINK[domain]
        return cls(name, domain, link, prefix=f"{name}_", ratio={"log": "ratio", "logit": "odds ratio"}.get(link.name))


@dataclass(frozen=True)
class Dispersion:
    """The parameter that can take the response's variance to 0. Near there, 1 / Var[y] ~ parameter ** power."""

    parameter: str
    power: float


@dataclass(frozen=True)
class Constraint:
    """A limit on the predictors: `constant + sum(weight * eta)` must be positive on every row."""

    constant: float
    weights: tuple[tuple[str, float], ...]

    def slack(self, at: At) -> Real:
        return sum((weight * at[name].eta for name, weight in self.weights), self.constant)


@dataclass(frozen=True)
class Family(ABC):
    """A distribution for the response, with a link for its main parameter.

    Every family is a subclass of this one. Its `log_density` is written in `pmglm.numerics.ops`, so the one definition
    is compiled and differentiated for NUTS and maximum likelihood, and evaluated on arrays after the fit.

    Parameters
    ----------
    link
        The link of `mu`. By default it is the family's usual one.

    Attributes
    ----------
    name
        The name that `family=` takes in place of the object.

    Examples
    --------
    >>> import pmglm
    >>> family = pmglm.families.GammaPoisson()
    >>> isinstance(family, pmglm.families.Family), family.name, family.link
    """

    link: Any = ""  # a name, empty for the family's first; or a distribution, which becomes a `CdfLink`

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    support: ClassVar[Support]
    statement: ClassVar[str]  # the right-hand side of "y ~ ..."
    takes: ClassVar[tuple[type[responses.RowData], ...]] = ()  # the per-row data that its density reads
    dispersion: ClassVar[Dispersion | None] = None
    least_squares: ClassVar[bool] = False  # log_density reads y and mu only through (y - mu)^2, linearly
    optional: ClassVar[tuple[str, ...]] = ()  # the parameters that it has only if they are given a formula
    lower_limits: ClassVar[tuple[str, ...]] = ()  # those of `limits` that are reached at the bottom of their range
    hazards_vary_by: ClassVar[str | None] = None  # if hazards are proportional, the parameter, if any, to undo that
    reads_follow_up: ClassVar[bool] = False  # its `defaults` take a `FollowUp`
    concave_links: ClassVar[tuple[str, ...]] = ()  # the links under which it is `log_concave`
    advice: ClassVar[Mapping[str, str]] = {}  # what to try for "over-dispersed", "excess zeros", "heavy tails"
    cost: ClassVar[int] = 20  # of a row's density and gradient, roughly, as a number of columns
    contains: ClassVar[Mapping[str, str]] = {}  # by parameter, the simpler family that is well inside its range
    zeros_parameter: ClassVar[str] = ""  # a further parameter that sets the share of zeros, and is no probability

    def __post_init__(self) -> None:
        link = self.links[0] if isinstance(self.link, str) and not self.link else self.link
        object.__setattr__(self, "link", checked_link(link, self.name, self.links))

    # ---- the distribution

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]:
        """Those that follow the main formula, then the rest."""

    @abstractmethod
    def log_density(self, at: At) -> Real:
        """The log density or mass at `at.y`, with all its constants."""

    @abstractmethod
    def variance(self, at: At) -> Real:
        """Var[y]."""

    @abstractmethod
    def cdf(self, at: At) -> Real:
        """Pr(Y <= at.y)."""

    @abstractmethod
    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        """One new response for each element of `at.shape`, with fresh latent variables."""

    def distribution(self, at: At) -> Any:
        """The same distribution as an unnamed PyMC variable.

        A family gives PyMC's own, as from `pm.Poisson.dist(...)`, or else `tensor_draw` if PyMC has none that
        is exact in the tails.
        """
        from pmglm.families.own_density import own_density  # imports PyMC, which a default fit does without

        title, ends = self.name.title().replace("_", ""), (self.support.low, self.support.high)
        return own_density(title, self.tensor_draw, self.log_density, ends, at)

    def tensor_draw(self, at: At) -> Any:
        """A tensor that simulates the response."""
        return self.distribution(at)

    @abstractmethod
    def defaults(self, sample: Sample) -> Mapping[str, Default]:
        """The scale of each parameter, for its default priors and its starting value."""

    def sample(self, data: Mapping[str, Floats], weights: Floats) -> Sample:
        """The fitted response as `defaults` reads it: by unit, so that grouped and ungrouped rows are alike."""
        units = responses.units(data)
        return Sample(data["y"] / np.maximum(units, 1), weights * units)

    def events(self, name: str, data: Mapping[str, Floats], weights: Floats) -> float:
        """How many observations can bound this parameter: for a binary response, those with the rarer outcome."""
        sign = self.escapes(data).get(name, np.zeros(1))
        if name == "mu" and responses.unit(data):
            return float(min(weights @ data["y"], weights @ (responses.units(data) - data["y"])))
        said, up, down = (np.sum(weights * rows) for rows in (~np.isnan(sign), sign > 0, sign < 0))
        return float(said - max(up, down))

    def mean(self, at: At) -> Real:
        """E[y]."""
        return at["mu"].value

    @property
    def traced_mean(self) -> bool:
        """Whether `mean` can be traced into a kernel. If not, it is called on arrays."""
        return True

    @property
    def note(self) -> str:
        """What a table of E[y] must say of it, if anything."""
        return ""

    def ordering(self, at: At) -> Real | None:
        """What checks sort a continuous response's rows by, where E[y] is costly or may be infinite."""
        return None

    def cdf_range(self, at: At) -> tuple[Real, Real]:
        """The ends of the range of probabilities that the observation covers, for quantile residuals."""
        upper = self.cdf(at)
        if not (self.support.discrete or self.support.atoms):
            return upper, upper
        inner = self.support.has_mass(at.y) & (at.y > self.support.low)
        mass = np.where(inner, np.exp(self.log_density(at)), 0.0) if np.any(inner) else 0.0
        return np.where(at.y > self.support.low, np.maximum(upper - mass, 0.0), 0.0), upper

    @property
    def categories(self) -> tuple[str, ...]:
        """The levels that y's codes stand for, where the response is a category."""
        return ()

    @property
    def cells(self) -> tuple[str, ...]:
        """If a row's response is several numbers, their names. They are then the last axis of `simulate`."""
        return ()

    def as_response(self, data: Mapping[str, Floats]) -> Floats:
        """The observed response, in the form of a simulated one."""
        return data["y"]

    def as_data(self, response: Real) -> Mapping[str, Real]:
        """The reverse: the data columns that hold such a response."""
        return {"y": response}

    def probabilities(self, at: At) -> list[Real]:
        """The probability of each of `categories`."""
        return [ops.exp(self.log_density(at.given(y=float(code)))) for code in range(len(self.categories))]

    @cached_property
    def constraints(self) -> tuple[Constraint, ...]:
        """The limits that the links leave on the predictors, as 0 < eta < 1 in a linear probability model."""
        return tuple(
            Constraint(-sign * end, ((parameter.name, sign),))
            for parameter in self.parameters
            for sign, end in zip((1.0, -1.0), parameter.link.bounds(parameter.domain), strict=True)
            if math.isfinite(end)
        )

    @property
    def beyond_constraints(self) -> tuple[str, str]:
        """For a warning: where rows lie that are beyond the `constraints`, and the way out."""
        return (
            f"outside the valid range under the {self.link} link, as with a probability above 1 or a negative mean",
            f"use the {self.links[0]} link",
        )

    @property
    def log_concave(self) -> bool:
        """Whether `log_density` is known to be concave in the main predictors and any cutpoints, the rest held."""
        if isinstance(self.link, CdfLink):  # a log-concave density does for any family what the normal does
            return self.link.distribution.log_concave and "probit" in self.concave_links
        return self.link in self.concave_links

    def precisions(self, data: Mapping[str, Floats]) -> Real:
        """Under `least_squares`, what multiplies each row's (y - mu)^2 / sigma^2. With no sigma, that is 1."""
        return 1.0

    def log_zero(self, at: At) -> Real:
        """log Pr(Y = 0), for counts."""
        return self.log_density(at.given(y=0.0))

    def row_likelihood(self, at: At) -> Real:
        """A row's term of the log-likelihood that is sampled or maximised.

        Besides the family's own columns it reads "weight", which multiplies the log density, and "barrier", the
        weight of a barrier, -1 / distance, at its constraints. Beyond one the result is -inf. A row of weight 0 gives
        0 wherever it lies.
        """
        weight, barrier = at.data["weight"], at.data["barrier"]
        total = weight * self.log_density(at)
        if slacks := [constraint.slack(at) for constraint in self.constraints]:
            total = total - barrier * sum(1 / slack for slack in slacks)
            for slack in slacks:
                total = ops.where(slack > 0, total, -math.inf)
        return ops.where(weight > 0, total, 0.0)

    def likelihood_kernel(self, data: tuple[str, ...]) -> Kernel:
        """From each eta to `row_likelihood` and its derivative by each. `data` names the family's columns."""
        links = tuple((parameter.name, parameter.link) for parameter in self.parameters)
        return differentiated(self, "row_likelihood", links, (*data, "weight", "barrier"))

    def windowed(self, data: Mapping[str, Floats]) -> "tuple[Family, Mapping[str, Floats], Ints] | None":
        """If each row reads only a few neighbours among the further parameters: a family with just that many, the
        data for it, and how many parameters each row skips."""
        return None

    def split(self) -> "tuple[Family, Family] | None":
        """If a costly term of the log density reads only y and the further parameters, is smooth in log y, and is 0
        where y is: two families whose `log_density` is the rest, and that term. See `inference/density/normaliser`."""
        return None

    def compiled(self, method: str, at: At) -> Floats:
        """`log_density(at)` or another method that is written in `ops`, many times faster than NumPy."""
        return evaluate(self, method, at)[0]

    # ---- latent variables

    @property
    def latents(self) -> tuple[Latent, ...]:
        """The variables that the density has integrated out. The first is shown by default."""
        return ()

    def require_latent(self, name: str | None = None) -> Latent:
        """The latent variable of this name, or else the first; an error if there is none."""
        if not self.latents:
            raise PmglmError(
                f"The {self.name} family with the {self.link} link has no latent variable. These have one: "
                "bernoulli, binomial and ordinal under any link but log and identity (u), "
                "the negative binomials (e), tweedie (n), the zero-inflated families (z), student_t (w), "
                "beta_binomial (p), any censored response (u), and se(y, s) (u)."
            )
        for latent in self.latents:
            if name is None or name == latent.name:
                return latent
        raise PmglmError(
            f"The {self.name} family has no latent variable {name!r}; it has "
            f"{' and '.join(repr(latent.name) for latent in self.latents)}."
        )

    # ---- the data

    def bind(self, response: Response) -> "Family":
        """The family, completed by what only the fitted response can say, such as its categories."""
        return self

    def following(self, formulas: Collection[str]) -> "Family":
        """The family with the `optional` parameters, and any others, that the formulas of these keys ask for."""
        return self

    def adapted(self, data: Mapping[str, Floats], weights: Floats) -> "Family":
        """The same, completed by the fitted rows' checked columns and their weights, as by knots."""
        return self

    def distributions(self, data: Mapping[str, Floats], weights: Floats) -> Mapping[str, Distribution]:
        """Those of these rows that `adapted` learns from, which are to be tallied over all of a partitioned table."""
        return {}

    def informed(self, whole: Mapping[str, Distribution]) -> "Family":
        """The same, which is to be `adapted` to these in place of the `distributions` of a sample."""
        return self

    def fitted_to(self, response: Response, weights: Floats) -> "tuple[Family, dict[str, Floats]]":
        """The `adapted` family, and the fitted rows' columns as it reads them."""
        data = self.observe(response)
        return self.adapted(data, weights), data

    @property
    def settings(self) -> Mapping[str, Any]:
        """The fields that a saved fit must hold besides the link, as JSON data."""
        return {}

    def refuse_untaken(self, response: Response) -> None:
        """Refuse a response with per-row data that the family does not read."""
        for kind in responses.kinds_in(response.columns):
            if kind not in self.takes:
                raise PmglmError(kind.not_taken(response.name, self.name))

    def observe(self, response: Response) -> dict[str, Floats]:
        """The data columns that the other methods read, checked. New rows may lack "y"."""
        self.refuse_untaken(response)
        held = responses.kinds_in(response.columns)
        wanted = [kind for kind in self.takes if response.values is not None or not kind.hides_value]
        for kind in (kind for kind in wanted if kind not in held):
            if not kind.sets_noise or response.values is not None:
                raise PmglmError(kind.lacking(self.name))
            assumed = {name: np.full(len(response.index), value) for name, value in kind.unit_row.items()}
            response = replace(response, columns={**response.columns, **assumed})
        response = self.restated(response)
        data = {name: response.columns[name] for kind in wanted for name in kind.columns}
        return data if response.values is None else {"y": self.encode(response, response.values), **data}

    def restated(self, response: Response) -> Response:
        """The same facts about the rows, in the form that `log_density` reads."""
        return response

    def encode(self, response: Response, values: Floats) -> Floats:
        """The response as numbers inside the support."""
        if response.levels not in (None, ("False", "True")):
            raise PmglmError(
                f"The response {response.name!r} holds categories ({listing(response.levels or ())}), but "
                f"the {self.name} family needs numbers. Use family='bernoulli', 'ordinal' or 'categorical'."
            )
        outside = ~self.support.holds(values)
        if outside.any():
            raise PmglmError(
                f"For the {self.name} family the values of {response.name!r} must be {self.support.words}, "
                f"but {name_rows(response.index[outside])} hold {listing(values[outside].tolist())}. "
                f"{self.support.hint}".strip()
            )
        return values

    def event(self, response: Response) -> str | None:
        """What is modelled, where that is a choice, as in "Pr(y = 'Yes')"."""
        return None

    # ---- maximum likelihood

    def remarks(self, data: Mapping[str, Floats], constants: Mapping[str, Floats]) -> list[str]:
        """What the diagnosis must say of a fit, given the draws of the constant parameters that are not fixed."""
        return []

    def escapes(self, data: Mapping[str, Floats]) -> Mapping[str, Floats]:
        """By parameter, each row's preference: +1 or -1 if its likelihood keeps rising as eta goes to plus
        or minus infinity, 0 if not, and NaN if the row says nothing of that parameter."""
        return {}

    def separated(
        self, data: Mapping[str, Floats], used: Bools, formulas: Mapping[str, tuple[Floats, list[int]]]
    ) -> dict[str, list[int]]:
        """By parameter, the columns along which the `used` rows' likelihood rises for ever, so that only priors bound
        them. `formulas` gives each parameter's matrix, and those of its columns whose coefficients are free to move."""
        found, escapes = {}, self.escapes(data)
        for name, (x, columns) in formulas.items():
            if name in escapes and columns:
                x, rows = x if len(columns) == x.shape[1] else x[:, columns], used & ~np.isnan(escapes[name])
                x, sign = (x, escapes[name]) if rows.all() else (x[rows], escapes[name][rows])
                found[name] = [columns[j] for j in separated_columns(x, sign.astype(int))]
        return found

    def saturated(self, at: At) -> Real:
        """Each row's greatest log density over `mu`, here by golden-section search."""
        link = FREE_LINK[self.parameters[0].domain]

        def height(eta: Real) -> Real:
            return np.nan_to_num(self.log_density(at.having(mu=Linked(eta, link))), nan=-np.inf)

        centre = np.broadcast_to(link.forward(at["mu"].value), at.shape)
        reach = 2 * abs(at.y - centre) + np.sqrt(self.variance(at)) * 40 if link == IDENTITY else 30
        low, high = centre - reach, centre + reach
        for _ in range(45):
            left, right = low + 0.382 * (high - low), high - 0.382 * (high - low)
            rising = height(left) < height(right)
            low, high = np.where(rising, left, low), np.where(rising, high, right)
        return np.maximum(height(low), self.log_density(at))

    def deviance_factor(self, at: At) -> Real:
        """The factor from the scaled deviance to the deviance that R's `glm` reports."""
        return 1.0

    def expected_counts(self, at: At) -> Floats | None:
        """The cells' expected counts, if a large enough count in each makes the deviance chi-squared."""
        return None

    @property
    def limits(self) -> Mapping[str, str]:
        """By parameter, the name of the simpler family that is reached at the end of its range."""
        return {}


class MeanFamily(Family):
    """A family whose density at y is greatest when `mu` is y."""

    def saturated(self, at: At) -> Real:
        return self.log_density(at.having(mu=Linked(at.y)))
