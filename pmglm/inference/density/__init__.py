"""The log-likelihood and the priors, as stages of a compiled program."""
