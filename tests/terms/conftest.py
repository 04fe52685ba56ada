from tests.design.fixtures import columns, data, refusal, same_span  # noqa: F401
