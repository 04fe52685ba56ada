from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import pmglm
from pmglm.design import build, responses
from pmglm.design.responses import registry
from pmglm.design.responses.censoring import EXACT, INTERVAL, LEFT, RIGHT, Censoring
from pmglm.families import registry as families
from pmglm.families.censored import Censored
from pmglm.families.wrapper import Wrapper
from pmglm.formula.expressions import numbers
from pmglm.formula.syntax import Node, bind


def response(left, **table):
    return build(f"{left} ~ 1", table).matrices.response


@pytest.mark.parametrize(
    ("left", "y", "values", "levels", "ordered"),
    [
        ("y", pd.array([3, 1, 2], "Int64"), [3, 1, 2], None, False),
        ("y", [1, 1, 1], [1, 1, 1], None, False),
        ("log2(y)", [1, 2, 8], [0, 1, 3], None, False),
        ("y", [True, False, True], [1, 0, 1], ("False", "True"), True),
        ("y", [True, True], [1, 1], ("False", "True"), True),
        ("y", ["Yes", "No", "Yes"], [1, 0, 1], ("No", "Yes"), False),
        ("y", ["Yes", "no"], [1, 0], ("no", "Yes"), False),
        ("y", ["Yes", "Yes"], [0, 0], ("Yes",), False),
        ("C(y)", ["lo", "hi", "mid"], [1, 0, 2], ("hi", "lo", "mid"), False),
        ("y", pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"]), [1, 0], ("lo", "hi"), True),
        ("y", pd.Categorical(["lo", "hi", "mid"]), [1, 0, 2], ("hi", "lo", "mid"), False),
        ("y", pd.Categorical(["c", "a", "b"], ordered=True), [2, 0, 1], ("a", "b", "c"), True),
        ("y", pd.Categorical([3, 1, 2]), [2, 0, 1], ("1", "2", "3"), True),
        ("factor(y)", [10, 2, 1], [2, 1, 0], ("1", "2", "10"), True),
        ("C(y, levels=['lo', 'hi'])", ["hi", "lo"], [1, 0], ("lo", "hi"), True),
        ("relevel(y, 'b')", ["a", "b", "c"], [1, 0, 2], ("b", "a", "c"), False),
        ("y['a']", ["a", "b", "c"], [1, 0, 0], ("not a", "a"), True),
        ("y['1']", [1, 2, 3], [1, 0, 0], ("not 1", "1"), True),
        ("y[2]", [1, 2, 3], [0, 1, 0], ("not 2", "2"), True),
        ("I(y > 3)", [5, 3, 4], [1, 0, 1], ("False", "True"), True),
        ("y == 'a'", ["a", "b"], [1, 0], ("False", "True"), True),
    ],
)
def test_values_and_levels(left, y, values, levels, ordered):
    found = response(left, y=y)
    assert (found.values.tolist(), found.levels, found.ordered) == (values, levels, ordered)
    assert found.values.dtype == np.float64


@pytest.mark.parametrize(
    "left", ["prop(s, n)", "p(s, s + f)", "proportion(s, trials=n)", "prop(s, 100)", "cbind(s, f)", "cbind(s, n - s)"]
)
def test_trials(left):
    found = response(left, s=[0, 7, 100], f=[100, 93, 0], n=[100, 100, 100])
    assert (found.name, found.values.tolist(), found.columns["trials"].tolist()) == ("s", [0, 7, 100], [100] * 3)


def test_successes_from_a_share_forgive_rounding():
    assert response("prop(share * n, n)", share=[0.07, 0.29], n=[100, 100]).values.tolist() == [7, 29]


@pytest.mark.parametrize(
    ("left", "status", "codes"),
    [
        ("censored(y, s)", ["left", "none", "Right", "right"], [LEFT, EXACT, RIGHT, RIGHT]),
        ("censored(y, s)", [-1, 0, 1, 0], [LEFT, EXACT, RIGHT, EXACT]),
        ("censored(y, s)", [True, False, True, True], [RIGHT, EXACT, RIGHT, RIGHT]),
        ("censored(y, -(s < 1))", [0, 1, 2, 0], [LEFT, EXACT, EXACT, LEFT]),
        ("Surv(y, s)", [1, 0, 1, 1], [EXACT, RIGHT, EXACT, EXACT]),
        ("Surv(y, s)", [1, 1, 1, 1], [EXACT] * 4),
        ("Surv(y, s)", [2, 1, 2, 2], [EXACT, RIGHT, EXACT, EXACT]),
        ("Surv(y, s == 'dead')", ["dead", "alive", "dead", "lost"], [EXACT, RIGHT, EXACT, RIGHT]),
    ],
)
def test_censoring(left, status, codes):
    found = response(left, y=[1.0, 2.0, 3.0, 4.0], s=status)
    assert found.columns["censoring"].tolist() == codes
    assert found.values.tolist() == found.columns["upper"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("status", [["interval", "right", "none", "interval"], [2, 1, 0, 2]])
def test_only_intervals_need_an_upper_end(status):
    table = pd.DataFrame({"lo": [1, 2, 3, 4], "hi": [1.5, np.inf, np.nan, np.nan], "s": status})
    design = build("censored(lo, hi, s) ~ 1", table, missing="drop")
    assert (design.dropped.tolist(), design.missing_counts) == ([3], {"hi": 1})
    for found in (design.matrices.response, design.schema.evaluate(design.table).response):
        assert found.columns["censoring"].tolist() == [INTERVAL, RIGHT, EXACT]
        assert found.columns["upper"].tolist() == [1.5, 2, 3]


def test_an_interval_of_no_width_is_refused(refusal):
    table = {"lo": [1, 2], "hi": [3, 2], "s": "interval"}
    assert "hi is not above lo in row 1" in refusal("censored(lo, hi, s) ~ 1", pd.DataFrame(table))


def test_an_interval_with_an_infinite_end_is_censored_on_that_side(refusal):
    table = {"lo": [1, 2, -np.inf, 4], "hi": [1.5, np.inf, 3, np.inf], "s": ["interval"] * 3 + ["none"]}
    design = build("censored(lo, hi, s) ~ 1", table)
    for found in (design.matrices.response, design.schema.evaluate(design.table).response):
        assert found.columns["censoring"].tolist() == [INTERVAL, RIGHT, LEFT, EXACT]
        assert (found.values.tolist(), found.columns["upper"].tolist()) == ([1, 2, 3, 4], [1.5, 2, 3, 4])
    assert "both ends in row 2" in refusal("censored(lo, hi, s) ~ 1", table | {"hi": [np.inf] * 4})


@pytest.mark.parametrize(
    ("left", "words"),
    [
        ("t['B']", "no level 'B'. Did you mean 'b'?"),
        ("prop(n, s)", "n exceeds the number of trials in rows 0, 1"),
        ("prop(odd, n)", "odd is negative or not a whole number in rows 1, 2"),
        ("prop(s, odd)", "trials must be counts"),
        ("cbind(s, odd)", "failures must be counts"),
        ("prop(s)", "Write prop(successes, trials)"),
        ("c(s, n)", "cbind"),
        ("s | trials(n)", "prop(y, n)"),
        ("censored(s, t)", "t is not a censoring status in rows 0, 1, 2"),
        ("censored(n, s)", "An interval has no upper end in row 1"),
        ("censored(n, odd, s)", "odd is not above n in row 1"),
        ("Surv(n, s)", "s is not an event indicator in row 1"),
        ("poly(s, 2)", "several columns"),
        ("1", "reads no column"),
    ],
)
def test_refusals(refusal, left, words):
    table = {"s": [1, 2, 0], "n": [3, 3, 0], "odd": [1, 2.7, -1], "t": ["a", "b", "a"]}
    assert words in refusal(f"{left} ~ 1", table)


def test_weights(data, refusal):
    assert_array_equal(build("y ~ x", data, weights="g").matrices.weights, data.g)
    assert "not a whole number in rows r0" in refusal("y ~ x", data, weights="w")
    assert "negative" in refusal("y ~ x", data.assign(n=-1), weights="n")
    assert "all 0" in refusal("y ~ x", data.assign(n=0), weights="n")
    assert "no column 'n'" in refusal("y ~ x", data, weights="n")


def test_what_the_columns_mean():
    y = np.array([1.0, 2, 3, 4])
    plain, grouped = {"y": y}, {"y": y, "trials": y + 1}
    hidden = {"y": y, "upper": np.array([1.0, 2, 3, 6]), "censoring": np.array([LEFT, EXACT, RIGHT, INTERVAL])}
    assert responses.units(plain) == responses.units(hidden) == 1
    assert responses.units(grouped).tolist() == responses.ceilings(grouped)[0].tolist() == [2, 3, 4, 5]
    assert [responses.per_unit("y", data) for data in (plain, grouped, hidden)] == ["y", "y per trial", "y"]
    assert responses.unit_rows(grouped, 2)["trials"].tolist() == [1, 1]
    assert responses.unit_rows(hidden, 2) == responses.tallies(grouped, y) == {}
    assert responses.exact(grouped).tolist() == [True] * 4
    assert responses.exact(hidden).tolist() == [False, True, False, False]
    assert responses.exact(hidden | responses.seen_exactly(hidden, y)).all()
    assert responses.position(hidden).tolist() == [-np.inf, 2, np.inf, 5]
    assert responses.tallies(hidden, np.array([0.0, 0, 3, 4])) == {
        "Events (uncensored)": 0,
        "Right-censored": 3,
        "In an interval": 4,
    }


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("prop(censored(y, s), n) ~ 1", {"family": "binomial"}, "can only be the whole response"),
        ("y ~ Surv(n, s)", {"family": "gaussian"}, "can only be the whole response"),
        ("cbnd(y, n) ~ 1", {"family": "binomial"}, "Did you mean 'cbind'"),
        ("prop(y, n) ~ 1", {"family": "poisson"}, "has trials, which the poisson family does not take"),
        ("y ~ 1", {"family": "beta_binomial"}, "needs the trials on every row"),
        ("y ~ 1", {"family": Censored(base=families.FAMILIES["gaussian"])}, "needs a response such as censored"),
        ("y ~ 1", {"family": "gaussian", "formulas": "~ n"}, "must be a dict"),
        ("y ~ 1", {"family": "gaussian", "formulas": {"mu": "~ n"}}, "takes no formula for 'mu'"),
    ],
)
def test_a_response_must_suit_its_place_and_its_family(formula, options, words):
    with pytest.raises(pmglm.PmglmError, match=words):
        pmglm.Model(formula, pd.DataFrame({"y": [1, 2, 4], "n": [5, 6, 9], "s": [0, 1, 0]}), **options)


@dataclass(frozen=True)
class Entry(responses.RowData):
    """A kind that the package lacks: the value is seen only because it is above `start`."""

    start: Node

    columns = ("start",)
    functions = ("after",)
    encloses = (Censoring,)

    @classmethod
    def parse(cls, call):
        value, start = bind(call, "y", "start", required=2)
        return value, (cls(start),)

    def known(self):
        return (self.start,)

    def read_known(self, scope):
        return {"start": numbers(self.start, scope)}

    def check(self, response, scope):
        scope.refuse(response.values < response.columns["start"], "A value is below its start", "Leave it out.")


class Entered(Wrapper):
    prefix, wraps, answers = "entered_", ("censored_lognormal",), Entry
    variance = cdf = simulate = None

    def log_density(self, at):
        return self.base.log_density(at) - self.base.base.log_tails(at.given(y=at.data["start"]))[1]


def test_a_new_kind_combines_with_another(request):
    for listed, new in ((registry.KINDS, Entry), (families.WRAPPERS, Entered)):
        listed.append(new)
        request.addfinalizer(listed.pop)
    table = pd.DataFrame({"low": [2.0, 3, 0], "high": [np.nan, np.nan, 4], "s": [0, 1, 2], "t": [1.0, 2, 0]})
    formula = "after(censored(low, high, s), t) ~ 1"
    spec = pmglm.Model(formula, table, family="lognormal")._spec
    assert spec.data["censoring"].tolist() == [EXACT, RIGHT, LEFT]
    assert families.unwrapped(spec.family).name == "lognormal"
    law, at = stats.lognorm(1), spec.at({"mu": 0.0, "sigma": 0.0}, spec.data).select(np.array([True, True, False]))
    assert spec.family.log_density(at) == pytest.approx([law.logpdf(2), law.logsf(3)] - law.logsf([1, 2]))
    assert list(spec.family.observe(spec.design.schema.evaluate({"t": [5.0]}).response)) == ["start"]
    with pytest.raises(pmglm.PmglmError, match="below its start"):
        pmglm.Model(formula, table.assign(t=2.5), family="lognormal")
