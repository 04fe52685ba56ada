"""Each block's prior, and all that it says of that prior, against covariance matrices that are written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist

from pmglm import LKJ, R2D2, Dirichlet, Horseshoe, Model, Prior
from pmglm.formula import bases
from pmglm.formula.waves import COVARIANCES, Axis, Demands, Waves
from pmglm.posterior.draws import Posterior
from pmglm.terms.computed import Computed, OnDraws
from tests.invented import invented, repeated, table
from tests.terms.cases import KIN, PAIRS
from tests.terms.test_process import CORRELATIONS

DATA = table("gaussian").assign(k=lambda d: d.n % 4)
LONG = repeated(DATA)
UNIT = LONG.y.std(ddof=0)


def model_of(right, **options):
    model = Model(f"y ~ {right}", DATA, weights="w", **options)
    return model, model._spec.blocks[0]


def one_draw(model, block, hypers, effects):
    values = {name: x[:1, :1] for name, x in invented(model)._run.values.items()}
    given = hypers | {variable.name: b for variable, b in zip(block.variables, effects, strict=True)}
    return Posterior(model._spec, values | {name: np.array(x)[None, None] for name, x in given.items()}, 0)


def covariance_of(block, hypers):
    """Of its coefficients, level by level."""
    z = np.hsplit(np.eye(sum(block.normals)), np.cumsum(block.normals[:-1], dtype=int))
    root = np.stack(block.coefficients(hypers, z), axis=-1).reshape(len(z[0]), -1)
    return root.T @ root


def columns_of(model, block):
    return model._spec.rows.predictors["mu"].x[:, block.columns]


def assert_conditionals(block, draws, covariance, effects, own):
    """`covariance` is that of the first effect among the levels, and `own` a new group's variance."""
    precision, codes = np.linalg.inv(covariance), np.arange(block.levels)[::-1]
    means, shares = block.given_others(draws, codes)
    assert_allclose(means[0][:, 0], (effects - precision @ effects / np.diag(precision))[codes], atol=1e-12)
    assert_allclose(shares[:, 0] * own, 1 / np.diag(precision)[codes])


def test_an_autoregression():
    model, block = model_of("ar(n, by=f)")
    series, times = np.array([level.split(":") for level in block.variables[0].coords]).T
    covariance = 4 * np.equal.outer(series, series) * (-0.6) ** abs(np.subtract.outer(*[times.astype(int)] * 2))
    effects = np.sin(np.arange(block.levels))
    draws = one_draw(model, block, {"sd(ar(n, by=f))": 2.0, "cor(ar(n, by=f))": -0.6}, [effects])
    assert_allclose(covariance_of(block, [2.0, -0.6]), covariance, atol=1e-12)
    root = block.typical_whitening(draws).toarray()
    assert_allclose(root @ covariance @ root.T, np.eye(block.levels), atol=1e-12)
    assert_conditionals(block, draws, covariance, effects, 4)


def test_kin_with_slopes():
    matrix = KIN + np.diag(np.arange(14) / 5)
    priors = {"cor(n)": LKJ(1)}
    model, block = model_of("(1 + x | gr(n, cov=A))", matrices={"A": matrix}, priors=priors)
    levels = np.array(block.variables[0].coords, dtype=int)
    kin, within, effects = matrix.values[np.ix_(levels, levels)], np.array([[4, 0.6], [0.6, 0.25]]), np.sin(levels)
    draws = one_draw(model, block, {"sd(1|n)": 2.0, "sd(x|n)": 0.5, "cor(1,x|n)": 0.6}, [effects, effects**2])
    assert_allclose(covariance_of(block, [2.0, 0.5, 0.8]), np.kron(kin, within), atol=1e-12)
    root, (new,) = block.typical_whitening(draws).toarray(), block.population_root(draws)
    assert_allclose(root @ np.kron(kin, within) @ root.T, np.eye(len(root)), atol=1e-9)
    assert_allclose(new @ new.T, np.diag(kin).mean() * within)
    assert_conditionals(block, draws, 4 * kin, effects, 4 * np.diag(kin).mean())
    assert 1 / model.priors["sd(1|n)"].values["lam"] == pytest.approx(UNIT / 2 / np.diag(kin).mean() ** 0.5)


def test_neighbours():
    model, block = model_of("car(n, W)", matrices={"W": PAIRS})
    covariance, root = covariance_of(block, [2.0, 0.3]), block.whitening([2.0, 0.3]).toarray()
    field = covariance[1::2, 1::2]
    assert_allclose(covariance[::2, ::2], field + 4 * 0.7 * np.eye(block.levels), atol=1e-12)
    assert stats.gmean(np.diag(field)) == pytest.approx(4 * 0.3)
    assert_allclose(covariance @ root.T @ root @ covariance, covariance, atol=2e-3)
    assert_allclose(covariance @ block.summed, 0, atol=1e-12)
    assert block.summed.sum() == block.levels - 1  # all but the island
    draws = one_draw(model, block, {"sd(car(n))": 2.0, "share(car(n))": 0.3}, np.zeros((2, block.levels)))
    (new,) = block.population_root(draws)
    assert_allclose(new @ new.T, [[4, 1.2], [1.2, 1.2]])


@pytest.mark.parametrize(("term", "options"), [("ar(n)", {}), ("car(n, W)", {"matrices": {"W": PAIRS}})])
def test_the_first_coordinate_beside_the_noise_is_the_sd_of_both_and_the_jacobian_is_constant(term, options):
    block, steps = model_of(term, **options)[1], 1e-5 * np.eye(3)
    x = np.random.default_rng(0).normal(size=(3, 5))
    sigma, sd, free = block.beside_noise(x)
    rough = 1 - special.expit(free) ** (4 if term == "ar(n)" else 1)
    assert_allclose(np.exp(2 * sigma) + rough * np.exp(2 * sd), np.exp(2 * x[0]))
    slopes = [np.subtract(*(block.beside_noise(x + sign * step[:, None]) for sign in (1, -1))) for step in steps]
    volumes = np.linalg.det(np.transpose(slopes) / 2e-5)
    assert_allclose(volumes, volumes[0], rtol=1e-6)


def test_anchored_effects_are_reported_where_the_column_is_0():
    _, block = model_of("(1 + t | g)")
    basis, hypers = np.array([[1, -LONG.t.mean()], [0, 1]]), [2.0, 0.5, 0.8]
    covariance = basis @ [[4, 0.6], [0.6, 0.25]] @ basis.T
    sds = np.sqrt(np.diag(covariance))
    assert_allclose(block.derive(hypers, block.data), [0.6, *sds, covariance[0, 1] / sds.prod()])
    assert_allclose(covariance_of(block, hypers)[:2, :2], covariance)


@pytest.mark.parametrize("cov", CORRELATIONS)
@pytest.mark.parametrize(
    ("inputs", "iso", "lengths"), [(["t"], False, [0.7]), (["t", "x"], False, [0.9, 1.6]), (["t", "x"], True, [1.5])]
)
def test_a_process_has_its_covariance_less_the_weighted_mean(cov, inputs, iso, lengths):
    model, block = model_of(f"gp({', '.join(inputs)}, cov={cov!r}, iso={iso})")
    x, centring = DATA[inputs].values / lengths, np.eye(40) - DATA.w.values / DATA.w.sum()
    root = columns_of(model, block) * block.factor([2.0, *lengths], block.data)[0][0]
    assert_allclose(root @ root.T / 4, centring @ CORRELATIONS[cov](cdist(x, x)) @ centring.T, atol=0.03)
    ranges, (median, spread) = np.ptp(LONG[inputs].values, axis=0), ((0.25, 1), (0.5, 0.7))[len(inputs) - 1]
    expected = [Prior("LogNormal", mu=np.log(median * r), sigma=spread) for r in ([ranges.max()] if iso else ranges)]
    assert [repr(hyper.prior) for hyper in block.hypers[1:]] == list(map(repr, expected))


@pytest.mark.parametrize("cov", COVARIANCES)
def test_the_variance_that_waves_omit_is_a_tail_of_the_f_distribution(cov):
    """The squared radius of a t-distributed frequency in d inputs is d F(d, 2 nu)."""
    covariance, lengths, stakes = COVARIANCES[cov], np.array([0.2, 0.5]), np.array([3.0, 7.0])
    assert_allclose(covariance.correlation(lengths), CORRELATIONS[cov](lengths))
    for d in (1, 2):
        demands = Demands(covariance, np.outer([1, 2][:d], lengths), stakes, np.ones(d))
        expected = np.mean(stakes * stats.f.sf((8 * lengths) ** 2 / d, d, 2 * covariance.nu))
        assert demands.truncation(np.array([8.0, 4.0][:d])) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("term", ["te(x, t, k=[4, 5])", "te(x, t, k=4, bs=['cc', 'cr'])"])
def test_each_sd_of_a_tensor_product_is_that_of_the_part_with_no_bend_along_the_other_input(term):
    model, block = model_of(term)
    x = columns_of(model, block)
    for hypers in ([2.0, 1e-9], [1e-9, 2.0]):
        variances = x**2 @ block.factor(hypers, block.data)[0][0] ** 2
        assert np.average(variances, weights=DATA.w) == pytest.approx(4)
    assert_allclose(
        model._spec.rows.predictors["mu"].x[:, model._spec.parts[0].shown].T * DATA.w.values @ x, 0, 0, 1e-9
    )


@pytest.mark.parametrize("cyclic", [False, True])
def test_roughness_is_the_integral_of_the_squared_curvature(cyclic):
    knots, heights = np.array([2, 2.3, 3.5, 4, 6]), np.array([1.0, -2, 0.5, 3, 1])
    grid = (np.arange(4000) + 0.5) / 4000
    curve = CubicSpline((knots - 2) / 4, heights, bc_type="periodic" if cyclic else "natural")
    sizes, axes = bases.roughness(knots, cyclic)
    assert sizes @ (heights[: len(axes)] @ axes) ** 2 == pytest.approx(np.mean(curve(grid, 2) ** 2), rel=1e-5)


def test_the_coefficients_of_a_cycle_are_its_curvature_penalty():
    model, block = model_of("s(t, bs='cc', k=6)")
    grid = np.linspace(LONG.t.min(), LONG.t.max(), 2001)[:-1]
    x = model._spec.design.schema.dense({"t": grid}, "mu")[:, block.columns]
    bends = np.roll(x, 1, axis=0) - 2 * x + np.roll(x, -1, axis=0)
    assert_allclose(bends.T @ bends / (bends[:, 0] @ bends[:, 0]), np.eye(4), atol=1e-3)


def test_a_full_surface_is_the_thin_plate_spline():
    points = DATA[["x", "t"]].values[:12]
    model = Model("y ~ s(x, t, k=12)", DATA[:12])
    x, distances = columns_of(model, model._spec.blocks[0]), cdist(points, points)
    projection = np.eye(12) - (planes := np.column_stack([np.ones(12), points])) @ np.linalg.pinv(planes)
    energy = projection @ special.xlogy(distances**2, distances) @ projection
    assert_allclose(x @ x.T, 12 * energy / np.trace(energy), atol=1e-7)


def test_a_monotonic_effect_climbs_by_its_shares_from_its_weighted_mean():
    _, block = model_of("mo(k)")
    fractions = iter([0.3, 0.8])
    known = {}
    for hyper in block.hypers:
        if isinstance(hyper.prior, Computed):
            known[hyper] = hyper.prior.value(known.__getitem__, OnDraws())
        else:
            known[hyper] = np.array([[next(fractions, -2.0)]])
    *_, (shares,), (effects,) = known.values()
    heights = np.append(0, shares.cumsum())
    assert heights[-1] == pytest.approx(1)
    assert_allclose(effects, -2 * (heights - heights[LONG.k].mean()))
    assert block.total.unit.value(known.__getitem__, OnDraws()).item() == pytest.approx(UNIT / heights[LONG.k].std())


def test_a_number_between_two_levels_takes_a_beta_share_of_their_step():
    model = Model("y ~ mo(k)", DATA.assign(k=DATA.k**2))
    (block,), draws = model._spec.blocks, invented(model)._posterior
    (found,), effects = block.unseen(draws, "5", np.random.default_rng), draws.flat(block.variables[0])
    shares = stats.beta.ppf(np.random.default_rng(2).random(120), 0.4, 1.6)
    assert_allclose(found, effects[2] + shares * (effects[3] - effects[2]))


def test_the_priors_that_sensitivity_varies():
    priors = {"cor(g)": LKJ(3), "share(mo(k))": Dirichlet([2, 3, 5]), "sd(1|g)": Prior("HalfNormal", sigma=2)}
    model = Model("y ~ mo(k) + (1 + x + z | g)", DATA, priors=priors)
    pairs = [f"cor({pair}|g)" for pair in ("1,x", "1,z", "x,z")]
    steps = [f"share(mo(k))[{k}]" for k in (1, 2, 3)]
    draws = invented(model, dict.fromkeys(pairs + steps, 0.3), 0.05)._posterior
    found = {key: x for block in model._spec.blocks for key, x in block.log_priors(draws).items()}
    (a, b, c), shares = ([draws.by_label[label] for label in labels] for labels in (pairs, steps))
    assert_allclose(found[pairs[0]], 2 * np.log(1 + 2 * a * b * c - a * a - b * b - c * c))
    assert_allclose(found["share(mo(k))"], [1, 2, 4] @ np.log(shares))
    assert_allclose(found["sd(1|g)"], stats.halfnorm.logpdf(draws.by_label["sd(1|g)"], 0, 2))


@pytest.mark.parametrize(("prefix", "unit"), [("", UNIT), ("nu_", 0.4)])
def test_default_priors_are_in_their_own_parameters_units(prefix, unit):
    terms = "ar(n) + car(n, W) + mo(k) + te(x, z, k=3) + gp(t)"
    formula, formulas = ("y ~ 1", {"nu": f"~ {terms}"}) if prefix else (f"y ~ {terms}", None)
    priors = Model(formula, DATA, "student_t", formulas=formulas, weights="w", matrices={"W": PAIRS}).priors
    expected = {
        f"{prefix}sd(ar(n))": [1 / unit],
        f"{prefix}cor(ar(n))": [-1, 1],
        f"{prefix}sd(car(n))": [1 / unit],
        f"{prefix}share(car(n))": [1, 1],
        f"{prefix}mo(k)": [0, 2.5 * unit / (LONG.k / 3).std(ddof=0)],
        f"sd({prefix}te(x, z), z)": [1 / (2.5 * unit)],
        f"sd({prefix}gp(t))": [3, 0, 2.5 * unit],
    }
    for key, arguments in expected.items():
        assert_allclose(list(priors[key].values.values()), arguments, err_msg=key)


@pytest.mark.parametrize(("columns", "odds"), [(1, 1), (5, 1 / 4), (30, 1 / 9)])
def test_a_horseshoe_expects_a_tenth_of_its_columns_to_matter_and_at_least_one(columns, odds):
    data = DATA[["y", "w"]].assign(**{f"x{k}": np.random.default_rng(k).normal(size=40) for k in range(columns)})
    model = Model("y ~ .", data, weights="w", priors={"coefficients": Horseshoe()})
    assert model.priors["horseshoe_tau"].values["beta"] == pytest.approx(odds * UNIT / len(LONG) ** 0.5)


@pytest.mark.parametrize(
    ("family", "options", "variance"),
    [
        ("gaussian", {}, 9),
        ("gaussian", {"precision": "t"}, 0.8 * UNIT**2),
        ("student_t", {"formulas": {"nu": "~ x + z"}}, 0.4**2),
        ("poisson", {}, 1),
        ("bernoulli", {"link": "cloglog"}, np.pi**2 / 6),
    ],
)
def test_r2d2_divides_the_odds_times_the_noises_variance(family, options, variance):
    right, data = "1" if "formulas" in options else "x + z", table(family)
    model = Model(f"y ~ {right}", data, family, weights="w", priors={"coefficients": R2D2()}, **options)
    (block,), gammas = model._spec.blocks, np.array([[1.0, 3.0]])
    known = {block.hypers[0]: np.array([[0.2]]), block.hypers[1]: gammas, "sigma": 3.0}
    ((sds,),) = block.factor([0.2, gammas, block.hypers[2].prior.value(known.__getitem__, OnDraws())], block.data)
    assert_allclose(sds[0] ** 2 * repeated(data)[["x", "z"]].var(ddof=0), variance / 4 * np.array([0.25, 0.75]))


def test_an_anchored_product_is_less_its_weighted_regression_on_its_margins():
    _, block = model_of("(1 + t*x | g)")
    margins = np.column_stack([np.ones(len(LONG)), LONG.t, LONG.x])
    assert_allclose(np.array(block.place["basis"])[:, 3], [*-np.linalg.lstsq(margins, LONG.t * LONG.x)[0], 1])


def test_a_missed_wave_is_found_by_the_rows_weights():
    x, waves = np.linspace(-0.5, 0.5, 30), Waves([Axis(2.0, 1.0, 10.0)])
    assert waves.with_any_missed(x[:, None], np.sin(50 * x), np.ones(30)) is waves
    assert_allclose(waves.with_any_missed(x[:, None], np.sin(50 * x), np.full(30, 2.0)).tops, 75, rtol=0.04)
