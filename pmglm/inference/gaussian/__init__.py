"""Gaussian rows with group terms, whose coefficients and effects are integrated out and drawn exactly.

Given the scales, y = Wb + noise is a normal linear model in b, which holds every coefficient and effect. So the scales
are sampled with b integrated out, and b is then drawn from its normal conditional, both by one sparse factorisation.
Large crossed factors would fill that in, so they take turns, each with all that is cheap beside it. That is the
collapsed Gibbs sampler of Papaspiliopoulos, Stumpf-Fétizon and Zanella (arXiv 2103.10875), linear in the rows.
"""
