"""Polynomials, regression splines and penalised smooths."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose
from scipy.integrate import simpson
from scipy.interpolate import make_smoothing_spline

from pmglm.design import MAIN, build
from pmglm.errors import PmglmWarning
from pmglm.formula.bases import cyclic_knots


def at(design, **new):
    return design.schema.evaluate(new).predictors[MAIN].x


@pytest.mark.parametrize(
    "term", ["poly(x, 4)", "bs(x, df=6)", "bs(x, df=3, degree=1)", "bs(x, knots=[-0.5, 0.3])", "bs(x, df=4):a"]
)
def test_basis_agrees_with_formulaic(data, columns, term):
    ours, theirs = columns(f"y ~ {term}", data).to_numpy(), model_matrix(term, data).to_numpy()
    assert_allclose(*(m[:, np.argsort(data.z.to_numpy() @ m)] for m in (ours, theirs)), atol=1e-12)


@pytest.mark.parametrize("term", ["ns(x, 4)", "cr(x, df=4)"])
def test_natural_spline_spans_the_truncated_power_basis(data, same_span, term):
    knots, x = np.quantile(data.x, np.linspace(0, 1, 5)), np.linspace(-6, 6, 50)
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    expected = np.column_stack([np.ones(50), x, d[:, :-1] - d[:, -1:]])
    assert same_span(at(build(f"y ~ {term}", data), x=x), expected)


def test_tied_values_each_count_towards_the_knots(data, columns):
    tied = data.assign(x=data.x.round(1))
    assert_allclose(columns("y ~ bs(x, df=6)", tied), model_matrix("bs(x, df=6)", tied), atol=1e-12)


def test_polynomials_are_orthonormal_over_tied_and_weighted_rows():
    """They are the Q of the repeated rows' powers, signed so that each one's highest power is positive."""
    tally = pd.DataFrame({"x": [0, 1, 1, 2, 4, 7, 9], "w": [9, 1, 3, 2, 1, 5, 0], "y": np.arange(7.0)})
    long = tally.loc[tally.index.repeat(tally.w)].reset_index(drop=True)
    q, r = np.linalg.qr(np.vander(long.x, 4, increasing=True))
    for design in (build("y ~ poly(x, 3)", long), build("y ~ poly(x, 3)", tally, weights="w")):
        assert_allclose(at(design, x=long.x)[:, 1:], (q * np.sign(np.diag(r)))[:, 1:], atol=1e-12)


def test_b_splines_warn_outside_their_range(data):
    with pytest.warns(PmglmWarning, match=r"bs\(x, df=4\) was fitted from"):
        at(build("y ~ bs(x, df=4)", data), x=[10.0])


def test_smooth_columns_are_orthogonal_with_unit_prior_variance(data):
    design = build("y ~ s(w, k=7)", data)
    layout, x = design.schema.layouts[MAIN], design.matrices.predictors[MAIN].x
    assert [(t.name, t.start, t.stop, t.variables, t.penalised) for t in layout.spans[1:]] == [
        ("s(w)[linear]", 1, 2, ("w",), False),
        ("s(w)", 2, 7, ("w",), True),
    ]
    gram = x.T @ x / len(x)
    assert_allclose(gram, np.diag(np.diag(gram)), atol=1e-12)
    assert np.diag(gram)[2:].sum() == pytest.approx(1)
    assert np.all(np.diff(np.diag(gram)[2:]) < 0)


def test_independent_coefficients_are_the_curvature_penalty(data):
    grid = np.linspace(data.w.min(), data.w.max(), 4001)
    curvature = np.diff(at(build("y ~ s(w)", data), w=grid)[:, 2:], 2, axis=0)
    penalty = simpson(curvature[:, :, None] * curvature[:, None, :], axis=0)
    assert_allclose(penalty / penalty[0, 0], np.eye(8), atol=1e-4)


def test_ridge_on_a_full_smooth_is_the_smoothing_spline():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 5, 20))
    y = np.sin(x) + rng.normal(0, 0.3, 20)
    basis = build("y ~ s(x, k=20)", {"x": x, "y": y}).matrices.predictors[MAIN].x
    grid = np.linspace(x[0], x[-1], 20_001)
    roughness = simpson(make_smoothing_spline(x, basis[:, 2], lam=0)(grid, 2) ** 2, x=grid)
    penalty = np.diag([0, 0] + [0.2 * roughness] * 18)
    fitted = basis @ np.linalg.solve(basis.T @ basis + penalty, basis.T @ y)
    assert_allclose(fitted, make_smoothing_spline(x, y, lam=0.2)(x), atol=1e-6)


def test_smooth_continues_along_its_tangents(data):
    design = build("y ~ s(w)", data)
    for end, side in ((data.w.min(), -1), (data.w.max(), 1)):
        steps = side * np.array([-1e-5, 0, 1, 10])
        slopes = np.diff(at(design, w=end + steps), axis=0) / np.diff(steps)[:, None]
        assert_allclose(slopes, slopes[[1, 1, 1]], atol=1e-7)


def test_units_do_not_change_a_smooth(data, columns):
    rescaled = columns("y ~ s(w)", data.assign(w=1e6 * data.w + 1e8))
    assert_allclose(rescaled.iloc[:, 2:], columns("y ~ s(w)", data).iloc[:, 2:], atol=1e-9)


def test_a_curve_for_each_level(data, columns):
    x = columns("y ~ s(x, by=a, k=5)", data)
    terms = build("y ~ s(x, by=a, k=5)", data).schema.layouts[MAIN].spans
    assert [term.name for term in terms] == ["Intercept", "a", "s(x)[linear]:a", "s(x):a[no]", "s(x):a[yes]"]
    for level, term in zip(["no", "yes"], terms[3:], strict=True):
        curve, rows = x.iloc[:, term.start : term.stop], data.a == level
        assert_allclose(curve[rows], columns("y ~ s(x, k=5)", data[rows]).iloc[:, 2:], atol=1e-12)
        assert not curve[~rows].any(axis=None)


def test_a_coefficient_that_varies_smoothly(data):
    design = build("y ~ s(x, by=w)", data)
    x = design.matrices.predictors[MAIN].x
    assert design.schema.layouts[MAIN].labels[:4] == ("Intercept", "w", "s(x)[linear]:w", "s(x):w[0]")
    assert_allclose(x[:, 1:], data.w.to_numpy()[:, None] * at(design, x=data.x, w=1.0)[:, 1:])
    assert_allclose(x[:, 1:3].T @ x[:, 3:], 0, atol=1e-10)
    assert np.sum(x[:, 3:] ** 2) == pytest.approx(len(x))


@pytest.mark.parametrize(
    ("right", "ordinary"),
    [("x + s(x)", "x"), ("s(x, by=b)", "x*b"), ("s(x, by=b) + s(x)", "x*b"), ("x*b + s(x, by=b)", "x*b")],
)
def test_the_linear_part_is_there_once(data, columns, same_span, right, ordinary):
    stop = max(t.stop for t in build(f"y ~ {right}", data).schema.layouts[MAIN].spans if not t.penalised)
    expected = columns(f"y ~ {ordinary}", data)
    assert stop == expected.shape[1]
    assert same_span(columns(f"y ~ {right}", data).iloc[:, :stop], expected)


def test_few_distinct_values_get_fewer_knots(data, columns):
    assert list(columns("y ~ s(k)", data)) == ["Intercept", "s(k)[linear]", "s(k)[0]"]


@pytest.mark.parametrize(
    "term", ["scale(x)", "I(x / sd(x) - max(x) * median(x))", "poly(x, 3)", "bs(x, df=6)", "ns(x, 4)", "s(x, by=a)"]
)
@pytest.mark.filterwarnings("ignore::pmglm.errors.PmglmWarning")
def test_weights_teach_what_the_expanded_rows_would(data, columns, term):
    table = data.assign(n=np.where(data.x.abs() > 1.5, 0, data.g % 4))
    expanded = table.loc[table.index.repeat(table.n)]
    weighted = columns(f"y ~ {term}", table, weights="n")
    assert_allclose(weighted.loc[expanded.index], columns(f"y ~ {term}", expanded), atol=1e-10)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("s(k, k=5)", "at least 5 distinct values and has 3"),
        ("s(I(x > 0))", "at least 3 distinct values"),
        ("s(x, k=2)", "from 3 to 100"),
        ("s(a)", "a is a factor"),
        ("s(x):a", "s(x, by=g)"),
        ("s(x, z, w)", "over two inputs"),
        ("s(x) + s(x, k=5)", "two meanings"),
        ("s(x, by=C(w))", "120 curves"),
        ("bs(x, knots=[50])", "strictly between"),
        ("ns(pmax(x, 0), 5)", "must differ"),
        ("ns(x, df=3, knots=[0])", "both df and knots"),
    ],
)
def test_refusals(data, refusal, right, words):
    assert words in refusal(f"y ~ {right}", data)


def test_skewed_values_give_a_sound_smooth():
    x = np.random.default_rng(0).lognormal(0, 3, 500)
    matrix = build("y ~ s(x, k=20)", pd.DataFrame({"x": x, "y": 1.0})).matrices.predictors[MAIN].x
    assert_allclose(np.corrcoef(matrix[:, 1:].T), np.eye(19), atol=1e-5)


def test_raw_polynomials_are_powers(data, columns):
    assert_allclose(columns("y ~ poly(x, 3, raw=True)", data), np.vander(data.x, 4, increasing=True))


def test_a_natural_splines_coefficients_are_its_heights_at_the_knots_in_any_order(data):
    knots = [data.x.min(), -0.5, 0.3, data.x.max()]
    assert_allclose(at(build("y ~ 0 + ns(x, knots=[0.3, -0.5])", data), x=knots), np.eye(4)[:, 1:], atol=1e-12)


def test_a_cycles_knots_are_quantiles_of_the_wrapped_values():
    assert_allclose(cyclic_knots(np.array([3.0, 4, 14, 19, 21]), (2, 12), 3), [2, 6.5, 12])
