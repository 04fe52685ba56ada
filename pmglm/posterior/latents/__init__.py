"""Latent variables, recovered from the draws of the parameters."""
