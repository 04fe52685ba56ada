from tests.posterior.predictions.fixtures import counts, fitted, linear_probability, multilevel, table  # noqa: F401
