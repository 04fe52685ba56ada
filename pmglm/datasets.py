"""Small example tables."""

import numpy as np
import pandas as pd


def snoring() -> pd.DataFrame:
    """Snoring and heart disease in Norton and Dunn's survey of 2,484 people (British Medical Journal, 1985).

    `snoring` scores how often a person snores: 0 never, 2 occasionally, 4 nearly every night, 5 every
    night. Of the `n` people with each score, `cases` had heart disease.

    Returns
    -------
    DataFrame
        It has a row for each of the four scores.

    Examples
    --------
    >>> import pmglm
    >>> pmglm.datasets.snoring()
    """
    return pd.DataFrame({"snoring": [0, 2, 4, 5], "cases": [24, 35, 21, 30], "n": [1379, 638, 213, 254]})


def fishing() -> pd.DataFrame:
    """A simulation, always the same, of 250 visits to a park where only some parties fish.

    A party of `persons` adults and `children` children stays for `hours` and leaves with `count` fish::

        fished ~ Bernoulli(pi),             logit(pi) = 1.5 - 1.0 children
        count ~ Poisson(fished * mu),       log(mu) = -1.5 + 0.4 persons + log(hours)

    A real survey would not have `fished`. It is here so that a fit's latent z can be held against the truth.

    Returns
    -------
    DataFrame
        It has a row for each visit.

    Examples
    --------
    >>> import pmglm
    >>> pmglm.datasets.fishing().head()
    """
    rng, visits = np.random.default_rng(0), 250
    persons, children = rng.integers(1, 5, visits), rng.integers(0, 4, visits)
    hours = rng.integers(1, 17, visits) / 2
    fished = rng.logistic(size=visits) < 1.5 - 1.0 * children
    count = rng.poisson(fished * np.exp(-1.5 + 0.4 * persons) * hours)
    return pd.DataFrame({"count": count, "persons": persons, "children": children, "hours": hours, "fished": fished})
