"""Gibbs sampling for a normal linear model in which many columns, or nearly collinear ones, divide an R-squared.

There NUTS meets a funnel in sigma, and ridges that turn with each column's scale. With the columns at unit sd,

    b_j ~ Normal(0, sigma^2 lambda_j),    omega = sum(lambda) = R2 / (1 - R2),    lambda / omega ~ Dirichlet(a).

Let y and X be the rows with the other columns projected out, which leaves nu degrees of freedom, and let
K = I + X diag(lambda) X' and q = y'K^-1 y. A sweep has two parts.

1. omega moves by Metropolis-Hastings under |K|^(-1/2) q^(-nu/2) p(omega), from which the coefficients and sigma are
   integrated out as if log sigma and the other coefficients had flat priors. They are then drawn from their conditional
   (for b, as in Bhattacharya, Chakraborty and Mallick 2016), and the whole move is accepted by their true priors.
2. Given xi ~ Gamma(pa, omega), the lambdas are independent, but for a factor p(log omega) by which they are accepted.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from pmglm.arrays import Floats, Real
from pmglm.inference.diagnosis.report import Run, by_variable
from pmglm.inference.gaussian.products import prior_residuals
from pmglm.inference.gaussian.spectral import few_rows
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.retries import Trace, until_sound
from pmglm.inference.sampling.settings import Setting
from pmglm.links import IDENTITY
from pmglm.numerics.cores import serial_blas
from pmglm.priors import Prior
from pmglm.progress import Progress
from pmglm.spec import Spec
from pmglm.terms.blocks import Division

_WIDE_FROM = 0.25  # columns per row
_COLLINEAR = 2e-3  # an eigenvalue of the columns' correlations. Above it, and with fewer columns, NUTS is quicker
_WARM_UP = 300
_LEAST_ACCEPTED = 0.2  # with less, the priors of sigma or the other columns are too tight for these proposals
_METHOD = Setting("Gibbs sampling, with the coefficients integrated out for R2", 0, 0.0, thin=2)


@serial_blas()
@np.errstate(all="ignore")
def sample_divided(spec: Spec, options: Options) -> Run | None:
    """None if NUTS should sample the model."""
    if not (problem := _Problem.of(spec)):
        return None
    chains = [_Chain(problem, rng) for rng in np.random.default_rng(options.seed).spawn(options.chains)]
    if min(chain.warm_up() for chain in chains) < _LEAST_ACCEPTED:
        return None
    with Progress(options.progressbar) as progress:
        trace, diagnosis = until_sound(spec, partial(_run, spec, chains, progress), [_METHOD] * 2, options, progress)
    return Run(by_variable(spec, trace.cells), trace.statistics, diagnosis)


def _run(spec: Spec, chains: list["_Chain"], progress: Progress, setting: Setting, draws: int) -> Trace:
    cells, never = np.empty((len(chains), draws, len(spec.labels))), np.zeros((len(chains), draws), bool)
    for done, (k, draw) in enumerate(np.ndindex(never.shape), 1):
        for _ in range(setting.thin):
            chains[k].sweep()
        cells[k, draw] = chains[k].reported
        progress.update(done / never.size, force=done == never.size)
    steps = np.full(never.shape, setting.thin)
    return Trace(cells, {"diverging": never, "reached_max_treedepth": never.copy(), "n_steps": steps}, {})


@dataclass(frozen=True, eq=False)
class _Problem:
    division: Division
    own: list[int]  # the block's columns
    x: Floats
    y: Floats
    nu: float
    others: list[int]  # the columns that have priors of their own
    fitted: Floats  # their least-squares coefficients on each column of the block, and then on the response
    root: Floats  # of the covariance of those, over sigma^2
    prior: Floats  # see `prior_residuals`
    sigma: Callable[[float], Real]  # its log prior
    r2: tuple[float, float]  # the shapes of its beta prior

    @classmethod
    def of(cls, spec: Spec) -> "_Problem | None":
        if (
            not spec.family.least_squares
            or len(spec.parts) != 2
            or len(spec.blocks) != 1
            or spec.fixed
            or spec.uncertain
        ):
            return None
        (main, noise), (block,), count = spec.parts, spec.blocks, float(spec.weights.sum())
        if not ((division := block.division) and main.parameter.link == IDENTITY and noise.constant):
            return None
        own, others = list(block.columns), [j for j, prior in enumerate(main.priors) if prior is not None]
        sigma, r2 = noise.priors[0], division.r2.prior
        if not (
            isinstance(sigma, Prior) and isinstance(r2, Prior) and sigma.common and r2.common and r2.name == "Beta"
        ):
            return None
        normal = (isinstance(p, Prior) and p.common and p.name in ("Normal", "Flat") for p in main.priors if p)
        if not all(normal) or 2 * len(others) >= np.count_nonzero(spec.weights) or division.noise != noise.name:
            return None
        rows = few_rows(spec)
        table = np.column_stack([rows[:, own] / division.spread, rows[:, -1]])
        axes, triangle = np.linalg.qr(rows[:, others], mode="complete")
        triangle, (along, left) = triangle[: len(others)], np.split(axes.T @ table, [len(others)])
        if len(left) < 2 or (abs(np.diag(triangle)) < 1e-7 * np.linalg.norm(triangle, axis=0)).any():
            return None
        x, y = np.asfortranarray(left[:, :-1]), left[:, -1]
        if len(own) < _WIDE_FROM * count and linalg.svdvals(x / np.linalg.norm(x, axis=0))[-1] ** 2 > _COLLINEAR:
            return None
        root, prior = np.linalg.inv(triangle), prior_residuals(spec, 0 * main.spreads, np.diag(1 / main.spreads))
        prior[:, :-1] *= main.spreads
        of_scales = partial(sigma.common.log_density, **sigma.values), (r2.values["alpha"], r2.values["beta"])
        return cls(division, own, x, y, count - len(others), others, root @ along, root, prior[others], *of_scales)

    def log_prior(self, omega: float) -> float:
        """Of log omega, up to a constant: R2^alpha (1 - R2)^beta."""
        alpha, beta = self.r2
        return alpha * math.log(omega) - (alpha + beta) * math.log1p(omega)


class _Chain:
    def __init__(self, problem: _Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng, size = problem, rng, problem.x.shape[1]
        self.scales = rng.exponential(size=size) * math.exp(1.5 * rng.standard_normal()) / size  # lambda
        self.coefficients, self.sigma = np.zeros(size + len(problem.others)), math.nan
        self.weight, self.step = -math.inf, 1.0  # the state's log priors, and the sd of a move in log omega
        self._own, self._diagonal = np.array(problem.own), np.diag_indices(len(problem.y))

    @property
    def reported(self) -> Floats:
        omega = self.scales.sum()
        return np.append(self.coefficients, [self.sigma, omega / (1 + omega)])

    def warm_up(self) -> float:
        """Tune the step, and return the share of the later sweeps whose coefficients were accepted."""
        accepted = []
        for k in range(_WARM_UP):
            moved, kept = self.sweep()
            self.step *= math.exp((moved - 0.4) / math.sqrt(k + 4))
            accepted.append(kept)
        return float(np.mean(accepted[_WARM_UP // 2 :]))

    def sweep(self) -> tuple[bool, bool]:
        """Whether a new omega was offered, and whether the new coefficients were accepted."""
        (height, *current), (other, *offered) = self._marginals([1.0, math.exp(self.step * self.rng.standard_normal())])
        moved = other - height > -self.rng.standard_exponential()
        kept = math.isfinite(max(height, other)) and self._draw_coefficients(*(offered if moved else current))
        if math.isfinite(self.weight):
            self._draw_scales()
        return moved, kept

    def _marginals(self, gains: list[float]) -> Iterator[tuple]:
        """For each multiple of the scales: the log density of omega, the scales, K's Cholesky factor, and q."""
        problem = self.problem
        products = blas.dsyrk(1.0, problem.x * np.sqrt(self.scales), lower=True)
        for gain in gains:
            k, scales = gain * products, gain * self.scales
            k[self._diagonal] += 1.0
            factor, failed = lapack.dpotrf(k, lower=True, clean=False, overwrite_a=True)
            whitened = blas.dtrsv(factor, problem.y, lower=True)
            q = whitened @ whitened
            height = problem.log_prior(scales.sum()) - np.log(factor.diagonal()).sum() - problem.nu / 2 * np.log(q)
            yield -math.inf if failed or np.isnan(height) else float(height), scales, factor, q

    def _draw_coefficients(self, scales: Floats, factor: Floats, q: float) -> bool:
        problem, normal = self.problem, self.rng.standard_normal
        sigma = math.sqrt(q / self.rng.chisquare(problem.nu))
        drawn = sigma * np.sqrt(scales) * normal(len(scales))
        gap = problem.y - problem.x @ drawn - sigma * normal(len(problem.y))
        b = drawn + scales * (lapack.dpotrs(factor, gap, lower=True)[0] @ problem.x)
        coefficients = np.empty(len(self.coefficients))
        coefficients[self._own] = b / problem.division.spread
        centre = problem.fitted[:, -1] - problem.fitted[:, :-1] @ b
        coefficients[problem.others] = centre + sigma * (problem.root @ normal(len(centre)))
        residuals = problem.prior[:, :-1] @ coefficients - problem.prior[:, -1]
        weight = float(problem.sigma(sigma)) + math.log(sigma) - float(residuals @ residuals) / 2
        if accepted := bool(weight - self.weight > -self.rng.standard_exponential()):
            self.scales, self.coefficients, self.sigma, self.weight = scales, coefficients, sigma, weight
        return accepted

    def _draw_scales(self) -> None:
        """t = log lambda has the log density (a - 1/2) t - xi e^t - c e^-t, where c = b^2 / (2 sigma^2).

        A slice under each of the last two factors bounds t on one side (Damien, Wakefield and Walker 1999).
        """
        problem, scales, rng = self.problem, self.scales, self.rng
        a, omega = problem.division.concentration, scales.sum()
        xi = rng.standard_gamma(a * len(scales)) / omega
        c = (self.coefficients[self._own] * problem.division.spread / self.sigma) ** 2 / 2
        above, below = rng.standard_exponential(len(scales)), rng.standard_exponential(len(scales))
        low = -np.log(1 / scales + below / c)
        width, share = np.log(scales + above / xi) - low, rng.random(len(scales))
        rise = share * width if a == 0.5 else np.log1p(share * np.expm1((a - 0.5) * width)) / (a - 0.5)
        drawn = np.exp(low + rise)
        if drawn.all() and problem.log_prior(drawn.sum()) - problem.log_prior(omega) > -rng.standard_exponential():
            self.scales = drawn
