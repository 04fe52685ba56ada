"""Independent draws for a normal linear model with many columns, for one decomposition of its matrix.

The rows give |A beta - b|^2 / sigma^2, in the response's unit, and the priors |P beta - m|^2. With [A; P] = QT, one
rotation V makes both diagonal in g, where beta = T^-1 V g: the rows' precision is c / sigma^2 and the priors' is 1 - c.
That is the generalised singular value decomposition (Golub and Van Loan, "Matrix Computations", section 8.7). With g
integrated out, sigma is a single number, and is drawn from its density on a fine grid.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, special

from pmglm.arrays import Floats
from pmglm.inference.diagnosis.report import Run, by_variable, diagnose
from pmglm.inference.gaussian.products import prior_residuals
from pmglm.inference.gaussian.scales import Scales
from pmglm.inference.sampling.options import Options
from pmglm.numerics.cores import serial_blas
from pmglm.numerics.moments import covariance_root
from pmglm.spec import Spec

_REACH = 25.0  # of the first grid, to each side, in the free coordinate of sigma
_NEGLIGIBLE = 30.0  # a fall in log density
_LEAST_CELLS = 100  # that share the mass. The cells' own width then adds under 0.01% to a variance.


@serial_blas()
@np.errstate(all="ignore")
def sample_spectral(spec: Spec, options: Options) -> Run | None:
    """None if the rows are fitted so closely that sigma has no floor."""
    main, count, scales = spec.parts[0], float(spec.weights.sum()), Scales(spec, [])
    size, unit = len(main.labels), main.default.unit * np.sqrt(spec.least_squares_weights.sum() / count)
    rows, prior = few_rows(spec) / unit, prior_residuals(spec, np.zeros(size), np.diag(1 / main.spreads))
    rows[:, :-1] /= main.spreads
    triangle = np.linalg.qr(np.vstack([rows, prior]), mode="r")[:size]
    centre = linalg.solve_triangular(triangle[:, :-1], triangle[:, -1])
    top = linalg.solve_triangular(triangle[:, :-1], rows[:, :-1].T, trans="T")
    shares, axes = np.linalg.eigh(top @ top.T)
    shares, residual = shares.clip(0, 1), rows[:, -1] - rows[:, :-1] @ centre
    pull = axes.T @ (top @ residual)  # the rows' on g, from the centre; the priors' is the opposite

    def given(x: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """At each free coordinate: the log density, sigma, and g's means and precisions."""
        reported = np.empty((len(x), scales.density.reported))
        heights = np.array([scales.density.value_and_report(*pair) for pair in zip(x[:, None], reported, strict=True)])
        sigma = reported[:, -1]
        tau = (unit / sigma[:, None]) ** 2
        precisions, pulls = tau * shares + (1 - shares), (tau - 1) * pull
        squares = tau[:, 0] * (residual @ residual) - (pulls**2 / precisions - np.log(precisions)).sum(axis=1)
        return (
            np.nan_to_num(heights - count * np.log(sigma) - squares / 2, nan=-np.inf),
            sigma,
            pulls / precisions,
            precisions,
        )

    rng, shape = np.random.default_rng(options.seed), (options.chains, options.draws)
    x = _on_a_grid(lambda x: given(x)[0], float(scales.start[0]), 2 * count, rng, options.chains * options.draws)
    if x is None:
        return None
    _, sigma, means, precisions = given(x)
    g = means + rng.standard_normal(means.shape) / np.sqrt(precisions)
    beta = (centre + g @ linalg.solve_triangular(triangle[:, :-1], axes).T) / main.spreads
    cells, never = np.empty((*shape, len(spec.labels))), np.zeros(shape, bool)
    values = by_variable(spec, cells)
    values[main.variable.name][:], values[scales.variables[0].name][:] = beta.reshape(*shape, -1), sigma.reshape(shape)
    statistics = {"diverging": never, "reached_max_treedepth": never.copy(), "n_steps": np.ones(shape, int)}
    return Run(values, statistics, diagnose(spec, cells, never, "independent sampling", (), options.cores))


def few_rows(spec: Spec) -> Floats:
    """[A b]: about as many rows as columns, with the weighted sum of squares of [X y] at any coefficients."""
    rows, weights = spec.parts[0].predictor(spec.rows), spec.least_squares_weights
    y = spec.data["y"] if rows.offset is None else spec.data["y"] - rows.offset
    table = np.column_stack([rows.x, y])
    means, varying = weights @ table / weights.sum(), np.flatnonzero(np.ptp(table, axis=0)).tolist()
    root = covariance_root(table, varying, means, weights)
    few = np.vstack([means, np.zeros((len(root), len(means)))])
    few[1:, varying] = root
    return few * np.sqrt(weights.sum())


def _on_a_grid(
    log_density: Callable[[Floats], Floats], start: float, curvature: float, rng: np.random.Generator, count: int
) -> Floats | None:
    """Draws from cells that are split in five until many share the mass. None if it reaches the first grid's edge.

    A cell is dropped only if a peak of this curvature could not hide in it.
    """
    width, cells = 0.25, np.arange(-4 * _REACH, 4 * _REACH + 1)
    for _ in range(12):
        heights = log_density(start + width * cells)
        hidden, mass = curvature * width**2, special.softmax(heights)
        kept = cells[heights > heights.max() - _NEGLIGIBLE - hidden]
        if not len(kept) or abs(cells[mass > 1e-9]).max() * width > _REACH - 1:
            return None
        if hidden < 1 and 1 / (mass @ mass) > _LEAST_CELLS:
            return start + width * (rng.choice(cells, count, p=mass) + rng.uniform(-0.5, 0.5, count))
        width, cells = width / 5, np.unique(5 * kept[:, None] + np.arange(-7, 8))  # with their neighbours
    return None
