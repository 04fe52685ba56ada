"""Every family under every link, and points at which to try it."""

import functools
from dataclasses import replace

import numpy as np

import pmglm
from pmglm.families.at import At, Linked
from pmglm.families.censored import Censored
from pmglm.families.registry import FAMILIES
from pmglm.links import PROBABILITY
from tests.families.cases import CASES, VARIANTS

NAMES = [*FAMILIES, *(Censored.prefix + name for name in Censored.wraps)]
EVERY = [(name, link) for name in NAMES for link in FAMILIES[name.removeprefix(Censored.prefix)].links]
# These are costly to compile, and have the Poisson's links. One link with a constraint and one without stand for all.
EVERY = [pair for pair in EVERY if pair[0] not in ("tweedie", "negative_binomial_1") or pair[1] in ("log", "identity")]
NAMES += VARIANTS
EVERY += [(name, FAMILIES[case()["family"]].links[0]) for name, case in VARIANTS.items()]


@functools.cache
def _spec(name):
    return pmglm.Model(**CASES[name]())._spec


def family_of(name, link=None):
    family = _spec(name).family
    return family if link is None else replace(family, link=link)


def rows_of(name):
    """A few rows that between them hold the extreme responses and every kind of censoring."""
    data = _spec(name).data
    keys = [data["y"], data["y"] / data.get("trials", 1)]
    chosen = {0, *(pick(key) for key in keys for pick in (np.argmin, np.argmax))}
    chosen |= set(np.unique(data.get("censoring", np.minimum(data["y"], 3).round()), return_index=True)[1])
    return {key: column[sorted(chosen)] for key, column in data.items()}


def typical(family, size, seed=0):
    """Parameters x size: predictors that give ordinary values."""
    rng, etas = np.random.default_rng(seed), []
    for k, parameter in enumerate(family.parameters):
        low, high = (0.15, 0.85) if parameter.domain == PROBABILITY else (0.5, 2.5)
        if parameter.name == "nu":
            low, high = 6, 12
        elif parameter.name == "sigma":
            low, high = 0.4, 0.8
        elif parameter.name == "shape" and family.name.endswith("loglogistic"):
            low, high = 9, 12
        elif parameter.name.startswith(("trend", "bend")):
            low, high = -0.4, 0.6
        elif parameter.name in ("shape", "m", "lam", "phi"):
            low, high = 1, 4
        elif parameter.moves:
            low, high = -0.15, 0.15
        elif parameter.name == "power":
            low, high = 1.2, 1.8
        elif parameter.name.startswith("cut_"):
            low, high = (-2, -1) if parameter.name == "cut_zero" else (1, 2.5)
        elif parameter.cutpoint:
            low, high = k - 1.3, k - 0.7
        etas.append(parameter.link.forward(rng.uniform(low, high, size)))
    return np.array(etas)


def extremes(family):
    """Pairs of a parameter's position and an eta far into its tail."""
    far = {"m": (-12, 16, 30), "pi": (-40, 40), "nu": (-3, 20), "phi": (-8, 12), "sigma": (-4, 8)}
    far |= {"power": (-8, 8), "cut_zero": (-40,), "cut_one": (40,)}
    far |= {"nu": (-3, 4)} if family.name == "com_poisson" else {}
    found = []
    for k, parameter in enumerate(family.parameters):
        low, high = parameter.link.bounds(parameter.domain)
        etas = (-40, -12, 12, 40, low + 1e-9, high - 1e-9) if parameter.main else far.get(parameter.name, (-2, 3))
        found += [(k, eta) for eta in etas if low < eta < high and not (parameter.cutpoint or parameter.moves)]
    return found


def points(name, link, tails):
    """The family, its predictors and its data: ordinary, or with one predictor at a time far out."""
    family, rows = family_of(name, link), rows_of(name)
    count, far = len(rows["y"]), extremes(family) if tails else []
    etas = typical(family, count * max(len(far), 1))
    for block, (k, eta) in enumerate(far):
        etas[k, block * count : (block + 1) * count] = eta
    return family, etas, {key: np.resize(column, etas.shape[1]) for key, column in rows.items()}


def at_of(family, etas, data):
    return At({p.name: Linked(eta, p.link) for p, eta in zip(family.parameters, etas, strict=True)}, data)
