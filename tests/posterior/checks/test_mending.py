"""Adding a fault to the working model, and the working model of hazards, against dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special, stats

from pmglm import Model
from pmglm.posterior.checks import discrepancies, features, frequencies, scores, search, suspects
from pmglm.posterior.checks.alternatives import Columns, Evidence, Serial, Varying
from pmglm.posterior.checks.hazards import OverTime
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.checks.working import Effects, Working
from tests.invented import drawn, invented, repeated, table, weighted


def suspect(label, alternative, **more):
    return suspects.Suspect(label, "", "", alternative, None, **more)


def inquiry_of(fit):
    return suspects.Inquiry(Observations.of(fit._posterior, None), None, None)


def projected(y, weights, *columns):
    x, root = np.column_stack([np.ones(len(y)), *columns]), np.sqrt(weights)
    return x @ np.linalg.lstsq(x * root[:, None], y * root)[0]


def test_a_fault_in_the_mean_is_taken_out_of_the_scores_of_the_spread():
    fit, data = weighted("gaussian", "x")
    long, inquiry = repeated(data), inquiry_of(fit)
    z, t, working = long.z.to_numpy(), long.t.to_numpy(), inquiry.working
    own = replace(working, information=working.information * np.eye(2)[..., None])
    model, (u, _), w = search._Mended(inquiry, own), own.scores, own.information[0, 0]
    model = model.with_fault(suspect("z", Columns((0,), lambda: z[None], lambda: np.array([z, z**2]))))
    assert_allclose(model.shifts[0], projected(u / w, w, long.x, z, z**2))
    model = model.with_fault(suspect("t", Columns((0,), lambda: t[None])))
    shift = projected(u / w, w, long.x, z, z**2, t)
    errors = (long[["y"]].to_numpy() - drawn(fit, "mu", long) - shift[:, None]) / drawn(fit, "`sigma`")
    assert list(model.shifts) == [0]
    assert_allclose(model.likelihood.scores, [u, np.mean(errors**2 - 1, axis=1)])
    (left,) = model.residuals(suspect("", Columns((0,), None)))
    assert left.of == "mu"
    assert_allclose([left.scores, left.information], [u - w * shift, w], atol=1e-10)

    both = model.with_fault(suspect("spread", Columns((1,), lambda: t[None])))
    v = own.information[1, 1]
    assert_allclose([both.shifts[0], both.shifts[1]], [shift, projected(model.likelihood.scores[1] / v, v, t)])


def test_a_features_model_takes_the_shifts_of_the_mean_and_the_faults_of_features():
    fit, data = weighted("poisson", "x")
    long, inquiry, zero = repeated(data), inquiry_of(fit), features.Zero("")
    in_mean = suspect("z", Columns((0,), lambda: long.z.to_numpy()[None]))
    in_zeros = suspect("t", Columns((0,), lambda: long.t.to_numpy()[None]), feature=zero)
    first = search._Mended(inquiry, inquiry.working).with_fault(in_mean)
    second = first.with_fault(in_zeros)
    assert second.likelihood is first.likelihood
    for ours, plain in zip(second.workings(in_zeros), zero.workings(inquiry.observations, first.shifts), strict=True):
        assert_allclose(ours.scores, plain.scores)
        assert_allclose(ours.columns[0], np.column_stack([plain.columns[0], long.t]))
    assert second.evidence(in_zeros) is None
    cautious, plain = (in_zeros.alternative.evidence(each) for each in first.workings(in_zeros))
    assert first.evidence(in_zeros) == (cautious.guarded, plain.plain)


@pytest.mark.parametrize("kind", ["slopes", "series"])
def test_added_effects_have_the_moment_estimate_of_their_variance(kind):
    rng, place = np.random.default_rng(0), np.arange(36)
    u, w, x = rng.normal(size=(2, 36)), rng.uniform(0.5, 2, (2, 36)), rng.normal(size=36)
    working = Working(u, np.eye(2)[..., None] * w, (np.ones((36, 1)),) * 2, (), 0)
    if kind == "slopes":
        alternative, z = Varying((1,), place % 5, lambda: x[None]), np.eye(5)[place % 5] * x[:, None]
    else:  # two series, of 8 and 10 times, with two observations at each: runs of 3, and a break between the series
        alternative = Serial((1,), place // 2, 1 * (np.arange(18) >= 8), (1.0,))
        z = np.eye(7)[np.repeat(np.arange(7), [6, 6, 4, 2, 6, 6, 6])]
    r = u[1] - w[1] * u[1].sum() / w[1].sum()
    variance, mended = np.sum((r @ z) ** 2) / np.sum((w[1] @ z**2) ** 2), alternative.added_to(working)
    d = np.column_stack([np.ones(36), z])
    h = d.T * w[1] @ d + np.diag([0, *[1 / variance] * z.shape[1]])
    assert_allclose(mended.residuals, [working.residuals[0], u[1] - w[1] * (d @ np.linalg.solve(h, d.T @ u[1]))])


def test_related_effects_pull_by_their_own_precision():
    rng, codes = np.random.default_rng(0), np.arange(24) % 6
    u, w, x, fitted = rng.normal(size=24), rng.uniform(0.5, 2, 24), rng.normal(size=(24, 2)), rng.normal(size=6)
    root = 2 * np.eye(6) - 1.5 * np.eye(6, k=-1)
    effects = Effects.of(0, codes, np.ones((24, 1)), fitted[:, None], sparse.csr_array(root))
    working, d = Working(u[None], w[None, None], (x,), (effects,), 0), np.hstack([np.eye(6)[codes], x])
    prior = linalg.block_diag(root.T @ root, np.zeros((2, 2)))
    inverse = np.linalg.inv(d.T * w @ d + prior)
    assert_allclose(working.step[0], d @ inverse @ (d.T @ u - prior[:, :6] @ fitted))
    covariance = np.diag(w) - w[:, None] * (d @ inverse @ d.T) * w
    probes = np.vstack([replace(working, seed=seed).probes[0] for seed in range(20)])
    assert_allclose(np.cov(probes @ d[:, :6], rowvar=False), d[:, :6].T @ covariance @ d[:, :6], atol=0.25)


def test_a_series_enters_with_its_own_covariance():
    data = table("gaussian", 9).assign(k=np.arange(9))
    model = Model("y ~ ar(k)", data)
    centres = {label: 1.5 if label.startswith(("sd", "Intercept")) else 0.6 for label in model.priors}
    fit = invented(model, centres, spread=0, draws=4)
    (effects,) = scores.fitted_effects(Observations.of(fit._posterior, None))
    z, root = effects.z.toarray(), effects.whitening.toarray()
    assert_allclose(z @ np.linalg.solve(root.T @ root, z.T), 1.5**2 * linalg.toeplitz(0.6 ** np.arange(9)))
    assert_allclose(z @ effects.fitted, drawn(fit, "eta")[:, 0] - 1.5)


def test_a_suspect_that_a_stronger_one_explains_is_cleared_and_another_is_not(monkeypatch):
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, 300))
    fit = invented(Model("y ~ 1", {"y": a + 0.4 * b + noise}), {"Intercept": 0, "sigma": 1.4}, draws=10)
    for name, column in {"echo": a + 0.7 * c, "b": b, "a": a}.items():
        one = suspect(name, Columns((0,), lambda column=column: column[None]))
        monkeypatch.setitem(suspects.KINDS, name, lambda _, one=one: iter([one]))
    findings, _ = search.search(inquiry_of(fit), ["echo", "b", "a"], 0.03)
    assert [(one.kind, one.fails) for one in findings] == [("a", True), ("b", True), ("echo", False)]
    mended = search._Mended(inquiry_of(fit), inquiry_of(fit).working).with_fault(findings[0].suspect)
    weak = replace(findings[1], evidence=Evidence(3.0, 3.0))
    assert search._retried(weak, mended, findings[0]).evidence == (3.0, findings[1].evidence.plain)


def test_faults_are_ranked_by_their_p_and_then_within_one_part_by_the_plain_evidence():
    def finding(part, guarded, plain, tests):
        return search.Finding("", suspect("", Columns((part,), None)), Evidence(guarded, plain), tests, 0.01, ())

    many, few, plainer, other = finding(0, 5.2, 6, 100), finding(0, 5, 5, 1), finding(0, 4, 7, 1), finding(1, 3, 9, 1)
    ordered = sorted([other, plainer, many, few], key=search._strongest_first)
    assert ordered == [few, many, plainer, other]
    assert search._likeliest(ordered) is plainer


def test_the_shortlist_is_in_order_of_each_products_score():
    data = table("gaussian", 60)
    fit = invented(Model("y ~ x + z + t + f", data.assign(y=data.y + data.z * data.t)), draws=10)
    inquiry = inquiry_of(fit)
    (formula,), r, w = inquiry.formulas, inquiry.working.residuals[0], inquiry.working.information[0, 0]

    def promise(pair):
        products = [a * b for a in formula.columns[pair[0]].coded for b in formula.columns[pair[1]].coded]
        return np.sqrt(sum((r @ p) ** 2 / (w @ p**2) for p in products)) - np.sqrt(len(products))

    pairs = [(i, j) for j in range(4) for i in range(j)]
    assert suspects._shortlist(inquiry.working, formula, pairs) == sorted(pairs, key=promise, reverse=True)


@pytest.mark.usefixtures("small_batches")
def test_the_scores_of_a_changing_hazard_are_events_less_cumulative_hazards_in_each_span():
    data = table("late_entry")
    fit = invented(Model("Surv(start, y, event) ~ x + offset(z)", data, "weibull", weights="w"))
    long = repeated(data)
    shift, shape = long.t.to_numpy() / 10, drawn(fit, "`shape`")
    working, _ = OverTime().workings(Observations.of(fit._posterior, None), {0: shift})
    edges = np.unique(np.quantile(long.y[long.event], np.arange(1, 8) / 8))
    g, scale = np.linspace(-1, 1, len(edges) + 1), np.exp(drawn(fit, "eta", long) + shift[:, None])
    ends = np.clip([0, *edges, np.inf], long[["start"]].to_numpy(), long[["y"]].to_numpy())
    expected = np.diff(np.mean((ends[..., None] * special.gamma(1 + 1 / shape) / scale[:, None]) ** shape, axis=2))
    observed = np.eye(len(g))[(long[["y"]].to_numpy() > edges).sum(axis=1)] * long[["event"]].to_numpy()
    terms = np.array([g, np.ones(len(g))])
    assert_allclose(working.scores, terms @ (observed - expected).T, atol=1e-8)
    assert_allclose(working.information, np.einsum("ak,bk,nk->abn", terms, terms, expected), atol=1e-8)
    assert [columns.shape[1] for columns in working.columns] == [1, 2]


def test_the_draws_with_a_middling_noise_serve_a_series_alone():
    data = table("gaussian", 9).assign(k=np.arange(9))
    fit = invented(Model("y ~ ar(k)", data), draws=100)
    sigma, few = drawn(fit, "`sigma`"), Observations.of(fit._posterior, None).at_typical_noise().posterior
    chosen = abs(stats.rankdata(sigma) - 100.5) < 15
    assert_allclose(
        [few.by_label["sigma"], few.by_label["Intercept"]], [sigma[chosen], drawn(fit, "Intercept")[chosen]]
    )
    plain = Observations.of(invented(Model("y ~ (1 | g)", data))._posterior, None)
    assert plain.at_typical_noise() is plain


@pytest.mark.usefixtures("small_batches")
def test_a_multinomials_shares_and_dispersion_count_its_trials():
    fit, data = weighted("multinomial")
    observations, long = Observations.of(fit._posterior, None), repeated(data)
    y, p = long[["y", "car", "train"]].to_numpy().T, special.softmax(np.insert(drawn(fit, "eta", long), 0, 0, 0), 0)
    found = {one.name: one.values[0] for one in discrepancies.built_in(observations, False)}
    expected = p * long[["n"]].to_numpy()
    assert_allclose(found["dispersion"], ((y[..., None] - expected) ** 2 / expected).sum(axis=0).mean(axis=0) / 2)
    assert_allclose(found["share of car"], long.car.sum() / long.n.sum())
    assert_allclose(frequencies.of_categories(observations)[0, :, 0], y.sum(axis=1))


def test_the_shares_at_both_ends_of_a_proportion():
    fit, data = weighted("ordered_beta")
    found = {one.name: one.values[0] for one in discrepancies.built_in(Observations.of(fit._posterior, None), False)}
    zeros, ones = (np.average(data.y == end, weights=data.w) for end in (0, 1))
    assert_allclose([found["share of zeros"][0], found["share of ones"][0]], [zeros, ones])
    title = fit.plot_ppc("density").get_title()
    assert f"Zeros, not drawn: {zeros:.1%} observed" in title
    assert f"Ones, not drawn: {ones:.1%} observed" in title
