"""Which models `lrt` takes to lie inside which. The statistic itself is tested with maximum likelihood."""

from types import SimpleNamespace

import pytest

from pmglm import Model, PmglmError, lrt
from tests.invented import table


@pytest.mark.parametrize(
    ("family", "smaller", "larger", "df"),
    [
        ("poisson", ("x + offset(t)", {}), ("x + t", {}), 1),
        ("poisson", ("x + offset(t)", {}), ("x + z + offset(t)", {}), 1),
        ("poisson", ("x + t", {"t": 2}), ("x + z + offset(2 * t)", {}), 1),
        ("poisson", ("x + offset(2 * t)", {}), ("x + z + t", {"t": 2}), 1),
        ("poisson", ("x + offset(t)", {}), ("x + z", {}), None),
        ("poisson", ("x", {}), ("x + z + offset(t)", {}), None),
        ("poisson", ("x + t", {"t": 2}), ("x + z + t", {"t": -2}), None),
        ("poisson", ("x", {}), ("0 + x + z + t", {}), None),
        ("poisson", ("x", {}), ("x + z + t", {"Intercept": 0}), None),
        ("ordinal", ("x", {}), ("I(x + 5) + z", {}), 1),
        ("ordinal", ("x", {}), ("z + cs(x)", {}), 3),
        ("ordinal", ("x", {}), ("z + cs(t)", {}), None),
    ],
)
def test_offsets_fixed_values_and_intercepts_count_in_what_a_model_spans(family, smaller, larger, df, monkeypatch):
    monkeypatch.setattr(Model, "mle", lambda model: SimpleNamespace(loglik=1.5 * len(model._spec.free_labels)))
    models = [Model(f"y ~ {right}", table(family), family, priors=priors) for right, priors in (larger, smaller)]
    if df is None:
        with pytest.raises(PmglmError, match="not nested"):
            lrt(*models)
    else:
        test = lrt(*models)
        assert (test.df, test.statistic, test.boundary) == (df, 3 * df, False)
