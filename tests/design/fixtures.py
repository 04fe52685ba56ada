import numpy as np
import pandas as pd
import pytest

from pmglm.design import MAIN, build
from pmglm.errors import PmglmError


@pytest.fixture
def data():
    """Factors a, b, c with 2, 3, 2 levels and no empty cell; numbers x, z, w (positive) and k (1 to 3)."""
    rng, n = np.random.default_rng(1), 120
    row = np.arange(n)
    columns = {
        "y": rng.poisson(3, n),
        "x": rng.normal(size=n),
        "z": rng.normal(size=n),
        "w": rng.uniform(0.5, 3, n),
        "k": rng.integers(1, 4, n),
        "a": np.array(["no", "yes"])[row % 2],
        "b": np.array(["p", "q", "r"])[row // 2 % 3],
        "c": np.array(["u", "v"])[row // 6 % 2],
        "g": rng.integers(0, 12, n),
    }
    return pd.DataFrame(columns, index=[f"r{i}" for i in row])


@pytest.fixture
def columns():
    """The main matrix as a frame, by label."""

    def main_matrix(formula, table, **options):
        design = build(formula, table, **options)
        labels = list(design.schema.layouts[MAIN].labels)
        return pd.DataFrame(design.matrices.predictors[MAIN].x, design.matrices.index, labels)

    return main_matrix


@pytest.fixture
def refusal():
    """The message with which a design is refused."""

    def message(formula, table, **options):
        with pytest.raises(PmglmError) as caught:
            build(formula, table, **options)
        return str(caught.value)

    return message


@pytest.fixture
def same_span():
    def check(first, second):
        first, second = (np.asarray(m, float) / np.linalg.norm(m, axis=0) for m in (first, second))
        ranks = {np.linalg.matrix_rank(m, tol=1e-9) for m in (first, second, np.hstack([first, second]))}
        return len(ranks) == 1

    return check
