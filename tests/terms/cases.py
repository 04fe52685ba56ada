"""The models on which the contract is tested. A new kind of term needs a line in `CASES`."""

import numpy as np
import pandas as pd

import pmglm
from pmglm import LKJ, R2D2, Dirichlet, Horseshoe, Prior
from tests.families import cases

# Among the values of n, and a few others. The pairs make a ring, a path and an island.
KIN = pd.DataFrame(2 * 0.7 ** abs(np.subtract.outer(np.arange(14), np.arange(14))))
PAIRS = {"one": [1, 2, 3, 4, 5, 1, 6, 7, 8, 9, 10, 12], "other": [2, 3, 4, 5, 1, 3, 7, 8, 9, 10, 12, 13]}
PAIRS = {side: [*areas, 11] for side, areas in PAIRS.items()}

# Each is a family, and arguments of `Model`. The table has the numbers x, the whole numbers n, and the factors f and g.
CASES = {
    "plain": ("gamma", {"formula": "y ~ x*f + log(n)"}),
    "offsets": ("poisson", {"formula": "y ~ f + offset(x / 2) + offset(log(n))"}),
    "correlated groups": ("poisson", {"formula": "y ~ x + (1 + x + n | f)", "priors": {"cor(f)": LKJ(1.5)}}),
    "anchored groups": ("poisson", {"formula": "y ~ x*n + (1 + n | f)"}),
    "independent groups": ("bernoulli", {"formula": "y ~ (1 + x || f)", "priors": {"sd(x|f)": Prior("Normal")}}),
    "crossed groups": ("gaussian", {"formula": "y ~ x + (1 | f) + (1 | g)"}),
    "groups in two formulas": ("gaussian", {"formula": "y ~ x + (1 | f)", "formulas": {"sigma": "~ (1 | f)"}}),
    "groups across formulas": (
        "gaussian",
        {"formula": "y ~ x + (1 | p | f) + (1 | g)", "formulas": {"sigma": "~ (1 | p | f)"}},
    ),
    "a coefficient for each cutpoint": ("ordinal", {"formula": "y ~ x + cs(n)"}),
    "smooths": ("gaussian", {"formula": "y ~ n + s(x, k=5)"}),
    "smooths by a factor": ("poisson", {"formula": "y ~ s(x, k=4, by=f)"}),
    "smooths by a number": ("gaussian", {"formula": "y ~ s(n, k=4, by=x)"}),
    "surfaces and cycles": ("gaussian", {"formula": "y ~ s(x, n, k=6) + s(x, bs='cc', k=4, range=[0, 2])"}),
    "tensor products": ("poisson", {"formula": "y ~ te(x, n, k=3)"}),
    "processes": (
        "bernoulli",
        {"formula": "y ~ n + gp(x)", "priors": {"lengthscale(gp(x))": Prior("Gamma", alpha=8, beta=4)}},
    ),
    "horseshoes": ("poisson", {"formula": "y ~ x + f + n", "priors": {"f": Horseshoe(), "n": Horseshoe()}}),
    "two horseshoes": (
        "gaussian",
        {"formula": "y ~ x + f + n", "priors": {"f": Horseshoe(), "coefficients": Horseshoe(slab_df=6)}},
    ),
    "R2D2": ("gaussian", {"formula": "y ~ x + f + n", "priors": {"coefficients": R2D2(0.4, 6, 0.5)}}),
    "monotonic": ("poisson", {"formula": "y ~ x + mo(n)", "priors": {"share(mo(n))": Dirichlet(2)}}),
    "uncertain predictors": (
        "gaussian",
        {"formula": "y ~ x + mi(m) + me(v, s)", "formulas": {"m": "~ (1 | f)", "v": "~ mi(m)"}, "weights": None},
    ),
    "series": ("poisson", {"formula": "y ~ x + ar(n, by=f)"}),
    "a series of spreads": ("gaussian", {"formula": "y ~ x", "formulas": {"sigma": "~ ar(n) + (1 | g)"}}),
    "kin": ("poisson", {"formula": "y ~ (1 + x | gr(n, cov=A))", "matrices": {"A": KIN}}),
    "neighbours": ("gaussian", {"formula": "y ~ x + car(n, W) + (1 | f)", "matrices": {"W": PAIRS}}),
    "uncompiled effects": ("gaussian", {"formula": "y ~ x + versus(g) + (1 | f)"}),
    "uncompiled columns": ("gaussian", {"formula": "y ~ slow(x, k=5)", "formulas": {"sigma": "~ slow(n, k=4)"}}),
    "never centred": ("poisson", {"formula": "y ~ loose(x, k=5) + (1 | f)"}),
}


def table(case):
    """Thirty rows, with frequency weights in w. m has gaps, and v has errors of sd s."""
    k = np.arange(30)
    uncertain = {"m": np.where(k % 7 == 3, np.nan, np.sin(k)), "v": np.cos(2 * k), "s": 0.1 + k / 200}
    return cases.CASES[CASES[case][0]](rows=30)["data"].assign(w=1 + k % 3, **uncertain)


def certain(case):
    """None for the fitted rows or, if those have true values of their own, new rows on which these are known."""
    return table(case).fillna({"m": 0.3}).assign(s=0.0) if model_of(case)._spec.uncertain else None


def model_of(case):
    family, arguments = CASES[case]
    return pmglm.Model(data=table(case), family=family, **{"weights": "w"} | arguments)
