"""`ar(t, by=g)`: a stationary AR(1) process over whole-numbered times, with a series for each level of `by`.

Effects that are k lags apart have the correlation rho^k, so a gap in time needs no levels of its own.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pmglm.arrays import Floats, Ints, Real
from pmglm.errors import PmglmError, listing
from pmglm.formula import limits
from pmglm.formula.algebra import Algebra, term_name
from pmglm.formula.coding import Coder
from pmglm.formula.expressions import as_factor
from pmglm.formula.grouping import grouping_factor
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind
from pmglm.links import IDENTITY
from pmglm.numerics import ops
from pmglm.priors import Prior
from pmglm.terms.base import Levels, Lookup, Site, Term
from pmglm.terms.blocks import Block, Draws, Streams
from pmglm.terms.chains import ChainBlock, between
from pmglm.terms.variables import Variable

_WHOLE = re.compile(r"-?\d{1,15}")
_REGULAR = 0.1  # times are regular if this share of their gaps is the step that divides them all


@dataclass(frozen=True)
class Autoregression(Term):
    t: Node
    by: tuple[Node, ...]  # the factors whose combinations are the series

    syntax = ("ar",)
    way_out = "; for a series per level write ar(t, by=g)"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        t, by = bind(node, "t", "by")
        factors = algebra.products(by) if by else [()]
        if len(factors) > 1 or (by and not factors[0]):
            raise PmglmError(f"In {node.text}, by= takes one factor, or a combination such as a:b.")
        algebra.require_plain(factors, f"inside {node.text}")
        return [cls(t, factors[0])]

    @classmethod
    def withheld(cls, node: Node) -> Iterable[Node]:
        return node.args

    def reads(self) -> Iterable[tuple[Node, str]]:
        return [(node, "group") for node in (*self.by, self.t)]

    @property
    def name(self) -> str:
        return f"ar({self.t.text}, by={term_name(self.by)})" if self.by else f"ar({self.t.text})"

    def lookup(self, coder: Coder) -> tuple[Levels, Lookup]:
        """A level for each series and time, named "series:time"."""
        self._check_times(coder.scope)
        factor = grouping_factor((*self.by, self.t), coder.scope)
        if not coder.take(self.name):
            raise PmglmError(f"{self.name} is given twice. Remove one.")
        if len(factor.levels) > limits.TIMES:
            raise PmglmError(
                f"{self.name} has {len(factor.levels):,} times over all its series, and the limit is {limits.TIMES:,}. "
                f"Use coarser times, as in ar({self.t.text} // 10), or fewer series."
            )
        levels = Levels(self.name, term_name((*self.by, self.t)), factor.levels, population=True, noun="time")
        return levels, Lookup(factor.codes, np.ones((len(factor.codes), 1)), factor.unseen)

    def _check_times(self, scope: Scope) -> None:
        times, text = as_factor(self.t, scope, allow_unseen=True), self.t.text
        names = times.levels if scope.fitting else times.unseen
        if wrong := [k for k, name in enumerate(names) if not _WHOLE.fullmatch(name)]:
            scope.refuse(
                np.isin(times.codes - (0 if scope.fitting else len(times.levels)), wrong),
                f"{self.name} needs whole-numbered times, but {text} is {listing([repr(names[k]) for k in wrong], 3)}",
                "Count the time in steps, such as days since the first date or the number of the visit. For a process "
                f"in continuous time, write gp({text}).",
            )

    def blocks(self, site: Site) -> Iterable[Block]:
        levels, _ = site.looked_up
        series, times = (np.array(each) for each in zip(*map(_split, levels.levels), strict=True))
        starts, gaps = np.append(True, series[1:] != series[:-1]), np.diff(times, prepend=0)
        if starts.all():
            raise PmglmError(f"No series of {self.name} has two times, so there is no correlation to learn. Remove it.")
        if gaps[~starts].min() < 1:
            raise PmglmError(
                f"The levels of {self.t.text} are not distinct numbers in increasing order, as {self.name} needs. "
                "Convert the column with pd.to_numeric."
            )
        lag = int(np.gcd.reduce(gaps[~starts]))
        if not (regular := bool(np.mean(gaps[~starts] == lag) >= _REGULAR)):
            lag = int(np.median(gaps[~starts]))
        name, least = site.prefix + self.name, -1.0 if regular else 0.0
        label = f"{site.prefix}cor({self.name}{f', lag={lag}' * (lag > 1)})"
        yield _Process(
            hypers=(
                site.sd(f"{site.prefix}sd({self.name})", site.unit),
                site.hyper(label, Prior("Uniform", lower=least, upper=1), 0.5, IDENTITY, bounds=(least, 1.0)),
            ),
            variables=(Variable.by_level(name, f"{levels.factor}_level", levels.levels),),
            lookup=site.lookup,
            series=series,
            times=times,
            starts=starts,
            lag=lag,
            regular=regular,
        )


def _split(level: str) -> tuple[str, int]:
    series, _, time = level.rpartition(":")
    return series, int(time)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Process(ChainBlock):
    """The hyperparameters are the stationary sd and rho."""

    series: np.ndarray  # by level, as are the times
    times: Ints
    lag: int  # the gap at which the correlation is rho
    regular: bool  # every gap is a whole number of lags, so rho may be negative

    @cached_property
    def data(self) -> Mapping[str, Floats]:
        return self._gaps(np.where(self.starts, self.lag, np.diff(self.times, prepend=0)), self.starts)

    def _gaps(self, gaps: Real, starts: Real = False) -> dict[str, Floats]:
        lags = gaps / self.lag
        return {"lags": lags, "odd": 1.0 * (lags % 2 == 1), "linked": 1.0 - starts}

    @classmethod
    def step(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> tuple[Real, Real]:
        sd, rho = hypers
        log_size = data["lags"] * ops.log(abs(rho) + 1e-100)
        carry = data["linked"] * ops.exp(log_size) * ops.where(rho < 0, 1 - 2 * data["odd"], 1.0)
        return carry, sd * ops.sqrt(1 - data["linked"] - data["linked"] * ops.expm1(2 * log_size))

    @classmethod
    def beside_noise(cls, x: Sequence[Real]) -> list[Real]:
        """The share of sd^2 that the past does not foretell is 1 - rho^2, or roughly this under either range of rho."""
        rough = 1 - ops.sigmoid(x[2]) ** 4
        shift = 0.5 * ops.log1p(rough * ops.exp(2 * (x[1] - x[0])))
        return [x[0] - shift, x[1] - shift, x[2]]

    def population_root(self, draws: Draws) -> Floats:
        return draws.flat(self.hypers[0].variable).reshape(-1, 1, 1)

    def given_others(self, draws: Draws, codes: Ints) -> tuple[Sequence[Real], Real]:
        mean, variance = self.between_neighbours(draws, codes)
        return [mean], variance / draws.flat(self.hypers[0].variable) ** 2

    # ---- times that were not fitted

    @cached_property
    def _runs(self) -> dict[str, range]:
        firsts = np.flatnonzero(self.starts).tolist()
        return {self.series[a]: range(a, b) for a, b in zip(firsts, [*firsts[1:], self.levels], strict=True)}

    def unseen(self, draws: Draws, level: str, rng: Streams) -> Floats:
        series, time = _split(level)
        if (run := self._runs.get(series)) is None:
            return self.fresh(draws, level, rng)
        place = run.start + int(np.searchsorted(self.times[run.start : run.stop], time))
        b = draws.flat(self.variables[0])
        known = [(int(self.times[k]), b[k]) for k in (place - 1, place) if k in run]
        if self.regular and (time - known[0][0]) % self.lag:
            raise PmglmError(
                f"The times of {self.variables[0].label} come in steps of {self.lag}, such as {known[0][0]}, so it has "
                f"no value at {time}. Ask for a time on those steps, or pass groups='average'."
            )
        return self._filled(draws, time, known, lambda at: rng((series, at)))[None]

    def fresh(self, draws: Draws, level: str, rng: Streams) -> Floats:
        """A series of its own, which is stationary."""
        series, time = _split(level)
        origin = time % self.lag if self.regular else 0
        first = super().fresh(draws, f"{series}:{origin}", rng)[0]
        return self._filled(draws, time, [(origin, first)], lambda at: rng(("fresh", series, at)))[None]

    def _filled(self, draws: Draws, time: int, known: list[tuple[int, Floats]], rng: Streams) -> Floats:
        """Draws at a time, given those at the nearest known time on one side or on both.

        The process is drawn 1, 2, 4... steps beyond a lone known time, and then at midpoints, as in Levy's construction
        of Brownian motion. Each time has its own random numbers. So all times lie on one path for each draw, and yet
        none depends on which others are asked for.
        """
        hypers, unit = [draws.flat(hyper.variable)[0] for hyper in self.hypers], self.lag if self.regular else 1

        def step(start: int, stop: int) -> tuple[Floats, Floats]:
            return self.step(hypers, self._gaps(abs(stop - start)))

        def drawn(at: int, mean: Floats, sd: Floats) -> tuple[int, Floats]:
            return at, mean + sd * rng(at).standard_normal(draws.size)

        near, far = known[0], known[-1]
        if len(known) == 1:
            origin, reach = near[0], unit if time > near[0] else -unit
            while abs(far[0] - origin) < abs(time - origin):
                carry, sd = step(far[0], origin + reach)
                near, far, reach = far, drawn(origin + reach, carry * far[1], sd), 2 * reach
        while far[0] != time:
            at = near[0] + (far[0] - near[0]) // (2 * unit) * unit
            mean, variance = between(near[1], step(near[0], at), step(at, far[0]), far[1])
            middle = drawn(at, mean, np.sqrt(variance))
            near, far = (near, middle) if abs(time - near[0]) <= abs(at - near[0]) else (middle, far)
        return far[1]
