import numpy as np
import pytest
from numpy.testing import assert_allclose

from pmglm import PmglmError


def test_statements_with_awkward_labels(fitted, table):
    fit = fitted("wavy ~ x * f + log(w) + I(t - 1) + `a b` + (1 | g)", table.assign(**{"a b": table.d}))
    d = fit.draws
    spaced = next(label for label in fit.summary().index if "a b" in label)
    statements = {
        "f[b] > f[c]": d("f[b]") > d("f[c]"),
        "x:f[b]>x": d("x:f[b]") > d("x"),
        "-0.1 < x+x:f[c] <= 1e-1": abs(d("x") + d("x:f[c]")) < 0.1,
        "log(w) - I(t - 1) > 0 or not `a b` > 0": (d("log(w)") > d("I(t - 1)")) | (d(spaced) <= 0),
        "sd(1 | g)^2 / sigma**2 < 0.01 & 1|g[g1] > 0": (d("sd(1|g)") < 0.1 * d("`sigma`")) & (d("1|g[g1]") > 0),
        "exp(2 * x) > 1 and abs(f[b]) < .1": (d("x") > 0) & (abs(d("f[b]")) < 0.1),
    }
    for statement, holds in statements.items():
        assert fit.probability(statement) == float(holds.mean())


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("f[z] > 0", r"no coefficient 'f\[z\]'"),
        ("dd > 0", "no coefficient 'dd'"),
        ("d == 0", "probability 0"),
        ("d", "not a comparison"),
        ("1 > 0", "not a comparison"),
        ("d > ", "not a comparison"),
        ("d > 0 and d", "not a comparison"),
        ("log(d) > 0", "undefined"),
        ("print(d) > 0", "no coefficient"),
        (3, "must be text"),
    ],
)
def test_bad_statements(counts, statement, words):
    with pytest.raises(PmglmError, match=words):
        counts.probability(statement)


def test_group_effects_by_level(multilevel, table):
    found = multilevel.group_effects(prob=0.5)
    assert found.index.unique("effect").tolist() == ["1|g", "x|g"]
    draws = multilevel.draws("x|g[g7]").values
    assert_allclose(found.loc["x|g", "g7"][["mean", "lower"]], [draws.mean(), np.quantile(draws, 0.25)])
    assert found.loc["1|g"].n.to_dict() == table.g.value_counts().to_dict()
    assert (found.ess_bulk > 100).all()
    assert len(multilevel.group_effects("x | g")) == 12
    with pytest.raises(PmglmError, match=r"Choose from g, 1\|g"):
        multilevel.group_effects("h")


def test_a_levels_size_counts_each_row_by_its_weight(fitted, table):
    data = table.assign(times=np.arange(len(table)) % 4)
    found = fitted("grouped ~ x + (1 | g)", data, "poisson", weights="times").group_effects()
    assert found.loc["1|g"].n.to_dict() == data.groupby("g").times.sum().to_dict()


def test_a_model_without_groups_or_smooths_says_so(counts):
    with pytest.raises(PmglmError, match="no group terms"):
        counts.group_effects()
    with pytest.raises(PmglmError, match="no smooth"):
        counts.plot_smooth()
