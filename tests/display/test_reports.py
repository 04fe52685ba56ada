"""The figures and the notes of a printed model."""

import numpy as np
import pytest

from pmglm import Model, Prior
from pmglm.display.report import Section

ROWS = {"y": [1, 2, 3, 0, 5], "n": [4, 2, 6, 3, 9], "w": [1, 2, 3, 4, 5], "x": [0.5, 3, 1, 2, 9], "g": list("aabbc")}
ROWS |= {"start": [0, 1, 0, 2, 0], "m": [np.nan, 1, 2, 4, 8]}


@pytest.mark.parametrize(
    ("formula", "options", "lines"),
    [
        ("prop(y, n) ~ 1", {"family": "binomial", "weights": "w"}, ["for 15 by", "with 83 trials", "Events 39 of 83"]),
        ("Surv(start, n, y > 1) ~ 1", {"weights": "w"}, ["Entered late 6 of 15", "(uncensored) 10 of 15"]),
        ("y ~ me(m, x)", {}, ["Rows with m missing 1 ", "Rows with m measured with error 4"]),
        (
            "y ~ x + (1 | g) + offset(n)",
            {"formulas": {"sigma": "~ 0 + x"}},
            ["mu = Intercept + b x + (1 | g) + n ", "log(sigma) = b x ", "Groups in g 3", "at the predictors' means"],
        ),
        ("y ~ x", {"priors": {"sigma": Prior("Normal")}}, ["sigma ~ Normal(), cut to (0, inf)"]),
    ],
)
def test_what_a_model_prints(formula, options, lines):
    text = " ".join(repr(Model(formula, ROWS, **options)).split())
    assert [line for line in lines if line not in text] == []


def test_a_prior_of_ones_own_is_not_said_to_apply_at_the_means():
    assert "means" not in repr(Model("y ~ x", ROWS, priors={"Intercept": Prior("Normal")}))


def test_a_long_section_counts_the_rows_that_it_leaves_out():
    rows, note = Section("", [[str(k)] for k in range(100)]).shown
    assert [row[0] for row in rows] == [*map(str, range(30)), "...", *map(str, range(92, 100))]
    assert note == "62 rows are not shown."
