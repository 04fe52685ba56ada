"""Averages that are absurd because setting one column on every row makes rows unlike any that were fitted."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import responses
from pmglm.errors import listing, warn
from pmglm.spec import Spec

_FAR = 10  # times the largest response


def warn_if_absurd(spec: Spec, values: Mapping[str, Iterable[Any]], draws: Floats) -> None:
    """For draws of E[y], or of its changes, over the fitted rows with some columns set to these values.

    Values beyond a column's own range, as for a rate per million, are the user's choice, and a censored response has
    no largest value.
    """
    if not values or responses.hides_values(spec.data) or spec.family.categories or spec.tensors:
        return
    largest, found = np.abs(spec.data["y"]).max(), np.fmax.reduce(np.abs(draws.mean(axis=-1)), axis=None)
    if found > _FAR * largest > 0 and all(_within(spec, name, own) for name, own in values.items()):
        warn(
            f"Setting {listing(values)} on every row gives averages far beyond any response ({found:.2g}, where the "
            f"largest is {largest:.3g}). It makes rows unlike any that were fitted, as when columns are strongly "
            "correlated. Use effects() with a small step=, or average with by=, or give plausible rows as data=."
        )


def _within(spec: Spec, name: str, values: Iterable[Any]) -> bool:
    if spec.design.schema.columns[name].kind != "number":
        return True
    column = spec.design.table[name]
    return all(column.min() <= value <= column.max() for value in values)
