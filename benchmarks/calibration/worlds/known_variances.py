"""Known standard errors, and precisions."""

import numpy as np

from benchmarks.calibration.worlds.core import world


def _errors(w, formula):
    w.formula, w.data["s"], w.data["study"] = formula, w.rng.uniform(0.2, 1.5, w.rows), np.arange(w.rows)
    return w.data.s.to_numpy()


def by_study(w):
    s = _errors(w, "se(y, s) ~ x + (1 | study)")
    return w.rng.normal(w.latent("u", w.rng.normal(w.eta, w("sd(1|study)"))), s)


def with_sigma(w):
    s = _errors(w, "se(y, s, sigma=True) ~ x")
    return w.rng.normal(w.latent("u", w.rng.normal(w.eta, w("sigma"))), s)


def with_heavy_tails(w):
    s, nu = _errors(w, "se(y, s, sigma=True) ~ x"), w("nu")
    root = np.sqrt(w.latent("w", w.rng.gamma(nu / 2, 2 / nu, w.rows)))
    return w.rng.normal(w.latent("u", w.rng.normal(w.eta, w("sigma") / root)), s / root)


def _averages(w, draw):
    """Each row is the mean of n values."""
    w.options["precision"] = "n"
    return np.array([draw(eta, n).mean() for eta, n in zip(w.eta, w.data.n, strict=True)])


def normal_means(w):
    sigma = w("sigma")
    return _averages(w, lambda eta, n: w.rng.normal(eta, sigma, n))


def gamma_means(w):
    shape = w("shape")
    return _averages(w, lambda eta, n: w.rng.gamma(shape, np.exp(eta) / shape, n))


WORLDS = {
    "se(), 5 studies": world("gaussian", by_study, rows=5),
    "se(), 120 studies": world("gaussian", by_study, rows=120),
    "se(sigma=True)": world("gaussian", with_sigma, rows=20),
    "se(sigma=True), student_t": world("student_t", with_heavy_tails, rows=20),
    "precision, gaussian": world("gaussian", normal_means),
    "precision, gamma": world("gamma", gamma_means),
}
