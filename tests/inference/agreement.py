"""Holding a fit's draws to a known distribution, or to plain NUTS."""

import arviz as az
import numpy as np
import pytest

ERRORS = 4.5  # Monte Carlo errors that any one of a few hundred comparisons may reach


def _chains(fit, label):
    return fit._posterior.by_label[label].reshape(fit.diagnosis.chains, -1)


def _mean_and_error(values):
    return values.mean(), values.std() / np.sqrt(float(az.ess(values, method="mean")))


def assert_follows(fit, label, points, mass, scale=np.asarray):
    """The mean, the variance and the 1% and 99% quantiles are those of this mass on an increasing grid."""
    draws, points, mass = scale(_chains(fit, label)), scale(points), mass / mass.sum()
    mean = mass @ points
    low, high = np.interp([0.01, 0.99], np.cumsum(mass) - mass / 2, points)
    pairs = [
        (draws, mean),
        ((draws - mean) ** 2, mass @ (points - mean) ** 2),
        (draws < low, 0.01),
        (draws > high, 0.01),
    ]
    for values, expected in pairs:
        found, error = _mean_and_error(values * 1.0)
        assert found == pytest.approx(expected, abs=ERRORS * error), label


def assert_agrees_with_nuts(model, method, labels, draws=2000):
    """A default fit, whose method has these words, has the means, variances and 1% and 99% quantiles of plain NUTS."""
    fit = model.fit(draws, random_seed=0, progressbar=False)
    plain = model.fit(draws, tune=400, target_accept=0.9, random_seed=1, progressbar=False)
    assert method in fit.diagnosis.method
    assert plain.diagnosis.method == "NUTS"
    for label in labels:
        ours, theirs = _chains(fit, label), _chains(plain, label)
        low, middle, high = np.quantile([ours, theirs], [0.01, 0.5, 0.99])
        for first, second in (
            (ours, theirs),
            (abs(ours - middle), abs(theirs - middle)),
            (ours < low, theirs < low),
            (ours > high, theirs > high),
        ):
            (a, a_error), (b, b_error) = _mean_and_error(first * 1.0), _mean_and_error(second * 1.0)
            assert a == pytest.approx(b, abs=ERRORS * np.hypot(a_error, b_error)), label
    return fit
