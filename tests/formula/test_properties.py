"""Random formulas, against formulaic and against the meaning of their labels."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose, assert_array_equal

from pmglm.design import MAIN, build
from pmglm.errors import PmglmError


def random_table(rng):
    levels = [list("pqr")[: rng.integers(2, 4)] for _ in "abc"] + [[3, 10]]
    cells = pd.MultiIndex.from_product([*levels, range(9)], names=[*"abck", "copy"]).to_frame(index=False)
    table = cells.assign(**{name: rng.uniform(0.5, 3, len(cells)) for name in "yxzw"})
    return table.sample(frac=1, random_state=rng)


def random_terms(rng, variables):
    if len(variables) == 1:
        return variables[0]
    cut = rng.integers(1, len(variables))
    left, right = random_terms(rng, variables[:cut]), random_terms(rng, variables[cut:])
    operator = rng.choice(["+", "+", ":", "*", "/"])
    if rng.random() < 0.1 and len(set(variables)) > 1:  # one variable squared is refused on purpose
        return f"({left} + {right})**2"
    return f"({left} {operator} {right})"


def column_from_label(label, table):
    column = np.ones(len(table))
    for part in label.split(":") if label != "Intercept" else []:
        if found := re.fullmatch(r"(?:C\()?(\w)\)?\[(\w+)\]", part):
            column = column * (table[found[1]].astype(str) == found[2])
        else:
            column = column * (np.log(table.w) if part == "log(w)" else table[part])
    return column


@pytest.mark.parametrize("seed", range(10))
def test_random_formulas(same_span, seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    for _ in range(15):
        variables = list(rng.choice(["a", "b", "c", "C(k)", "x", "z", "log(w)"], rng.integers(2, 6)))
        right = rng.choice(["", "0 + "]) + random_terms(rng, variables)
        design = build(f"y ~ {right}", table)
        labels, x = design.schema.layouts[MAIN].labels, design.matrices.predictors[MAIN].x
        assert same_span(x, model_matrix(right, table)), right
        assert np.linalg.matrix_rank(x) == len(labels), right
        assert_allclose(x.T, [column_from_label(label, table) for label in labels], err_msg=right)
        rows = rng.choice(len(table), rng.integers(1, 6))
        assert_array_equal(design.schema.evaluate(table.iloc[rows]).predictors[MAIN].x, x[rows], right)


def words(text):
    return text.split()


NAMES = words("x z w k a b g y t . 0 1 2 3 2.5 1e400 'p' '' True -1 [1,2] Sum `x` a['no'] k[2]")
FUNCTIONS = words(
    "I C S T factor log exp scale center poly bs ns s offset prop cbind censored Surv c mean sd min ifelse "
    "binary pmax Treatment"
)
KEYWORDS = words("k by df knots degree raw levels ref contrast")
OPERATORS = words("+ + + - * : / ** ^ | || & > == %in% % //")


def random_expression(rng, depth):
    choice = rng.random()
    if depth == 0 or choice < 0.3:
        return rng.choice(NAMES)
    parts = [random_expression(rng, depth - 1) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
    if choice < 0.7:
        args = [f"{rng.choice(KEYWORDS)}={p}" if j and rng.random() < 0.4 else p for j, p in enumerate(parts)]
        return f"{rng.choice(FUNCTIONS)}({', '.join(args)})"
    return f"({random_expression(rng, depth - 1)} {rng.choice(OPERATORS)} {random_expression(rng, depth - 1)})"


def random_formula(rng):
    if rng.random() < 0.25:
        pieces = [*NAMES, *FUNCTIONS, *OPERATORS, *"()()[]{},=~!`'\"\\ \n²٣é\0"]
        return rng.choice(["", "y ~ "]) + "".join(rng.choice(pieces, rng.integers(1, 8)))
    if rng.random() < 0.3:
        return f"{random_expression(rng, 2)} ~ 1"
    return f"y ~ {random_expression(rng, rng.integers(1, 4))}"


def test_random_text_builds_or_raises_a_pmglm_error(data):
    rng, table, built = np.random.default_rng(0), data.assign(t=data.x > 0), 0
    for _ in range(3000):
        formula = str(random_formula(rng))
        try:
            with warnings.catch_warnings(action="error"):
                design = build(formula, table)
        except PmglmError:
            continue
        x = design.matrices.predictors[MAIN].x
        assert np.isfinite(x).all(), formula
        assert_array_equal(design.schema.evaluate(design.table[:3]).predictors[MAIN].x, x[:3], formula)
        built += 1
    assert built > 300
