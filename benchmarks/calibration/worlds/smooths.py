"""Smooths and Gaussian processes. Each function is drawn from its covariance on the rows, with no basis of pmglm's."""

import functools

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from benchmarks.calibration.worlds.core import SD, world
from pmglm import Prior


def spline(x, knots, cyclic=False):
    """The splines that are 1 at one knot, and the integral of f''^2 in their coefficients."""
    heights = np.eye(len(knots) - cyclic)
    f = CubicSpline(knots, np.vstack([heights, heights[:cyclic]]), bc_type="periodic" if cyclic else "natural")
    bends = f(np.linspace(knots[0], knots[-1], 2001)[:-1] + np.ptp(knots) / 4000, 2)
    return f(x), bends.T @ bends


def at_quantiles(x, k):
    return np.quantile(np.unique(x), np.linspace(0, 1, k))


def apart(covariance, *lines):
    """The covariance of what is orthogonal to 1 and the lines."""
    free = np.column_stack([np.ones(len(covariance)), *lines])
    projection = np.eye(len(free)) - free @ np.linalg.pinv(free)
    return projection @ covariance @ projection


def inverse(penalty):
    return linalg.pinvh(penalty, rtol=1e-12)


def drawn(w, covariance):
    sizes, axes = np.linalg.eigh(covariance)
    return axes @ (np.sqrt(sizes.clip(0)) * w.rng.normal(size=w.rows))


def wiggle(w, label, covariance):
    """Its sd is the root of the mean prior variance."""
    return w(label) * drawn(w, covariance / np.diag(covariance).mean())


def line(w, label, values):
    w.truth[label] = w.rng.normal(0, SD)
    w.eta = w.eta + w.truth[label] * values
    return values


def curve(w):
    w.formula, x = "y ~ x + s(x)", w.data.x.to_numpy()
    basis, penalty = spline(x, at_quantiles(x, 10))
    return w.rng.poisson(np.exp(w.eta + wiggle(w, "sd(s(x))", apart(basis @ inverse(penalty) @ basis.T, x))))


def cycle(w):
    w.formula, w.data["t"] = "y ~ x + s(t, bs='cc', k=8, range=[0, 24])", w.rng.uniform(0, 48, w.rows)
    basis, penalty = spline(w.data.t, at_quantiles([0, 24, *w.data.t % 24], 8), cyclic=True)
    return w.rng.normal(w.eta + wiggle(w, "sd(s(t, cc))", apart(basis @ inverse(penalty) @ basis.T)), w("sigma"))


def thin_plate(w):
    """With as many columns as distinct points, it is the whole thin plate spline."""
    points = w.rng.normal(size=(20, 2))
    squares, rows = cdist(points, points) ** 2, np.arange(w.rows) % 20
    w.formula, w.data["a"], w.data["b"] = "y ~ x + a + b + s(a, b, k=20)", *points[rows].T
    covariance = apart(xlogy(squares, squares)[np.ix_(rows, rows)], *(line(w, v, w.data[v].to_numpy()) for v in "ab"))
    return w.rng.normal(w.eta + wiggle(w, "sd(s(a, b))", covariance), w("sigma"))


def tensor(w, counts):
    w.formula, w.data["z"] = "y ~ x*z + te(x, z, k=4)", w.rng.uniform(-1, 1, w.rows)
    x, z = w.data.x.to_numpy(), w.data.z.to_numpy()
    lines, (first, s), (second, t) = (
        (x, line(w, "z", z), line(w, "x:z", x * z)),
        *(spline(v, at_quantiles(v, 4)) for v in (x, z)),
    )
    basis, one = linalg.khatri_rao(first.T, second.T).T, np.eye(4)

    def on_rows(covariance):
        return apart(basis @ covariance @ basis.T, *lines)

    def size(covariance):
        return np.diag(on_rows(covariance)).mean()

    precision = np.kron(s, one) * size(np.kron(inverse(s), one - inverse(t) @ t)) / w("sd(te(x, z), x)") ** 2
    precision += np.kron(one, t) * size(np.kron(one - inverse(s) @ s, inverse(t))) / w("sd(te(x, z), z)") ** 2
    eta = w.eta + drawn(w, on_rows(inverse(precision)))
    return w.rng.poisson(np.exp(eta)) if counts else w.rng.normal(eta, w("sigma"))


def process(w, matern):
    """The exact process, less its mean over the rows."""
    w.formula = "y ~ x + gp(t, cov='matern52')" if matern else "y ~ x + gp(t)"
    w.data["t"] = w.rng.uniform(0, 10, w.rows)
    w.priors["lengthscale(gp(t))"] = Prior("LogNormal", mu=1, sigma=0.5)
    w.truth["lengthscale(gp(t))"] = length = w.rng.lognormal(1, 0.5)
    r = cdist(w.data[["t"]], w.data[["t"]]) / length
    correlation = (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r) if matern else np.exp(-(r**2) / 2)
    eta = w.eta + w("sd(gp(t))") * drawn(w, apart(correlation))
    return w.rng.normal(eta, w("sigma")) if matern else w.rng.poisson(np.exp(eta))


WORLDS = {
    "s(x), counts": world("poisson", curve),
    "a cycle": world("gaussian", cycle),
    "s(x, z)": world("gaussian", thin_plate),
    "te(x, z)": world("gaussian", functools.partial(tensor, counts=False)),
    "te(x, z), counts": world("poisson", functools.partial(tensor, counts=True)),
    "gp(x), Matern": world("gaussian", functools.partial(process, matern=True)),
    "gp(x), counts": world("poisson", functools.partial(process, matern=False)),
}
