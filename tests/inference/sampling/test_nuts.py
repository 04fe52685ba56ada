"""What counts as a divergence, and as a trajectory cut short."""

import arviz as az
import numpy as np
import pytest

import pmglm
from pmglm.inference.coordinates import constraints
from pmglm.inference.coordinates.target import Target
from pmglm.inference.coordinates.whitening import Whitening
from pmglm.inference.modes.mode import find_mode
from pmglm.inference.sampling import nuts, settings
from pmglm.progress import Progress


def divergences(model):
    """Those counted in a whitening that ignores constraints, and all that nutpie reports."""
    target = Target(model._spec)
    peak = find_mode(target, 1).peak
    whitening = Whitening(peak.point, peak.root)
    options = {"tune": 100, "thin": 1, "draws": 300, "chains": 1, "seed": 1, "maxdepth": 5}
    runs = (
        nuts.run_chains(
            target.density({}, whitening),
            lambda _: whitening.origin + 1e-9,
            Progress(False),
            past_limit=test,
            **options,
        )
        for test in (constraints.past_limit(target, {}, whitening), None)
    )
    return [statistics["diverging"].sum() for *_, statistics in runs]


def test_a_step_past_a_limit_is_no_divergence():
    counted, reported = divergences(pmglm.Model("y ~ 1", {"y": np.arange(30) < 1}, "bernoulli", "identity"))
    assert counted < reported


def test_only_a_point_beyond_a_limit_is_past_it():
    target = Target(pmglm.Model("y ~ 1", {"y": [1.0, 2, 4, 3]}, "gamma", "identity")._spec)
    whitening = Whitening(np.zeros(2), np.eye(2))
    density, past_limit = target.density({}, whitening), constraints.past_limit(target, {}, whitening)
    for point, expected in [([0, -1], True), ([900, 1], False), ([np.nan, -1], False)]:  # log shape, and the mean
        assert density(np.array(point))[0] == -np.inf
        assert past_limit(np.array(point, dtype=float)) == expected


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
def test_a_density_that_fails_inside_the_limits_diverges(monkeypatch):
    """Beyond 4 the prior is 0, though the family has no constraint there."""
    monkeypatch.setattr(pmglm.Prior, "support", (-np.inf, np.inf))
    priors = {"Intercept": pmglm.Prior("Uniform", lower=0, upper=4)}
    counted, reported = divergences(
        pmglm.Model("y ~ 1", {"y": np.resize([3, 4, 4, 5, 3], 50)}, "poisson", "identity", priors=priors)
    )
    assert counted == reported > 0


def test_arviz_passes_a_fit_by_one_step():
    rng = np.random.default_rng(1)
    x = rng.normal(size=4000)
    fit = pmglm.Model("y ~ x", {"x": x, "y": rng.poisson(np.exp(x / 2))}, "poisson").fit(
        random_seed=0, progressbar=False
    )
    assert fit.diagnosis.method == settings.ONE_STEP.name
    assert not az.diagnose(fit.idata)
