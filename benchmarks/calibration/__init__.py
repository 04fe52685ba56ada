"""Simulation-based calibration (Talts et al., 2018).

If parameters are drawn from the prior and data from the parameters, the rank of each true value among
its posterior draws is uniform, unless something between the formula and the draws is wrong.
"""
