"""The machinery of `benchmarks.sweep`, on two models."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.sweep import agreement, small
from benchmarks.sweep.scoring import CASES, split


def test_the_sweep_on_two_models(capsys):
    cases = [CASES["county-totals"], CASES["menarche"]]
    results = agreement.run(cases)
    assert results["evidence"].to_list() == [437 / 8, (3918 - 2308) / 2]
    assert agreement.report(results)
    assert not agreement.report(results.assign(verdict="FAILS"))

    # Twenty rows hold some 3,000 girls, so the predictive density is nearly that of the best probit curve.
    wanted = small.samples(CASES["menarche"])
    plug_in = {}
    for sample in wanted:
        few, others = split(sample)
        assert few.index.intersection(others.index).empty
        intercept, slope = CASES["menarche"].model(few).mle().coef
        chance = stats.norm.cdf(intercept + slope * others["Age"])
        plug_in[sample.key] = np.mean(stats.binom.logpmf(others["Menarche"], others["Total"], chance))
    scores = small.table(wanted, plug_in)
    assert scores["here"].to_numpy() == pytest.approx(scores["there"].to_numpy(), abs=0.1)
    small.report(scores)
    assert "3 compared" in capsys.readouterr().out
