"""Ordinal models whose odds are not proportional."""

import numpy as np

from benchmarks.calibration.worlds.core import SD, world
from pmglm import Prior


def _cutpoints(w, cuts):
    w.priors["cutpoint"] = Prior("Normal", mu=0, sigma=1.5)
    w.truth |= {f"cutpoint[{k}]": cut for k, cut in enumerate(cuts)}
    return w.eta - w.truth.pop("Intercept")


def specific(w):
    w.formula, w.data["z"] = "y ~ x + cs(z)", w.rng.uniform(0, 2, w.rows)
    thresholds = np.zeros((1, 3))
    while not (np.diff(thresholds) > 0).all():  # the prior is cut to where they rise on every row
        cuts, slopes = w.rng.normal(0, 1.5, 3), w.rng.normal(0, SD, 3)
        thresholds = cuts - np.outer(w.data.z, slopes)
    w.truth |= {f"cs[{k}]_z": slope for k, slope in enumerate(slopes)}
    u = w.latent("u", _cutpoints(w, cuts) + w.rng.logistic(size=w.rows))
    return (u[:, None] > thresholds).sum(axis=1)


def scaled(w):
    w.options["formulas"], w.data["z"] = {"sigma": "~ z"}, w.rng.uniform(0, 2, w.rows)
    cuts, w.truth["sigma_z"] = np.sort(w.rng.normal(0, 1.5, 3)), w.rng.normal(0, SD)
    noise = np.exp(w.truth["sigma_z"] * w.data.z.to_numpy()) * w.rng.logistic(size=w.rows)
    return np.digitize(w.latent("u", _cutpoints(w, cuts) + noise), cuts)


WORLDS = {"ordinal, cs(z)": world("ordinal", specific), "ordinal, sigma ~ z": world("ordinal", scaled)}
