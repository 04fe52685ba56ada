"""The models on which the contract is tested. A new kind of term needs a line in `CASES`."""

import numpy as np

import pmglm
from pmglm import LKJ, R2D2, Dirichlet, Horseshoe, Prior
from tests.families import cases

# Each is a family, and arguments of `Model`. The table has the numbers x, the whole numbers n, and the factors f and g.
CASES = {
    "plain": ("gamma", {"formula": "y ~ x*f + log(n)"}),
    "offsets": ("poisson", {"formula": "y ~ f + offset(x / 2) + offset(log(n))"}),
    "correlated groups": ("poisson", {"formula": "y ~ x + (1 + x + n | f)", "priors": {"cor(f)": LKJ(1.5)}}),
    "anchored groups": ("poisson", {"formula": "y ~ x*n + (1 + n | f)"}),
    "independent groups": ("bernoulli", {"formula": "y ~ (1 + x || f)", "priors": {"sd(x|f)": Prior("Normal")}}),
    "crossed groups": ("gaussian", {"formula": "y ~ x + (1 | f) + (1 | g)"}),
    "groups in two formulas": ("gaussian", {"formula": "y ~ x + (1 | f)", "formulas": {"sigma": "~ (1 | f)"}}),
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
    "uncompiled effects": ("gaussian", {"formula": "y ~ x + versus(g) + (1 | f)"}),
    "uncompiled columns": ("gaussian", {"formula": "y ~ slow(x, k=5)", "formulas": {"sigma": "~ slow(n, k=4)"}}),
    "never centred": ("poisson", {"formula": "y ~ loose(x, k=5) + (1 | f)"}),
}


def table(case):
    """Thirty rows, with frequency weights in w."""
    return cases.CASES[CASES[case][0]](rows=30)["data"].assign(w=1 + np.arange(30) % 3)


def model_of(case):
    family, arguments = CASES[case]
    return pmglm.Model(data=table(case), family=family, weights="w", **arguments)
