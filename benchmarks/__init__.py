"""Measurements of speed, memory and calibration. The manual gives the commands and the current results."""
