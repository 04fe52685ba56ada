"""Where the rows are Gaussian, the coordinates of related levels should make z standard normal."""

import numpy as np
import pandas as pd
import pytest

import pmglm
from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.mode import find_mode

_ROW, _COLUMN = np.divmod(np.arange(144), 12)
_DISTANCES = abs(_ROW[:, None] - _ROW) + abs(_COLUMN[:, None] - _COLUMN)
_TERMS = {
    "ar(k, by=g)": {},
    "(1 | gr(k, cov=A))": {"A": pd.DataFrame(0.8**_DISTANCES)},
    "car(k, W)": {"W": pd.DataFrame(_DISTANCES == 1)},
}


def slopes_of_z(term, move):
    """z and the log density's gradient by it, with the head this many sds from the mode."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"k": range(144), "g": _ROW // 3, "x": rng.normal(size=144)})
    data["y"] = 5 * np.sin(_ROW / 3) * np.cos(_COLUMN / 4) + data.x + rng.normal(size=144)
    model = pmglm.Model(f"y ~ x + {term}", data, matrices=_TERMS[term])
    target = Target(model._spec)
    mode, (block,) = find_mode(target, 1), model._spec.blocks
    point, own = mode.peak.point.copy(), target.where[block]
    point[: target.head] += mode.peak.root @ np.full(target.head, move)
    point[own] = rng.normal(size=len(own))
    return point[own], target.density(mode.approximations)(point)[1][own]


@pytest.mark.parametrize("term", list(_TERMS)[:2])
def test_chains_and_kin_are_exact_at_any_scales(term):
    z, slopes = slopes_of_z(term, 1.5)
    np.testing.assert_allclose(slopes, -z, atol=1e-5)


@pytest.mark.parametrize(("move", "error"), [(0, 0.01), (1, 0.15)])
def test_a_field_is_nearly_exact_near_the_mode(move, error):
    z, slopes = slopes_of_z("car(k, W)", move)
    assert np.sqrt(np.mean((slopes + z) ** 2)) < error
