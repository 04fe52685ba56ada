"""Ordinal models whose odds are not proportional. Neither Bambi, rstanarm nor glmmTMB has them."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.features.race import Race, model, real


def survey():
    """The World Values Survey's 5,381 opinions on help for the poor."""
    table = real("carData/WVS")
    y = pd.Categorical(table.poverty, ["Too Little", "About Right", "Too Much"]).codes
    return pd.DataFrame(
        {
            "y": y,
            "a": table.age,
            "b": 1 * (table.gender == "male"),
            "c": 1 * (table.religion == "yes"),
            "z": table.country,
        }
    )


def simulated(rows, specific):
    """Five categories, on which z acts through the cutpoints or else through the scale."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(rows, 3)), rng.uniform(-1, 1, rows)
    u = x @ [0.5, -0.3, 0.1] + rng.logistic(size=rows) * np.exp(0.3 * z * (not specific))
    cuts = np.array([-2, -0.7, 0.5, 1.8]) - np.outer(z, [0.5, 0.2, 0.0, 0.3] if specific else [0.3] * 4)
    return pd.DataFrame(x, columns=list("abc")).assign(z=z, y=(u[:, None] > cuts).sum(axis=1))


def _graph(table, specific):
    import pymc as pm

    x, z = (pd.get_dummies(table[names], drop_first=True).to_numpy(float) for names in (list("abc"), ["z"]))
    x, centred, count = (x - x.mean(axis=0)) / x.std(axis=0), z - z.mean(axis=0), int(table.y.max())
    with pm.Model() as graph:
        cuts = pm.Normal(
            "cuts", np.linspace(-1, 1, count), 5, transform=pm.distributions.transforms.ordered, shape=count
        )
        gaps = cuts - (x @ pm.Normal("beta", 0, 2.5, shape=3))[:, None]
        if specific:
            gaps -= centred @ pm.Normal("cs", 0, 2.5, shape=(z.shape[1], count))
        else:
            gaps -= (centred @ pm.Normal("slopes", 0, 2.5, shape=z.shape[1]))[:, None]
            gaps *= pm.math.exp(-z @ pm.Normal("scale", 0, 1, shape=z.shape[1]))[:, None]
        below = pm.math.concatenate([np.zeros((len(x), 1)), pm.math.sigmoid(gaps), np.ones((len(x), 1))], axis=1)
        rows, y = np.arange(len(x)), table.y.to_numpy()
        pm.Potential("y", pm.math.log(below[rows, y + 1] - below[rows, y]).sum())
    return graph


_MODELS = {
    "cs(z)": (True, model("y ~ a + b + c + cs(z)", "ordinal")),
    "ordinal scale": (False, model("y ~ a + b + c + z", "ordinal", formulas={"sigma": "~ z"})),
}

RACES = {
    f"{name}, {size}": Race(table, ours, pymc=partial(_graph, specific=specific))
    for name, (specific, ours) in _MODELS.items()
    for size, table in {"WVS": survey, "100,000 rows": partial(simulated, 100_000, specific)}.items()
}
