import pytest

from pmglm.terms import registry
from tests.design.fixtures import columns, data, refusal, same_span  # noqa: F401
from tests.terms.trial_kinds import TRIAL_KINDS


@pytest.fixture
def trial_kinds(monkeypatch):
    monkeypatch.setattr(registry, "KINDS", [*registry.KINDS, *TRIAL_KINDS])
