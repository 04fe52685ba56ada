"""How many coefficients a model has, and how much data to set against them."""

import numpy as np

import pmglm


def coefficients(model: pmglm.Model) -> list[str]:
    """The labels of every formula's coefficients and of the cutpoints."""
    parts = [part for part in model._spec.parts if not part.constant or part.parameter.cutpoint]
    return [part.labels[j] for part in parts for j in part.shown]


def evidence(model: pmglm.Model) -> float:
    """The rows, or the events where those say how much the table knows.

    Events are the rarer outcome of trials, the total of Poisson counts, or the rows that are not censored.
    """
    data, weights, family = model._spec.data, model._spec.weights, model.family.name
    if family in ("bernoulli", "binomial"):
        return float(min(weights @ data["y"], weights @ (data.get("trials", 1) - data["y"])))
    if family == "poisson":
        return float(weights @ data["y"])
    return float(np.sum(weights * (data.get("censoring", 0) == 0)))
