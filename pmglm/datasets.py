"""Small example tables."""

import pandas as pd


def snoring() -> pd.DataFrame:
    """Snoring and heart disease in Norton and Dunn's survey of 2,484 people (British Medical Journal, 1985).

    `snoring` scores how often a person snores: 0 never, 2 occasionally, 4 nearly every night, 5 every
    night. Of the `n` people with each score, `cases` had heart disease.
    """
    return pd.DataFrame({"snoring": [0, 2, 4, 5], "cases": [24, 35, 21, 30], "n": [1379, 638, 213, 254]})
